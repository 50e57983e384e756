//! `civguard doctor`: what this machine has of all that civguard can use, with a remedy for the rest.

use std::process::ExitCode;

use anyhow::Result;

use super::print;
use crate::llm::Llm;
use crate::report::printable;
use crate::runner::{Method, health};

const COMPILER: &str = "install gcc or clang; `fuzz` and `verify` need one";
const SANITIZER: &str = "install its runtime: libasan for gcc, or libclang-rt-dev or compiler-rt for clang";

/// Fails only for what `fuzz` and `verify` cannot do without. No request is sent to the model.
pub fn run() -> Result<ExitCode> {
    let plain = |result: Result<String>| result.map_err(|error| format!("{error:#}"));
    let model = Llm::chosen().map(|it| format!("{} at {}; nothing was sent to it", it.name, it.address()));
    let checks = [
        ("compiler", plain(health::compiler()), Some(COMPILER), true),
        ("AddressSanitizer", plain(health::sanitizer()), Some(SANITIZER), true),
        ("confinement", plain(Method::chosen().map(Method::describe)), None, true),
        ("model", model, None, false),
    ];
    let mut is_lacking = false;
    for (name, result, remedy, is_needed) in checks {
        is_lacking |= is_needed && result.is_err();
        print(match result {
            Ok(detail) => format!("ok       {name}: {}\n", printable(&detail)),
            Err(fault) => {
                let word = if is_needed { "missing " } else { "optional" };
                let help = remedy.map_or(String::new(), |remedy| format!("         help: {remedy}\n"));
                format!("{word} {name}: {}\n{help}", printable(&fault))
            }
        })?;
    }
    Ok(ExitCode::from(u8::from(is_lacking)))
}
