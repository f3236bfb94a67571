//! HTTP error responses.

use std::fmt::Display;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, body};
use seedsort_core::error::{Error, ErrorKind};

const INVALID_REQUEST_REMEDY: &str = "see docs/api.md";

/// The result of a handler.
pub(crate) type ApiResult<T> = Result<T, ApiError>;

/// An error response.
pub(crate) struct ApiError {
    /// The response's status.
    pub status_code: StatusCode,
    /// The response's JSON body.
    pub error: Error,
}

impl ApiError {
    /// Creates an error whose kind corresponds to `status_code`.
    pub(crate) fn new(status_code: StatusCode, cause: impl Display, remedy: impl Display) -> Self {
        let kind = match status_code {
            StatusCode::NOT_FOUND => ErrorKind::NotFound,
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => ErrorKind::Authentication,
            StatusCode::REQUEST_TIMEOUT => ErrorKind::Interrupted,
            _ if status_code.is_client_error() => ErrorKind::InvalidArgument,
            _ => ErrorKind::Unknown,
        };
        Self { status_code, error: Error::new(kind, cause, remedy) }
    }

    /// Creates a 404 error for `resource`.
    pub(crate) fn not_found(resource: impl Display) -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            format!("there is no {resource}"),
            "check the name, or list the available resources",
        )
    }

    /// Creates a 400 error.
    pub(crate) fn bad_request(cause: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause, INVALID_REQUEST_REMEDY)
    }
}

/// Maps to 409: the request is valid, but the line cannot execute it in its current state.
impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        Self { status_code: StatusCode::CONFLICT, error }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        // Not Basic: a browser would cache that password, and add it to requests automatically.
        let challenge = (self.status_code == StatusCode::UNAUTHORIZED)
            .then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status_code, challenge, Json(self.error)).into_response()
    }
}

/// Converts axum's plain-text rejections of a path, query or body to the JSON error format.
pub(crate) async fn convert_error_to_json(response: Response) -> Response {
    let status_code = response.status();
    let content_type = response.headers().get(header::CONTENT_TYPE);
    if status_code.is_success()
        || content_type.is_some_and(|content_type| content_type == "application/json")
    {
        return response;
    }
    let text = body::to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    let cause = if text.is_empty() {
        status_code.to_string()
    } else {
        String::from_utf8_lossy(&text).into_owned()
    };
    ApiError::new(status_code, cause, INVALID_REQUEST_REMEDY).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn error_code_corresponds_to_the_status() {
        for (status_code, expected) in [
            (StatusCode::BAD_REQUEST, ErrorKind::InvalidArgument),
            (StatusCode::UNAUTHORIZED, ErrorKind::Authentication),
            (StatusCode::FORBIDDEN, ErrorKind::Authentication),
            (StatusCode::NOT_FOUND, ErrorKind::NotFound),
            (StatusCode::REQUEST_TIMEOUT, ErrorKind::Interrupted),
            (StatusCode::UNPROCESSABLE_ENTITY, ErrorKind::InvalidArgument),
            (StatusCode::INTERNAL_SERVER_ERROR, ErrorKind::Unknown),
        ] {
            let response = convert_error_to_json((status_code, "cause").into_response()).await;
            assert_eq!(response.status(), status_code);
            let body = body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
            assert_eq!(serde_json::from_slice::<Error>(&body).unwrap().kind(), expected);
        }
    }
}
