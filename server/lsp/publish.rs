//! What the server tells the client unasked: the diagnostics that differ, and that hints are out of date.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;

use tokio::runtime::Handle;
use tower_lsp::Client;
use tower_lsp::lsp_types::{Diagnostic, MessageType, Url};

use super::diagnostics;
use super::inputs::SharedInputs;
use super::view::View;
use crate::text::Text;

pub struct Publisher {
    client: Client,
    runtime: Handle,
    inputs: SharedInputs,
    published: BTreeMap<Url, Published>,
    /// The policies behind the hints that the client may be showing, if a document is open.
    hinted: Option<Vec<(PathBuf, Option<Text>)>>,
}

#[derive(Default, PartialEq)]
struct Published {
    diagnostics: Vec<Diagnostic>,
    /// That of an open document, so that each change to it is answered.
    revision: Option<u64>,
}

impl Publisher {
    pub fn new(client: Client, inputs: SharedInputs) -> Self {
        Self { client, runtime: Handle::current(), inputs, published: BTreeMap::new(), hinted: None }
    }

    pub fn log(&self, message: String) {
        self.runtime.block_on(self.client.log_message(MessageType::ERROR, message));
    }

    pub fn publish(&mut self, view: &View) {
        let mut current = BTreeMap::<Url, Published>::new();
        for (uri, diagnostic) in diagnostics::all(view) {
            current.entry(uri).or_default().diagnostics.push(diagnostic);
        }
        for (uri, document) in &view.inputs.documents {
            current.entry(uri.clone()).or_default().revision = Some(document.revision);
        }
        // The view is of texts that are gone, and the worker is about to make another.
        if !self.inputs.lock().has_documents_of(&view.inputs) {
            return;
        }
        // Clearing comes first, as the client may take an old spelling of a URI and a new one for the same.
        for (uri, old) in &self.published {
            if !current.contains_key(uri) && !old.diagnostics.is_empty() {
                self.send(uri, &[], None);
            }
        }
        // The user is waiting for the document that was touched last.
        let mut in_order = Vec::from_iter(&current);
        in_order.sort_by_key(|(_, new)| Reverse(new.revision));
        for (uri, new) in in_order {
            if self.published.get(uri) != Some(new) {
                self.send(uri, &new.diagnostics, view.version(uri));
            }
        }
        self.published = current;
        self.refresh_hints(view);
    }

    fn send(&self, uri: &Url, diagnostics: &[Diagnostic], version: Option<i32>) {
        self.runtime.block_on(self.client.publish_diagnostics(uri.clone(), diagnostics.to_vec(), version));
    }

    fn refresh_hints(&mut self, view: &View) {
        let policies = view.analyses.iter().map(|one| (one.policy.clone(), one.snapshot.text(&one.policy)));
        let current = (!view.inputs.documents.is_empty()).then(|| policies.collect());
        let before = std::mem::replace(&mut self.hinted, current);
        if view.abilities.refreshes_hints
            && before.is_some()
            && self.hinted.is_some()
            && before != self.hinted
        {
            let client = self.client.clone();
            self.runtime.spawn(async move { client.inlay_hint_refresh().await });
        }
    }
}
