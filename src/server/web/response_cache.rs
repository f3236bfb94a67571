//! Limits how often an expensive response is built, for any number of clients.

use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use tokio::sync::Mutex;

const DEFAULT_TIME_TO_LIVE: Duration = Duration::from_millis(250);

/// A serialised JSON response that is reused until it expires.
pub(crate) struct ResponseCache {
    time_to_live: Duration,
    /// Locked during a build, so that concurrent requests share its result.
    entry: Mutex<Option<CacheEntry>>,
}

struct CacheEntry {
    creation_time: Instant,
    body: Bytes,
}

impl Default for ResponseCache {
    fn default() -> Self {
        Self { time_to_live: DEFAULT_TIME_TO_LIVE, entry: Mutex::default() }
    }
}

impl ResponseCache {
    /// Returns the cached response. Awaits `build_value` only if there is none, or it has expired.
    pub(crate) async fn get_or_build(&self, build_value: impl Future<Output = Value>) -> Response {
        let mut entry = self.entry.lock().await;
        let body = match &*entry {
            Some(entry) if entry.creation_time.elapsed() < self.time_to_live => entry.body.clone(),
            _ => {
                let body = Bytes::from(build_value.await.to_string());
                *entry = Some(CacheEntry { creation_time: Instant::now(), body: body.clone() });
                body
            }
        };
        ([(CONTENT_TYPE, "application/json")], body).into_response()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn response_is_rebuilt_only_after_it_expires() {
        for (time_to_live, expected_body) in [(Duration::MAX, "1"), (Duration::ZERO, "2")] {
            let cache = ResponseCache { time_to_live, ..ResponseCache::default() };
            cache.get_or_build(async { 1.into() }).await;
            let response = cache.get_or_build(async { 2.into() }).await;
            assert_eq!(response.headers()[CONTENT_TYPE], "application/json");
            let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
            assert_eq!(body, expected_body);
        }
    }
}
