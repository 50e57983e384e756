//! The one model of checks: what a use requires of a value, and whether the tests before it prove that.
//!
//! A `requirement` is what a use needs, and `uses` finds those of each use. For a call they come from the
//! callee's `contract`, which a `profile` holds as data or the policy has `stated`, and `callee` finds or derives. `format` reads what
//! `printf` and `scanf` add. `proof` works out what is known on each path, and whether that meets the requirements.

mod callee;
mod contract;
mod format;
mod oracle;
mod profile;
pub mod proof;
mod requirement;
mod stated;
mod uses;

pub use self::callee::{Call, Contracts, Flow, conversion, library_parameter};
pub use self::contract::{Effect, Format, Holding, Parameter, Returned};
pub use self::format::{Conversion, literal_bytes};
pub use self::oracle::{header_functions, is_oracle, oracle_for};
pub use self::profile::built_in;
pub use self::requirement::{Amount, Operator, Requirement, Shape};
pub use self::stated::{digest_parts, mistakes};
pub use self::uses::{Requirements, accessed, first_mention};
