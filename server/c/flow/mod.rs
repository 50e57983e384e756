//! Facts about how values move inside one function.

mod graph;
mod path;
mod reach;
mod table;
mod uses;

use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;

pub use self::graph::{Event, Graph, Point};
pub use self::path::{Operand, Path, Root, Step};
pub use self::reach::{Effect, Reaching};
pub use self::uses::{Use, UseKind};
use super::function::Function;

pub struct Facts {
    graph: Graph,
    /// For each point, what it may change.
    changes: OnceLock<table::Table<reach::Change>>,
    reaching: Mutex<FxHashMap<(Point, Path), Arc<Reaching>>>,
    uses: OnceLock<Vec<Use>>,
}

impl Function {
    fn facts(&self) -> &Facts {
        self.facts.get_or_init(|| Facts {
            graph: Graph::of(self),
            changes: OnceLock::new(),
            reaching: Mutex::default(),
            uses: OnceLock::new(),
        })
    }

    pub fn graph(&self) -> &Graph {
        &self.facts().graph
    }
}
