//! What the server tells the client unasked: the diagnostics that differ, and that hints and lenses are out of date.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;

use tokio::runtime::Handle;
use tower_lsp::Client;
use tower_lsp::lsp_types::notification::{Notification, PublishDiagnostics};
use tower_lsp::lsp_types::{Diagnostic, MessageType, PublishDiagnosticsParams, Url};

use super::document::Document;
use super::inputs::SharedInputs;
use super::view::View;
use super::{diagnostics, output};
use crate::text::Text;

pub struct Publisher {
    client: Client,
    runtime: Handle,
    inputs: SharedInputs,
    published: BTreeMap<Url, Published>,
    /// The policies behind the hints and lenses that the client may be showing, if a document is open.
    hinted: Option<Vec<(PathBuf, Option<Text>)>>,
}

#[derive(PartialEq)]
struct Published {
    /// The notification's parameters, as JSON.
    params: Box<[u8]>,
    is_empty: bool,
    /// The revision of an open document, so that each change to it is answered.
    revision: Option<u64>,
}

impl Published {
    fn new(uri: Url, diagnostics: Vec<Diagnostic>, document: Option<&Document>) -> Self {
        let is_empty = diagnostics.is_empty();
        let params = PublishDiagnosticsParams::new(uri, diagnostics, document.map(|it| it.version));
        let params = serde_json::to_vec(&params).expect("every key of a diagnostic is a string").into();
        Self { params, is_empty, revision: document.map(|it| it.revision) }
    }

    fn send(&self) {
        // A client that has gone ends the session by the end of its input.
        let _ = output::notify(PublishDiagnostics::METHOD, &self.params);
    }
}

impl Publisher {
    pub fn new(client: Client, inputs: SharedInputs) -> Self {
        Self { client, runtime: Handle::current(), inputs, published: BTreeMap::new(), hinted: None }
    }

    pub fn log(&self, message: String) {
        self.runtime.block_on(self.client.log_message(MessageType::ERROR, message));
    }

    pub fn publish(&mut self, view: &View) {
        // The view is of texts that are gone, and the worker is about to make another.
        if !self.inputs.lock().has_documents_of(&view.inputs) {
            return;
        }
        let mut current = diagnostics::by_document(view);
        view.inputs.documents.keys().for_each(|uri| _ = current.entry(uri.clone()).or_default());
        // Clearing comes first, as the client may take an old spelling of a URI and a new one for the same.
        for (uri, old) in self.published.extract_if(.., |uri, _| !current.contains_key(uri)) {
            if !old.is_empty {
                Published::new(uri, Vec::new(), None).send();
            }
        }
        // The user is waiting for the document that was touched last.
        let document = |uri: &Url| view.inputs.documents.get(uri);
        let mut in_order = Vec::from_iter(current);
        in_order.sort_by_key(|(uri, _)| Reverse(document(uri).map(|it| it.revision)));
        for (uri, pending) in in_order {
            let new = Published::new(uri.clone(), pending.make(view), document(&uri));
            if self.published.get(&uri) != Some(&new) {
                new.send();
                self.published.insert(uri, new);
            }
        }
        self.refresh(view);
    }

    fn refresh(&mut self, view: &View) {
        let policies = view.analyses.iter().map(|one| (one.policy.clone(), one.snapshot.text(&one.policy)));
        let current = (!view.inputs.documents.is_empty()).then(|| policies.collect());
        let before = std::mem::replace(&mut self.hinted, current);
        if before.is_none() || self.hinted.is_none() || before == self.hinted {
            return;
        }
        if view.abilities.refreshes_hints {
            let client = self.client.clone();
            self.runtime.spawn(async move { client.inlay_hint_refresh().await });
        }
        if view.abilities.refreshes_lenses {
            let client = self.client.clone();
            self.runtime.spawn(async move { client.code_lens_refresh().await });
        }
    }
}
