//! The list of commands. The doc comments here are the help text and `docs/commands.md`.

use clap::Parser;

/// Finds, shows and fixes compartment interface vulnerabilities in C
#[derive(Parser)]
#[command(name = "civguard", version, after_help = EXIT_STATUS)]
pub enum Command {
    /// Find the project's libraries and plugins, and write a policy for one of them
    Init(super::init::Init),
    /// List the findings
    Check(super::check::Check),
    /// Tell the whole story of one finding, or describe a class
    Explain(super::explain::Explain),
    /// Build the project in a copy, attack its interfaces, and store what crashes it
    Fuzz(super::fuzz::Fuzz),
    /// Write guards for findings, prove them, and print them as a diff or apply them
    Fix(super::arguments::Fix),
    /// Generate a compartment's boundary layer from its contracts, and print it as a diff or apply it
    Layer(super::layer::Layer),
    /// Attack a patch, or the code as it stands, and give a verdict for each finding
    Verify(super::verify::Verify),
    /// Limit a function to the system calls of its honest runs, as a mitigation
    Contain(super::contain::Contain),
    /// Run the language server on standard input and output
    Lsp {
        /// Has no effect; many editors pass it
        #[arg(long = "stdio")]
        _stdio: bool,
    },
    /// Try out the compiler, AddressSanitizer and confinement, and say which model is set
    Doctor,
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of civguard.toml
    Schema,
}

const EXIT_STATUS: &str =
    "Exit status: 0 nothing is left open, 1 something is, 2 bad usage or input, or code that was not read.";
