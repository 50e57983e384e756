//! The user's settings, from `initializationOptions` and `workspace/didChangeConfiguration`.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use super::SOURCE;

/// Paths are relative to a workspace folder.
#[derive(Clone, Default)]
pub struct Settings {
    pub policy: Option<PathBuf>,
    pub findings: Vec<PathBuf>,
}

impl Settings {
    /// Reads the settings, bare or under `civguard`. `None` where the value does not speak of them:
    /// clients also send `null`, and other servers' settings.
    pub fn read(value: Value) -> Result<Option<Self>, String> {
        let section = value.get(SOURCE);
        if section.or(value.get("policy")).or(value.get("findings")).is_none() {
            return Ok(None);
        }
        let section = section.unwrap_or(&value);
        let wrong =
            |key, kind| format!("The civguard setting `{key}` must be {kind}. No setting was changed.");
        let policy =
            Option::<PathBuf>::deserialize(&section["policy"]).map_err(|_| wrong("policy", "a path"))?;
        let findings = Option::<Vec<PathBuf>>::deserialize(&section["findings"])
            .map_err(|_| wrong("findings", "a list of paths"))?;
        // A settings form gives an empty string for a field that was left alone.
        let is_given = |path: &PathBuf| !path.as_os_str().is_empty();
        Ok(Some(Self {
            policy: policy.filter(is_given),
            findings: findings.into_iter().flatten().filter(is_given).collect(),
        }))
    }
}
