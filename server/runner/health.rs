//! Tries out the tools that building and running need.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;

use super::compiler::Compilers;

const OVERFLOW: &str =
    "int main(int count, char **all) { volatile char one[1]; return one[count + !all]; }\n";

fn first_line(text: &[u8]) -> String {
    text.lines().next().unwrap_or_default().to_str_lossy().into_owned()
}

/// The name and version of the compiler that builds would use.
pub fn compiler() -> Result<String> {
    let path = Compilers::find()?.chosen().to_owned();
    let output = Command::new(&path).arg("--version").stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {}", path.display()))?;
    ensure!(output.status.success(), "{} does not run: {}", path.display(), first_line(&output.stderr));
    Ok(format!("{}, {}", path.display(), first_line(&output.stdout)))
}

/// Builds a program with an overflow, and sees that AddressSanitizer stops it.
pub fn sanitizer() -> Result<String> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("trial.c"), OVERFLOW)?;
    let compilers = Compilers::find()?;
    let mut build = Command::new(compilers.chosen());
    build.args(&compilers.own_flags);
    let built = build.args(["-fsanitize=address", "trial.c", "-o", "trial"]).current_dir(&folder).output()?;
    ensure!(built.status.success(), "a program does not build with it: {}", first_line(&built.stderr));
    let ran = Command::new(folder.path().join("trial")).env("ASAN_OPTIONS", "symbolize=0").output()?;
    ensure!(
        ran.stderr.contains_str("stack-buffer-overflow"),
        "it misses an overflow: {}",
        first_line(&ran.stderr)
    );
    Ok("it stops a program that overflows a buffer".into())
}
