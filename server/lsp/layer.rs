//! A tower layer that makes up for what tower-lsp gets wrong: `shutdown`, `exit` and panics.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use futures::future::{self, BoxFuture, FutureExt};
use tokio::sync::Notify;
use tower::Service;
use tower_lsp::jsonrpc::{Error, Request, Response};
use tracing::Instrument;

/// How far the client has gone in ending the session.
#[derive(Default)]
pub struct Lifecycle {
    shut_down: AtomicBool,
    exit: Notify,
}

impl Lifecycle {
    pub fn was_shut_down(&self) -> bool {
        self.shut_down.load(Ordering::Relaxed)
    }

    pub async fn exited(&self) {
        self.exit.notified().await;
    }
}

pub struct Protected<S> {
    inner: S,
    lifecycle: Arc<Lifecycle>,
}

impl<S> Protected<S> {
    pub fn new(inner: S, lifecycle: Arc<Lifecycle>) -> Self {
        Self { inner, lifecycle }
    }
}

impl<S> Service<Request> for Protected<S>
where
    S: Service<Request, Response = Option<Response>>,
    S::Error: Send + 'static,
    S::Future: Send + 'static,
{
    type Response = Option<Response>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Self::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, mut request: Request) -> Self::Future {
        if let Some(response) = super::framing::refused(&request) {
            return future::ok(Some(response)).boxed();
        }
        let (method, id) = (request.method().to_owned(), request.id().cloned());
        match (method.as_str(), &id) {
            // tower-lsp's own `exit` would cancel a `shutdown` that it has yet to answer.
            ("exit", _) => {
                self.lifecycle.exit.notify_one();
                return future::ok(None).boxed();
            }
            // tower-lsp refuses any parameters here, even the `null` that some clients send.
            ("shutdown", Some(id)) => {
                self.lifecycle.shut_down.store(true, Ordering::Relaxed);
                request = Request::build("shutdown").id(id.clone()).finish();
            }
            _ => {}
        }
        let span = tracing::debug_span!("message", method = &*method);
        let started = catch_unwind(AssertUnwindSafe(|| self.inner.call(request)));
        async move {
            let finished = match started {
                Ok(handler) => AssertUnwindSafe(handler).catch_unwind().await,
                Err(panic) => Err(panic),
            };
            finished.unwrap_or_else(|panic| {
                let message = log_panic(&method, &*panic).into();
                Ok(id.map(|id| Response::from_error(id, Error { message, ..Error::internal_error() })))
            })
        }
        .instrument(span)
        .boxed()
    }
}

/// Says on standard error, which editors keep as the server's log, that `task` panicked. Returns the words.
pub fn log_panic(task: &str, panic: &(dyn Any + Send)) -> String {
    let cause = panic.downcast_ref::<&str>().copied();
    let cause = cause.or(panic.downcast_ref::<String>().map(String::as_str)).unwrap_or("unknown cause");
    let message = format!("A bug in civguard stopped {task}: {cause}");
    eprintln!("{message}");
    message
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use serde_json::json;
    use tower_lsp::jsonrpc::ErrorCode;

    use super::*;

    #[tokio::test]
    async fn a_panic_fails_only_its_own_request() {
        let handlers = tower::service_fn(|request: Request| {
            assert!(request.method() != "early", "before the future");
            async move {
                tokio::task::yield_now().await;
                assert!(request.method() != "late", "inside the future");
                Ok::<_, Infallible>(request.id().map(|id| Response::from_ok(id.clone(), json!("fine"))))
            }
        });
        let mut service = Protected::new(handlers, Arc::default());
        for (method, cause) in [("early", "before the future"), ("late", "inside the future")] {
            let response = service.call(Request::build(method).id(1).finish()).await.unwrap().unwrap();
            let error = response.error().unwrap();
            assert_eq!(error.code, ErrorCode::InternalError);
            assert_eq!(error.message, format!("A bug in civguard stopped {method}: {cause}"));
            assert_eq!(service.call(Request::build(method).finish()).await, Ok(None));
        }
        let response = service.call(Request::build("other").id(2).finish()).await;
        assert_eq!(response, Ok(Some(Response::from_ok(2.into(), json!("fine")))));
    }
}
