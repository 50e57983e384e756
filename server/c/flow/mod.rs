//! Facts about how values move inside one function.

mod graph;
mod loops;
mod path;
mod reach;
mod uses;

use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;

pub use self::graph::{Event, Graph, Point};
pub use self::path::{Operand, Path, Root, Step, Steps};
pub use self::reach::{Effect, Reaching};
pub use self::uses::{Use, UseKind};
use super::function::Function;
use super::name::Name;
use super::table::Table;

#[derive(Default)]
pub struct Facts {
    graph: OnceLock<Graph>,
    /// For each point, what it may change.
    changes: OnceLock<Table<Point, reach::Change>>,
    reaching: Mutex<FxHashMap<(Point, Path), Arc<Reaching>>>,
    uses: OnceLock<Vec<Use>>,
}

impl Function {
    /// The name of the variable, or of the callee whose result it is. A call through a pointer gives the empty name.
    pub fn name_of(&self, root: Root) -> Name {
        match root {
            Root::Local(var) => self[var].name,
            Root::Global(name) => name,
            Root::Result(call) => self.callee(call).unwrap_or_default(),
        }
    }

    pub fn graph(&self) -> &Graph {
        self.facts.graph.get_or_init(|| Graph::of(self))
    }
}
