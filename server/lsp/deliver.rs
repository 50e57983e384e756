//! Applies a job's patch to the text as it is when the job ends.

use std::sync::Arc;

use tower_lsp::Client;
use tower_lsp::jsonrpc::{ErrorCode, Result};

use super::edits::Edits;
use super::session::Session;
use super::view::View;
use crate::finding::FileChange;
use crate::workspace::Snapshot;

/// How often a patch is fitted again because the user typed meanwhile.
pub const MOST_FITTINGS: usize = 20;

/// A value, or a sentence on why the patch is not applied.
pub type Fit<T> = std::result::Result<T, String>;

/// `fit` gives the changes for a later snapshot of `base`'s project, with a value that is returned once they are made.
pub async fn deliver<T: Send + 'static>(
    session: &Session,
    client: &Client,
    base: &Snapshot,
    fit: impl Fn(&Snapshot) -> Fit<(Vec<FileChange>, T)> + Send + Sync + 'static,
) -> Result<Fit<T>> {
    let fit = Arc::new(fit);
    for _ in 0..MOST_FITTINGS {
        let (fit, new_files, root) = (Arc::clone(&fit), Arc::clone(&session.new_files), base.root.clone());
        let prepare = move |view: &View| -> Fit<_> {
            let (changes, value) =
                fit(&view.analysis(&root).ok_or("The project has been closed.")?.snapshot)?;
            let mut edits = Edits::new(view, &new_files);
            changes.iter().try_for_each(|change| edits.add(&root, change))?;
            let edit = (!changes.is_empty()).then(|| (edits.left_to_create.clone(), edits.finish()));
            Ok((view.inputs.clone(), edit, value))
        };
        let (inputs, edit, value) = match session.answer(prepare).await {
            Err(error) if error.code == ErrorCode::ContentModified => continue,
            Err(error) => return Err(error),
            Ok(Err(reason)) => return Ok(Err(reason)),
            Ok(Ok(prepared)) => prepared,
        };
        let Some((to_create, edit)) = edit else { return Ok(Ok(value)) };
        if session.apply_edit(client, edit, &to_create).await? {
            return Ok(Ok(value));
        }
        // The client also refuses an edit that a keystroke has overtaken.
        if session.view().await?.inputs.has_documents_of(&inputs) {
            return Ok(Err("The editor refused the edit.".into()));
        }
    }
    Ok(Err("The text kept changing.".into()))
}
