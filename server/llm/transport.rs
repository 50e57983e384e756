//! One question over HTTP: time-outs, waiting out an endpoint that is busy, and cancellation.

use std::time::{Duration, SystemTime};

use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Client, StatusCode, redirect};
use serde_json::Value;

use super::complaint::Complaint;
use super::settings::Provider;
use super::{Answer, Ending, Failure, Llm, Question, Watch, anthropic, openai};

const MOST_RETRIES: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const MOST_BYTES: usize = 4 << 20;
/// How many characters of an endpoint's error a message quotes.
const MOST_QUOTED: usize = 450;

/// A response that holds no answer.
struct ErrorResponse {
    status: StatusCode,
    wait: Option<Duration>,
    complaint: Complaint,
}

impl Llm {
    /// Blocks until there is an answer. A request that a content filter has stopped is answered by a refusal.
    pub fn ask(&self, question: &Question, watch: Watch) -> Result<Answer, Failure> {
        let _span =
            tracing::info_span!("ask", model = self.name, messages = question.messages.len()).entered();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime
            .map_err(|error| Failure::Endpoint(format!("The request could not be started: {error}.")))?;
        let result =
            runtime.block_on(watch.cancel.run_until_cancelled(self.ask_with_retries(question, watch)));
        // This closes the connection, and does not wait for a name lookup.
        runtime.shutdown_background();
        let answer = result.ok_or_else(|| Failure::Endpoint("The request was cancelled.".into()))??;
        Ok(Answer { text: self.redact(&answer.text), ..answer })
    }

    fn redact(&self, text: &str) -> String {
        self.key.as_ref().map_or_else(|| text.into(), |key| key.redact(text))
    }

    async fn ask_with_retries(&self, question: &Question<'_>, watch: Watch<'_>) -> Result<Answer, Failure> {
        let broken = |reason: String| Failure::Endpoint(self.redact(&reason));
        let client = self.client().map_err(|error| broken(self.unreachable(error)))?;
        let mut request = match self.provider {
            Provider::OpenAi => openai::request(self, question),
            Provider::Anthropic => anthropic::request(self, question),
        };
        let mut retries = 0;
        loop {
            let response = match self.exchange(&client, &request).await.map_err(broken)? {
                Ok(answer) => return Ok(answer),
                Err(response) => response,
            };
            let (status, complaint) = (response.status.as_u16(), &response.complaint);
            // A gateway may pass a provider's objection to the request on as a failure of its own.
            let is_about_request = matches!(status, 400 | 403 | 413 | 422 | 451 | 500..=599);
            if is_about_request && complaint.is_filter() {
                let text = format!("A content filter has stopped the request: {}.", self.quote(complaint));
                return Ok(Answer { text, ending: Ending::Refused, tokens: None });
            }
            if is_about_request && self.provider == Provider::OpenAi && openai::adapt(&mut request, complaint)
            {
                continue;
            }
            if status == 413 || (matches!(status, 400 | 422) && complaint.is_about_length()) {
                return Err(Failure::Question(self.explain(&response)));
            }
            let wait = response.wait.unwrap_or(Duration::from_secs(1 << retries));
            let is_temporary =
                matches!(status, 408 | 429 | 500..=599) && !complaint.mentions(&["insufficient_quota"]);
            if !is_temporary || retries == MOST_RETRIES || wait > LONGEST_WAIT {
                return Err(Failure::Endpoint(self.explain(&response)));
            }
            retries += 1;
            (watch.progress)(format!("HTTP {status}; trying again in {:.0} s", wait.as_secs_f32()));
            tokio::time::sleep(wait).await;
        }
    }

    fn client(&self) -> reqwest::Result<Client> {
        // It fails only if it is installed already.
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but is far quicker to build than aws-lc"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = Client::builder()
            .user_agent(concat!("civguard/", env!("CARGO_PKG_VERSION")))
            // A redirect would take the source and the key to an address that the user did not choose.
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(self.limits.timeout);
        if self.is_local() {
            builder = builder.no_proxy();
            if self.base_url.scheme() == "http" {
                // A machine without certificates can still reach its own model.
                builder = builder.tls_certs_only([]);
            }
        }
        builder.build()
    }

