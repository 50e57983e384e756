//! The user's choice of a model, from the environment and the user's own file. No project has a say.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::key::{self, Key};
use crate::text::Lines;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    OpenAi,
    Anthropic,
}

pub struct Llm {
    pub provider: Provider,
    pub name: String,
    pub(super) base_url: Url,
    pub(super) key: Option<Key>,
    pub limits: Limits,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub attempts: u32,
    pub prompt_tokens: usize,
    pub reply_tokens: u32,
    pub timeout: Duration,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct File {
    model: Table,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    provider: Option<String>,
    name: Option<String>,
    reviewer: Option<String>,
    base_url: Option<String>,
    api_key: Option<Key>,
    attempts: Option<NonZeroU32>,
    prompt_tokens: Option<NonZeroUsize>,
    reply_tokens: Option<NonZeroU32>,
    timeout: Option<NonZeroU32>,
}

/// Each error is whole sentences that say what to do.
pub struct Settings {
    path: Option<PathBuf>,
    table: Table,
}

impl Settings {
    pub fn read() -> Result<Self, String> {
        // A relative path would be looked up in the project.
        let folder = dirs::config_dir().filter(|folder| folder.is_absolute());
        let path = folder.map(|folder| folder.join("civguard").join("config.toml"));
        let table = path.as_deref().map(read_table).transpose()?.unwrap_or_default();
        Ok(Self { path, table })
    }

    pub fn limits(&self) -> Limits {
        let or = |given: Option<NonZeroU32>, default| given.map_or(default, NonZeroU32::get);
        Limits {
            attempts: or(self.table.attempts, 3),
            prompt_tokens: self.table.prompt_tokens.map_or(8000, NonZeroUsize::get),
            reply_tokens: or(self.table.reply_tokens, 8192),
            timeout: Duration::from_secs(or(self.table.timeout, 300).into()),
        }
    }

    pub fn names_model(&self) -> bool {
        setting("CIVGUARD_MODEL", &self.table.name).is_some()
    }

    pub fn llm(&self) -> Result<Llm, String> {
        self.named(setting("CIVGUARD_MODEL", &self.table.name))
    }

    /// The host that a key would be sent to, whether or not a model is named yet.
    pub fn origin(&self) -> Option<String> {
        let provider = setting("CIVGUARD_PROVIDER", &self.table.provider);
        let (_, url) = endpoint(provider, setting("CIVGUARD_BASE_URL", &self.table.base_url)).ok()?;
        Some(url.origin().ascii_serialization())
    }

    /// The model that reviews patches, at the same endpoint, if one is named.
    pub fn reviewer(&self) -> Result<Option<Llm>, String> {
        setting("CIVGUARD_REVIEWER", &self.table.reviewer).map(|name| self.named(Some(name))).transpose()
    }

    fn named(&self, name: Option<String>) -> Result<Llm, String> {
        let table = &self.table;
        let file = self.path.as_ref().map_or("civguard/config.toml".into(), |it| it.display().to_string());
        let name = name.ok_or_else(|| {
            format!(
                "No model is set. Set CIVGUARD_MODEL, and either CIVGUARD_BASE_URL (for Ollama, \
                 http://localhost:11434/v1) or CIVGUARD_PROVIDER (openai or anthropic) with CIVGUARD_API_KEY. \
                 Or give `name`, `base_url`, `provider` and `api_key` under `[model]` in {file}."
            )
        })?;
        let given_url = setting("CIVGUARD_BASE_URL", &table.base_url);
        let is_hosted = given_url.is_none();
        let (provider, base_url) = endpoint(setting("CIVGUARD_PROVIDER", &table.provider), given_url)?;
        // The file's key was issued by the file's endpoint, and no other is to see it.
        let filed = endpoint(given(table.provider.clone()), given(table.base_url.clone()));
        let is_filed = filed.is_ok_and(|(_, filed)| filed.origin() == base_url.origin());
        let key = Key::from_environment().or(table.api_key.clone().filter(|key| is_filed && key.is_given()));
        match &key {
            None if is_hosted => Err(format!(
                "{base_url} needs a key. Set {}, or `api_key` beside `provider` under `[model]` in {file}.",
                key::VARIABLE
            )),
            Some(key) if !key.reveal().bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err("The API key holds a space or a character that no key has. Copy it again.".into())
            }
            _ => Ok(Llm { provider, name, base_url, key, limits: self.limits() }),
        }
    }
}

impl Llm {
    pub fn chosen() -> Result<Self, String> {
        Settings::read()?.llm()
    }

    /// The endpoint's URL without its query, which can hold a secret.
    pub fn address(&self) -> String {
        format!(
            "{}{}",
            self.base_url.origin().ascii_serialization(),
            self.base_url.path().trim_end_matches('/')
        )
    }

    pub(super) fn is_local(&self) -> bool {
        let host = self.base_url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }
}

fn given(value: Option<String>) -> Option<String> {
    value.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn setting(variable: &str, filed: &Option<String>) -> Option<String> {
    given(std::env::var(variable).ok()).or_else(|| given(filed.clone()))
}

fn endpoint(provider: Option<String>, base_url: Option<String>) -> Result<(Provider, Url), String> {
    let (provider, default) = match provider.map(|it| it.to_lowercase()).as_deref() {
        // Guessing would send the source, and a key, to a company that the user never named.
        None if base_url.is_none() => {
            return Err(
                "A model is named, but not where it runs. Set CIVGUARD_BASE_URL or CIVGUARD_PROVIDER.".into(),
            );
        }
        None | Some("openai") => (Provider::OpenAi, "https://api.openai.com/v1"),
        Some("anthropic") => (Provider::Anthropic, "https://api.anthropic.com"),
        Some(_) => {
            return Err(
                "The provider must be `openai` or `anthropic`. Ollama, llama.cpp, vLLM and OpenRouter \
                        are `openai`, with their own base URL."
                    .into(),
            );
        }
    };
    let url = Url::parse(base_url.as_deref().unwrap_or(default)).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("The model's base URL must be an address that starts with http:// or https://.")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(format!("The model's base URL must hold no user or password. Use {}.", key::VARIABLE));
    }
    Ok((provider, url))
}

fn read_table(path: &Path) -> Result<Table, String> {
    let text = &match crate::disk::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Table::default()),
        read => read.map_err(|error| format!("{} cannot be read: {error}.", path.display()))?,
    };
    toml::from_slice(text).map(|file: File| file.model).map_err(|error| {
        // The error's own text quotes the line, which may be the key's.
        let line = error.span().map_or(1, |span| Lines::new(text).line(span.start as u32));
        format!("{}:{line}: {}.", path.display(), error.message())
    })
}
