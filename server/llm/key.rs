//! The API key, in a type that can be neither printed nor serialized.

use std::sync::OnceLock;

use serde::Deserialize;

pub const VARIABLE: &str = "CIVGUARD_API_KEY";
/// A shorter key is a placeholder for a local server, and could match an ordinary word.
const SHORTEST_SECRET: usize = 8;

static FROM_ENVIRONMENT: OnceLock<Option<Key>> = OnceLock::new();

#[derive(Clone, Deserialize)]
pub struct Key(String);

/// Moves the key out of the environment, so that no child process inherits it.
///
/// # Safety
///
/// The process must have no other thread.
pub unsafe fn hide_key() {
    FROM_ENVIRONMENT.get_or_init(|| std::env::var(VARIABLE).ok().map(Key));
    // SAFETY: no other thread can be reading the environment.
    unsafe { std::env::remove_var(VARIABLE) };
}

impl Key {
    pub fn from_environment() -> Option<Self> {
        FROM_ENVIRONMENT.get()?.clone().filter(Self::is_given)
    }

    pub fn is_given(&self) -> bool {
        !self.reveal().is_empty()
    }

    /// The key itself, without the line end that pasting leaves.
    pub fn reveal(&self) -> &str {
        self.0.trim()
    }

    /// Endpoints quote the key in their errors.
    pub fn redact(&self, text: &str) -> String {
        if self.reveal().len() < SHORTEST_SECRET { text.into() } else { text.replace(self.reveal(), "[key]") }
    }
}
