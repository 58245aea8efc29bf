//! SaslHandshake, versions 0 and 1. After version 0 the tokens come bare, and after version 1 in SaslAuthenticate.

use std::ops::RangeInclusive;

use logmill_protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};
use logmill_protocol::{ErrorCode, wire_text};

use super::{Api, Call};

impl Api for SaslHandshakeRequest {
    const SERVED: RangeInclusive<i16> = 0..=1;
    const BYTES_MAX: usize = 64 << 10;

    async fn serve(self, call: &Call) -> SaslHandshakeResponse {
        let (session, enabled) = (&call.session, &call.node.settings.sasl_enabled_mechanisms);
        if !session.has_sasl() {
            return SaslHandshakeResponse::default().with_error_code(ErrorCode::IllegalSaslState.code());
        }
        let response = SaslHandshakeResponse::default()
            .with_mechanisms(enabled.iter().map(|name| wire_text(name)).collect());
        let (code, cause) = if !enabled.iter().any(|name| **name == *self.mechanism) {
            (ErrorCode::UnsupportedSaslMechanism, "its mechanism is not among sasl.enabled.mechanisms")
        } else if !session.begin_login(&self.mechanism, call.version == 0) {
            (ErrorCode::IllegalSaslState, "it begins a login within another, or changes its mechanism")
        } else {
            return response;
        };
        session.fail(&call.node, cause);
        response.with_error_code(code.code())
    }
}
