//! Passes only sound messages on to tower-lsp, which ends the session at the first that it cannot read.

use std::io;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tower_lsp::jsonrpc::{Error, Id, Request, Response};

/// The method of the request that stands in for a message that is refused. Its parameters are the error.
const REFUSAL: &str = "$/civguard/refusal";
/// The limit on a message's size, which is twice that on a source file.
const MOST_BYTES: u64 = 64 << 20;
const LONGEST_HEADER: u64 = 4 << 10;
const LENGTH: &[u8] = b"content-length:";

/// A JSON-RPC message, as tower-lsp reads one.
#[derive(Deserialize)]
#[serde(untagged)]
#[expect(dead_code, reason = "only whether it parses is of interest")]
enum Message {
    Response(Response),
    Request(Request),
}

pub async fn relay(input: impl AsyncRead + Unpin, output: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    let mut input = BufReader::with_capacity(1 << 16, input);
    while let Some(length) = headers(&mut input).await? {
        let message = if length > MOST_BYTES {
            let message = format!("The message is past the limit of {} MiB.", MOST_BYTES >> 20).into();
            refusal(Id::Null, Error { message, ..Error::invalid_request() })
        } else {
            let mut body = vec![0; length as usize];
            input.read_exact(&mut body).await?;
            sound(&body)
        };
        output.write_all(format!("Content-Length: {}\r\n\r\n{message}", message.len()).as_bytes()).await?;
    }
    Ok(())
}

/// The answer to a request that stands in for a refused message.
pub fn refused(request: &Request) -> Option<Response> {
    let error = Error::deserialize(request.params().filter(|_| request.method() == REFUSAL)?).ok()?;
    Some(Response::from_error(request.id()?.clone(), error))
}

/// The length of the next body. Whatever stands before its header is skipped, such as the rest of a body whose
/// length was wrong.
async fn headers(input: &mut BufReader<impl AsyncRead + Unpin>) -> io::Result<Option<u64>> {
    let (mut line, mut length) = (Vec::new(), None);
    while (&mut *input).take(LONGEST_HEADER).read_until(b'\n', &mut line).await? > 0 {
        if !line.ends_with(b"\n") {
            line.drain(..line.len().saturating_sub(LONGEST_HEADER as usize));
            continue;
        }
        line.make_ascii_lowercase();
        if let Some((_, number)) = line.rsplit_once_str(LENGTH) {
            length = number.trim().to_str().ok().and_then(|it| it.parse().ok());
        } else if length.is_some() && line.trim().is_empty() {
            return Ok(length);
        }
        line.clear();
    }
    Ok(None)
}

/// The message, with text that is not Unicode replaced so that every column holds, or else its refusal.
fn sound(body: &[u8]) -> String {
    let is_sound = |text: &str| serde_json::from_str::<Message>(text).is_ok();
    // Neovim sends a buffer's bytes as they are.
    let parts = body.utf8_chunks().map(|it| it.valid().to_owned() + &"?".repeat(it.invalid().len()));
    let text: String = parts.collect();
    if is_sound(&text) {
        return text;
    }
    let text = without_lone_surrogates(&text);
    match serde_json::from_str::<Value>(&text) {
        Ok(_) if is_sound(&text) => text,
        Ok(message) => {
            let id = message.get("method").and_then(|_| Id::deserialize(&message["id"]).ok());
            refusal(id.unwrap_or_default(), Error::invalid_request())
        }
        Err(error) => refusal(Id::Null, Error { message: error.to_string().into(), ..Error::parse_error() }),
    }
}

/// JavaScript's strings can hold half a character.
fn without_lone_surrogates(json: &str) -> String {
    static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})")
            .expect("the pattern is valid")
    });
    let kept = |it: &Captures| if it.get(1).is_some() { r"\ufffd".to_owned() } else { it[0].to_owned() };
    ESCAPES.replace_all(json, kept).into_owned()
}

fn refusal(id: Id, error: Error) -> String {
    json!({"jsonrpc": "2.0", "id": id, "method": REFUSAL, "params": error}).to_string()
}
