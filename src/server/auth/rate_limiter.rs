//! The limit on failed sign-ins: a fixed window for each key.

use std::collections::HashMap;
use std::time::{Duration, Instant};

/// Counts failed attempts by key. It reads no clock.
pub(crate) struct RateLimiter {
    max_failures: usize,
    window: Duration,
    windows: HashMap<String, FailureWindow>,
}

struct FailureWindow {
    /// Time of the first attempt in the window.
    start_time: Instant,
    failure_count: usize,
}

impl RateLimiter {
    /// Creates a limiter that allows each key `max_failures` failures in each `window`.
    pub(crate) fn new(max_failures: usize, window: Duration) -> Self {
        Self { max_failures, window, windows: HashMap::new() }
    }

    /// Counts an attempt as failed, until `record_success` is called. If `key` has reached the
    /// limit, fails with the time until its window ends.
    pub(crate) fn begin_attempt(&mut self, key: &str, now: Instant) -> Result<(), Duration> {
        self.windows.retain(|_, window| now - window.start_time < self.window);
        let window = self
            .windows
            .entry(key.to_owned())
            .or_insert(FailureWindow { start_time: now, failure_count: 0 });
        if window.failure_count >= self.max_failures {
            return Err(self.window.saturating_sub(now - window.start_time));
        }
        window.failure_count += 1;
        Ok(())
    }

    /// Removes the latest attempt of `key` from its count. Earlier failures still count.
    pub(crate) fn record_success(&mut self, key: &str) {
        if let Some(window) = self.windows.get_mut(key) {
            window.failure_count = window.failure_count.saturating_sub(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: Duration = Duration::from_secs(60);

    #[test]
    fn only_the_key_at_its_limit_is_blocked_until_its_window_ends() {
        let start_time = Instant::now();
        let mut limiter = RateLimiter::new(2, WINDOW);
        let mut attempt =
            |key, seconds| limiter.begin_attempt(key, start_time + Duration::from_secs(seconds));
        assert_eq!(attempt("a", 0), Ok(()));
        assert_eq!(attempt("a", 10), Ok(()));
        assert_eq!(attempt("a", 20), Err(Duration::from_secs(40)));
        assert_eq!(attempt("b", 20), Ok(()));
        // A blocked attempt does not extend the window.
        assert_eq!(attempt("a", 59), Err(Duration::from_secs(1)));
        assert_eq!(attempt("a", 60), Ok(()));
    }

    #[test]
    fn successes_neither_count_nor_clear_earlier_failures() {
        let now = Instant::now();
        let mut limiter = RateLimiter::new(2, WINDOW);
        limiter.begin_attempt("a", now).unwrap();
        for _ in 0..10 {
            limiter.begin_attempt("a", now).unwrap();
            limiter.record_success("a");
        }
        limiter.begin_attempt("a", now).unwrap();
        assert_eq!(limiter.begin_attempt("a", now), Err(WINDOW));
    }

    #[test]
    fn expired_keys_are_removed() {
        let now = Instant::now();
        let mut limiter = RateLimiter::new(2, WINDOW);
        for key in 0..100 {
            limiter.begin_attempt(&key.to_string(), now).unwrap();
        }
        limiter.begin_attempt("a", now + WINDOW).unwrap();
        assert_eq!(limiter.windows.len(), 1);
    }
}
