//! Rejects cross-site requests and, without accounts, non-local requests.

use axum::body::HttpBody;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::app_state::AppStateExtractor;
use super::error::{ApiError, convert_error_to_json};
use crate::integration::network::{Ipv4Mapped, is_loopback_host};

const CONTENT_SECURITY_POLICY: &str = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; \
    frame-ancestors 'none'; base-uri 'none'; form-action 'none'";
const SECURITY_HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", CONTENT_SECURITY_POLICY),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

fn get_header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

/// Middleware that rejects cross-site requests, rejects non-local requests under anonymous access,
/// and adds `SECURITY_HEADERS`. Old browsers are also protected by the JSON content type, which
/// every POST body requires and no cross-site form can send.
pub(crate) async fn check_request_origin(
    State(app_state): AppStateExtractor,
    request: Request,
    next: Next,
) -> Response {
    let uri = request.uri();
    let host = get_header(request.headers(), "host")
        .or(uri.authority().map(Authority::as_str))
        .unwrap_or_default();
    let forbid =
        |cause, remedy| ApiError::new(StatusCode::FORBIDDEN, cause, remedy).into_response();
    let has_body = !request.body().is_end_stream();
    let response = if is_cross_site(request.headers(), host) && uri.path() != "/" {
        forbid("the request comes from another site", "use seedsort's own page")
    } else if app_state.allows_anonymous_access() && !is_local(request.headers(), host) {
        forbid(
            "without accounts, the page is served only as localhost",
            "open it as 127.0.0.1, or see `seedsort account`",
        )
    } else {
        convert_error_to_json(next.run(request).await).await
    };
    // An unread request body can close the connection, so the client must not reuse it.
    let close_header =
        (has_body && !response.status().is_success()).then_some([(header::CONNECTION, "close")]);
    (SECURITY_HEADERS, close_header, response).into_response()
}

/// Returns whether a browser sent the request from a page of an origin other than `host`.
fn is_cross_site(headers: &HeaderMap, host: &str) -> bool {
    // Browsers send `sec-fetch-site` only to HTTPS and loopback origins.
    match (get_header(headers, "sec-fetch-site"), get_header(headers, "origin")) {
        (Some(fetch_site), _) => !matches!(fetch_site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").is_none_or(|(_, origin)| origin != host),
        (None, None) => false,
    }
}

/// Returns whether the request names a loopback `host`, and has passed no proxy. DNS rebinding can
/// point another host name at 127.0.0.1, and a proxy can relay remote clients.
fn is_local(headers: &HeaderMap, host: &str) -> bool {
    let is_forwarded = headers.contains_key("forwarded") || headers.contains_key("x-forwarded-for");
    !is_forwarded
        && host
            .parse::<Authority>()
            .is_ok_and(|authority| is_loopback_host(authority.host(), Ipv4Mapped::Reject))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_headers(name: &str, value: &str) -> HeaderMap {
        HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())])
    }

    #[test]
    fn only_a_direct_request_for_a_loopback_host_is_local() {
        for host in ["localhost", "localhost:8080", "127.0.0.1:8080", "[::1]:8080"] {
            assert!(is_local(&HeaderMap::new(), host), "{host}");
            for name in ["forwarded", "x-forwarded-for"] {
                assert!(!is_local(&build_headers(name, "192.0.2.1"), host), "{name}");
            }
        }
        for host in ["", "localhost.example", "localhost@example.com", "[::ffff:127.0.0.1]:8080"] {
            assert!(!is_local(&HeaderMap::new(), host), "{host}");
        }
    }

    #[test]
    fn another_host_or_port_is_cross_site() {
        for (name, value, expected) in [
            ("accept", "*/*", false),
            ("origin", "http://localhost:8080", false),
            ("origin", "http://localhost:8081", true),
            ("origin", "null", true),
            ("sec-fetch-site", "same-origin", false),
            ("sec-fetch-site", "none", false),
            ("sec-fetch-site", "same-site", true),
        ] {
            let headers = build_headers(name, value);
            assert_eq!(is_cross_site(&headers, "localhost:8080"), expected, "{name}: {value}");
        }
    }
}
