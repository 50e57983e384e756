//! The language server.

pub fn serve() -> std::process::ExitCode {
    todo!()
}
