//! End-to-end tests, which drive the built binary.

mod analysis;
mod cli;
mod contain;
mod coverage;
mod evidence;
mod example;
mod faults;
mod fixes;
mod fuzz;
mod init;
mod layer;
mod lsp;
mod model;
mod oracles;
mod policy;
mod support;
mod verify;
