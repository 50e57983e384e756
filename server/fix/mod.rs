//! The loop that fixes findings, and the other jobs that both front ends run on a snapshot.

mod apply;
mod assist;
mod contain;
mod fuzz;
mod harden;
mod intent;
mod templates;
mod verify;

pub use self::apply::apply;
pub use self::assist::Consultation;
pub use self::harden::{Hardened, Hardening};
pub use self::intent::{interruption, recover};
pub use self::templates::FixRequest;
pub use self::verify::Verified;
