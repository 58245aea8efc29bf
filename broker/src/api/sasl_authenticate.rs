//! SaslAuthenticate, versions 0 to 2: one token of a login, or of a login that renews one (KIP-368).
//!
//! Departure: PLAIN goes by the users that SCRAM has, not by a file.

use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use logmill_protocol::ErrorCode;
use logmill_protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};

use super::{Answer, Api, Call, Session};
use crate::node::Node;

impl Api for SaslAuthenticateRequest {
    const SERVED: RangeInclusive<i16> = 0..=2;
    const BYTES_MAX: usize = 64 << 10;

    async fn serve(self, call: &Call) -> SaslAuthenticateResponse {
        let response = SaslAuthenticateResponse::default().with_error_message(None);
        let refusal = |code: ErrorCode, cause: &str| {
            response
                .clone()
                .with_error_code(code.code())
                .with_error_message(Some(format!("Authentication failed: {cause}").into()))
        };
        if !call.session.is_logging_in() {
            return refusal(ErrorCode::IllegalSaslState, "no SaslHandshake has begun a login");
        }
        match call.session.take_token(&self.auth_bytes, &call.node).await {
            Err(cause) => refusal(ErrorCode::SaslAuthenticationFailed, cause),
            Ok(answer) => {
                let tells_lifetime = call.version >= 1 && !call.session.is_logging_in();
                let lifetime_ms =
                    if tells_lifetime { call.node.settings.connections_max_reauth_ms } else { 0 };
                response.with_auth_bytes(answer.into()).with_session_lifetime_ms(lifetime_ms as i64)
            }
        }
    }
}

/// A bare token has no way to carry an error, so a failure is answered by closing the connection.
pub(crate) fn answer_bare(token: Bytes, node: Arc<Node>, session: Arc<Session>) -> Answer {
    Box::pin(async move {
        let answer = session.take_token(&token, &node).await.ok();
        let framed =
            |answer: String| [Bytes::copy_from_slice(&(answer.len() as u32).to_be_bytes()), answer.into()];
        Ok(answer.into_iter().flat_map(framed).collect())
    })
}
