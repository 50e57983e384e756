//! Guards that accept only the one right value, where an oracle accepts any that is mapped.

pub mod known;
pub mod ledger;
pub mod snapshot;
