//! Standard output, to which tower-lsp and the worker both write whole messages.

use std::io::{self, Write};

use tokio::io::AsyncWrite;
use tokio_util::bytes::Bytes;
use tokio_util::io::{CopyToBytes, SinkWriter};

/// The writer for tower-lsp. It takes all that it is given, so that nothing can come between the parts of a message.
pub fn writer() -> impl AsyncWrite {
    let write = |(), bytes: Bytes| async { tokio::task::spawn_blocking(move || write(&[&bytes])).await? };
    SinkWriter::new(CopyToBytes::new(futures::sink::unfold((), write)))
}

/// Sends a notification whose `params` are JSON. tower-lsp would first copy them into a tree of values.
pub fn notify(method: &str, params: &[u8]) -> io::Result<()> {
    let start = format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":"#);
    let header = format!("Content-Length: {}\r\n\r\n", start.len() + params.len() + 1);
    write(&[header.as_bytes(), start.as_bytes(), params, b"}"])
}

fn write(parts: &[&[u8]]) -> io::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(&parts.concat())?;
    output.flush()
}
