//! The runs that one build has had. Findings share plans, and a patch that is the last is judged twice.

use std::rc::Rc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::Verifier;
use crate::fuzz::{Ending, Fuzzer, Plan, Run};

/// Each table goes by a plan's text.
#[derive(Default)]
pub struct Runs {
    honest: FxHashMap<String, Rc<[Run]>>,
    replays: FxHashMap<String, Run>,
    large_buffers: FxHashMap<String, Vec<Run>>,
    leaks: FxHashMap<String, Option<u64>>,
}

impl Verifier {
    fn once<T: Clone>(
        &mut self,
        table: fn(&mut Runs) -> &mut FxHashMap<String, T>,
        key: String,
        run: impl FnOnce(&mut Fuzzer) -> Result<T>,
    ) -> Result<T> {
        let table = table(&mut self.built.as_mut().expect("a tree is built before it is run").runs);
        if let Some(known) = table.get(&key) {
            return Ok(known.clone());
        }
        Ok(table.entry(key).or_insert(run(&mut self.fuzzer)?).clone())
    }

    pub(super) fn honest(&mut self) -> Result<Rc<[Run]>> {
        self.once(|it| &mut it.honest, String::new(), |it| Ok(it.honest()?.into()))
    }

    pub(super) fn run(&mut self, plan: &Plan) -> Result<Run> {
        self.once(
            |it| &mut it.replays,
            format!("{plan:?}"),
            |fuzzer| {
                let run = fuzzer.replay(plan)?;
                // A loaded machine must not pass for a hang.
                if run.ending == Ending::Hung { fuzzer.replay(plan) } else { Ok(run) }
            },
        )
    }

    pub(super) fn with_large_buffers(&mut self, plan: &Plan) -> Result<Vec<Run>> {
        self.once(|it| &mut it.large_buffers, format!("{plan:?}"), |it| it.with_large_buffers(plan))
    }

    pub(super) fn leaked(&mut self, plan: &Plan) -> Result<Option<u64>> {
        self.once(|it| &mut it.leaks, format!("{plan:?}"), |it| it.leaked(plan))
    }
}
