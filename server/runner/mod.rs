//! Runs the policy's commands in a confined copy of the project, never in the project itself.
//!
//! A `Replica` is the copy that is built, and is kept between commands. A `Scratch` is a throwaway clone of
//! the built copy, in which workloads and tests run, and a `Checkpoint` is a state that it can go back to.
//! `mirror` copies, `compiler` gets the flags in, and `products` sees to it that nothing stale is kept.
//! `confine` says what a command sees, by the `method` that works here:
//! `bubblewrap`, or Landlock. `lists` knows the build files that a patch may add to.
//! `system` holds all that needs Linux.

mod bubblewrap;
mod build;
mod checkpoint;
mod compiler;
mod confine;
pub mod health;
mod job;
pub mod lists;
mod method;
mod mirror;
mod monitor;
mod path;
mod products;
mod scratch;
#[cfg_attr(not(target_os = "linux"), path = "system/elsewhere.rs")]
#[cfg_attr(target_os = "linux", path = "system/linux.rs")]
mod system;

pub use self::bubblewrap::enter;
pub use self::build::{Build, Replica, Warning};
pub use self::checkpoint::Checkpoint;
pub use self::compiler::Flavour;
pub use self::job::{Ending, Job, Output, Process, quote};
pub use self::method::Method;
pub use self::monitor::{Cancelled, Monitor, Progress};
pub use self::scratch::Scratch;

/// A name for `parts` that is the same on every machine.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    use sha2::{Digest, Sha256};
    let digest = parts.into_iter().fold(Sha256::new(), |sum, part| sum.chain_update(part).chain_update([0]));
    digest.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}