    async fn exchange(&self, client: &Client, body: &Value) -> Result<Result<Answer, ErrorResponse>, String> {
        let mut url = self.base_url.clone();
        let base = self.base_url.path().trim_end_matches('/');
        url.set_path(&if self.provider == Provider::OpenAi {
            openai::path(base)
        } else {
            anthropic::path(base)
        });
        let mut request = client.post(url).json(body);
        if self.provider == Provider::Anthropic {
            request = request.header("anthropic-version", anthropic::VERSION);
        }
        request = match (&self.key, self.provider) {
            (Some(key), Provider::OpenAi) => request.bearer_auth(key.reveal()),
            (Some(key), Provider::Anthropic) => request.header("x-api-key", key.reveal()),
            (None, _) => request,
        };
        let mut response = request.send().await.map_err(|error| self.unreachable(error))?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.unreachable(error))? {
            bytes.extend(chunk);
            if bytes.len() > MOST_BYTES {
                return Err(format!("{} sent more than {} MiB.", self.address(), MOST_BYTES >> 20));
            }
        }
        tracing::info!(status = response.status().as_u16(), bytes = bytes.len(), "the endpoint answered");
        let json: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let (mut status, error) = (response.status(), openai::error(&json));
        if status.is_success() {
            let Some(error) = error else { return self.answer(&json).map(Ok) };
            let code = StatusCode::from_bytes(error["code"].to_string().trim_matches('"').as_bytes()).ok();
            status = code.unwrap_or(StatusCode::BAD_GATEWAY);
        }
        // Some servers put the words beside `error`, and others inside it.
        let complaint =
            Complaint::new(if json["choices"].is_array() { error.unwrap_or(&json) } else { &json }, &bytes);
        Ok(Err(ErrorResponse { status, wait: retry_after(response.headers()), complaint }))
    }

    fn answer(&self, response: &Value) -> Result<Answer, String> {
        let answer = match self.provider {
            Provider::OpenAi => openai::answer(response),
            Provider::Anthropic => anthropic::answer(response),
        };
        answer.ok_or_else(|| {
            format!("{} did not answer as a model does. Check the base URL and the provider.", self.address())
        })
    }

    fn unreachable(&self, error: reqwest::Error) -> String {
        let address = self.address();
        if error.is_timeout() && !error.is_connect() {
            let seconds = self.limits.timeout.as_secs();
            return format!("{address} did not answer within {seconds} s. Raise `timeout` under `[model]`.");
        }
        let error = anyhow::Error::new(error.without_url());
        format!(
            "The request to {address} failed: {}. Check the base URL, and that the server is up.",
            error.root_cause()
        )
    }

    /// The key goes first, so that no part of it is left where the text is cut.
    fn quote(&self, complaint: &Complaint) -> String {
        self.redact(&complaint.text()).chars().take(MOST_QUOTED).collect()
    }

    fn explain(&self, response: &ErrorResponse) -> String {
        let remedy = match (response.status.as_u16(), response.wait) {
            (300..=399, _) => " Redirects are not followed; give the final address as the base URL.".into(),
            (401 | 403, _) => " Check the API key.".into(),
            (404, _) => " Check the base URL and the model's name.".into(),
            (status @ (400 | 413 | 422), _)
                if status == 413
                    || response.complaint.is_about_length()
                    || response.complaint.mentions(&["token"]) =>
            {
                " Lower `prompt_tokens` or `reply_tokens` under `[model]`.".into()
            }
            (_, Some(wait)) if wait > LONGEST_WAIT => format!(" It asks for a wait of {} s.", wait.as_secs()),
            _ => String::new(),
        };
        let quoted = self.quote(&response.complaint);
        let quoted = if quoted.is_empty() { quoted } else { format!(": {quoted}") };
        format!("{} answered HTTP {}{quoted}.{remedy}", self.address(), response.status.as_u16())
    }
}

/// The wait that the endpoint asks for, which it gives in seconds or as a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => {
            Some(httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).unwrap_or_default())
        }
    }
}
