//! The models' patches that the user has been shown, and may still apply.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crate::finding::{Effort, Patch, Strategy};
use crate::repair::llm::Proposal;
use crate::sync::lock;
use crate::workspace::Snapshot;

const MOST_PREVIEWS: usize = 16;

/// A patch that has passed the checks on `snapshot`.
pub struct Offer {
    pub number: u64,
    pub snapshot: Arc<Snapshot>,
    pub finding: String,
    pub at: Option<Strategy>,
    pub patch: Patch,
    pub proposal: Proposal,
    pub effort: Effort,
    /// A quick fix applies it, since the client has no preview to do so.
    pub is_in_menu: bool,
}

/// How many patches there have been, and the latest previews.
#[derive(Default)]
pub struct Offers(Mutex<(u64, VecDeque<Arc<Offer>>)>);

impl Offers {
    pub fn add(&self, is_preview: bool, make: impl FnOnce(u64) -> Offer) -> Arc<Offer> {
        let (count, previews) = &mut *lock(&self.0);
        *count += 1;
        let offer = Arc::new(make(*count));
        if is_preview {
            previews.truncate(MOST_PREVIEWS - 1);
            previews.push_front(Arc::clone(&offer));
        }
        offer
    }

    /// The latest first.
    pub fn in_menu(&self) -> Vec<Arc<Offer>> {
        let (_, previews) = &*lock(&self.0);
        previews.iter().filter(|offer| offer.is_in_menu).cloned().collect()
    }

    pub fn find(&self, id: &str) -> Option<Arc<Offer>> {
        let (_, previews) = &*lock(&self.0);
        previews.iter().find(|offer| offer.number.to_string() == id).cloned()
    }
}
