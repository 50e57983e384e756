//! A model's endpoint on loopback, which says what a test tells it to.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

/// Only a test that has failed waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(5);
/// Stands in a response for the size of the request's prompt.
const COUNTED: &str = "<counted>";

pub struct Endpoint(TcpListener);

pub struct Request {
    pub path: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
    pub received: Instant,
    stream: TcpStream,
}

#[derive(Clone)]
pub enum Response {
    Http { status: u16, header: String, body: String },
    Silence,
    HangUp,
}

impl Endpoint {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.local_addr().unwrap())
    }

    /// Answers with `script`, all of it and no more, while `client` runs.
    #[track_caller]
    pub fn serve<T: Send + std::fmt::Debug>(
        &self,
        script: &[Response],
        client: impl FnOnce() -> T + Send,
    ) -> (T, Vec<Request>) {
        let mut requests = Vec::new();
        let result = thread::scope(|scope| {
            let client = scope.spawn(client);
            while !client.is_finished() {
                match self.accept() {
                    Some(mut request) => {
                        request.answer(script.get(requests.len()).unwrap_or(&Response::HangUp));
                        requests.push(request);
                    }
                    None => thread::sleep(POLL),
                }
            }
            client.join().unwrap()
        });
        assert_eq!(requests.len(), script.len(), "the number of requests; {result:#?}");
        (result, requests)
    }

    #[track_caller]
    pub fn request(&self) -> Request {
        let start = Instant::now();
        loop {
            if let Some(request) = self.accept() {
                return request;
            }
            assert!(start.elapsed() < PATIENCE, "the model was not asked");
            thread::sleep(POLL);
        }
    }

    #[track_caller]
    pub fn assert_unasked(&self) {
        assert!(self.accept().is_none(), "the endpoint was asked");
    }

    fn accept(&self) -> Option<Request> {
        let stream = match self.0.accept() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
            accepted => accepted.unwrap().0,
        };
        stream.set_nonblocking(false).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut reader = BufReader::new(&stream);
        let mut head = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let path = head.next()?.strip_prefix("POST ").unwrap().strip_suffix(" HTTP/1.1").unwrap().into();
        let header = |line: String| line.split_once(": ").map(|(name, it)| (name.to_lowercase(), it.into()));
        let headers: BTreeMap<String, String> = head.filter_map(header).collect();
        let body = serde_json::from_reader(reader.take(headers["content-length"].parse().unwrap())).unwrap();
        Some(Request { path, headers, body, received: Instant::now(), stream })
    }
}

impl Request {
    pub fn answer(&mut self, response: &Response) {
        match response {
            Response::Http { status, header, body } => {
                // In whole thousands, so that tests need not follow each change of the prompt's wording.
                let tokens = self.messages().iter().map(|it| it.1.len()).sum::<usize>().div_ceil(5000) * 1000;
                let body = body.replace(&json!(COUNTED).to_string(), &tokens.to_string());
                let head = format!("Connection: close\r\nContent-Length: {}\r\n{header}", body.len());
                // The client may stop reading.
                let _ = self.stream.write_all(format!("HTTP/1.1 {status} X\r\n{head}\r\n{body}").as_bytes());
            }
            Response::Silence => {}
            Response::HangUp => self.stream.shutdown(std::net::Shutdown::Both).unwrap(),
        }
    }

    #[track_caller]
    pub fn assert_dropped(&mut self) {
        assert_eq!(self.stream.read(&mut [0]).unwrap(), 0);
    }

    /// The role and the text of each message.
    pub fn messages(&self) -> Vec<(&str, &str)> {
        let messages = self.body["messages"].as_array().unwrap().iter();
        messages.map(|it| (it["role"].as_str().unwrap(), it["content"].as_str().unwrap())).collect()
    }
}

impl Response {
    pub fn json(status: u16, body: Value) -> Self {
        Self::Http { status, header: String::new(), body: body.to_string() }
    }

    /// Both providers put the words under `error.message`.
    pub fn error(status: u16, message: &str) -> Self {
        Self::json(status, json!({"type": "error", "error": {"type": "api_error", "message": message}}))
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        if let Self::Http { header, .. } = &mut self {
            *header += &format!("{name}: {value}\r\n");
        }
        self
    }

    pub fn openai(text: &str, finish_reason: &str) -> Self {
        let message = json!({"role": "assistant", "content": text, "refusal": null});
        let choice = json!({"index": 0, "message": message, "finish_reason": finish_reason});
        let usage = json!({"prompt_tokens": COUNTED, "completion_tokens": 50});
        Self::json(200, json!({"object": "chat.completion", "choices": [choice], "usage": usage}))
    }

    pub fn anthropic(text: &str, stop_reason: &str) -> Self {
        let thought = json!({"type": "thinking", "thinking": "{\"edits\": []}", "signature": ""});
        let content =
            if text.is_empty() { json!([]) } else { json!([thought, {"type": "text", "text": text}]) };
        let usage = json!({"input_tokens": 0, "cache_read_input_tokens": COUNTED, "output_tokens": 50});
        Self::json(
            200,
            json!({"type": "message", "content": content, "stop_reason": stop_reason, "usage": usage}),
        )
    }
}
