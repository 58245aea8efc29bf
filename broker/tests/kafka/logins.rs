//! SASL, over real sockets.

use std::io::{Read, Write};

use logmill_broker::Protocol;
use logmill_broker::security::scram::{self, Hash};
use logmill_protocol::messages::*;
use logmill_protocol::{ErrorCode, Request, wire_text};

use crate::connections::{Connection, Server};
use crate::error;

fn server(given: &[(&str, &str)]) -> Server {
    let server =
        Server::speaking(Protocol { has_sasl: true, has_tls: false }, ("127.0.0.1".into(), None), given);
    for name in ["ann", "bob"] {
        server.broker.client().bootstrap_user(name, "pass word").unwrap();
    }
    server
}

fn ask<R: Request>(connection: &mut Connection, request: R, version: i16) -> R::Response {
    connection.send(&request, version, 1);
    connection.receive::<R>(version).1
}

fn shake(connection: &mut Connection, mechanism: &str, version: i16) -> Option<ErrorCode> {
    error(ask(connection, new!(SaslHandshakeRequest, mechanism: wire_text(mechanism)), version).error_code)
}

fn token(connection: &mut Connection, token: &str) -> SaslAuthenticateResponse {
    ask(connection, new!(SaslAuthenticateRequest, auth_bytes: token.to_owned().into()), 2)
}

fn plain(connection: &mut Connection, text: &str) -> SaslAuthenticateResponse {
    assert_eq!(shake(connection, "PLAIN", 1), None);
    token(connection, text)
}

fn is_served(connection: &mut Connection) -> bool {
    let frame = logmill_protocol::frame::encode_request(&MetadataRequest::default(), 12, 1, "test").unwrap();
    let mut length = [0; 4];
    let answered = connection.0.write_all(&frame).and_then(|()| connection.0.read_exact(&mut length));
    answered.and_then(|()| connection.0.read_exact(&mut vec![0; u32::from_be_bytes(length) as usize])).is_ok()
}

#[test]
fn before_a_login_no_other_request_is_served() {
    let server = server(&[]);
    assert_eq!(ask(&mut server.connect(), ApiVersionsRequest::default(), 0).error_code, 0);
    for is_begun in [false, true] {
        let mut connection = server.connect();
        assert!(!is_begun || shake(&mut connection, "SCRAM-SHA-256", 1).is_none());
        assert!(!is_served(&mut connection));
    }
    let mut greedy = server.connect();
    greedy.0.write_all(&(1u32 << 20).to_be_bytes()).unwrap();
    assert_eq!(greedy.0.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_failed_login_is_told_and_ends_the_connection() {
    let (server, mut causes) = (server(&[("sasl.enabled.mechanisms", "PLAIN")]), Vec::new());
    for text in ["\0ann\0wrong", "\0nobody\0pass word", "bob\0ann\0pass word", "ann"] {
        let mut connection = server.connect();
        let answer = plain(&mut connection, text);
        assert_eq!(error(answer.error_code), Some(ErrorCode::SaslAuthenticationFailed));
        assert!(!is_served(&mut connection));
        causes.push(answer.error_message);
    }
    assert_eq!(causes[0], causes[1], "an answer tells which users exist");
    assert_eq!(shake(&mut server.connect(), "SCRAM-SHA-256", 1), Some(ErrorCode::UnsupportedSaslMechanism));
}

#[test]
fn after_a_handshake_of_version_0_tokens_are_bare() {
    let server = server(&[]);
    for (password, is_right) in [("pass word", true), ("wrong", false)] {
        let mut connection = server.connect();
        assert_eq!(shake(&mut connection, "SCRAM-SHA-512", 0), None);
        let outcome = scram::log_in(Hash::Sha512, ("ann", password), |text| -> std::io::Result<_> {
            let (socket, mut length, mut answer) = (&mut connection.0, [0; 4], String::new());
            socket.write_all(&[&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat())?;
            socket.read_exact(&mut length)?;
            socket.take(u32::from_be_bytes(length).into()).read_to_string(&mut answer).map(|_| answer)
        });
        assert_eq!((outcome.ok() == Some(Ok(())), is_served(&mut connection)), (is_right, is_right));
    }
}

#[test]
fn a_login_is_renewed_only_as_the_same_user_and_ends_if_it_is_not() {
    let lasting = server(&[("connections.max.reauth.ms", "3600000")]);
    let mut connection = lasting.connect();
    for _ in 0..2 {
        assert_eq!(plain(&mut connection, "\0ann\0pass word").session_lifetime_ms, 3_600_000);
        assert!(is_served(&mut connection));
    }
    assert_eq!(
        error(plain(&mut connection, "\0bob\0pass word").error_code),
        Some(ErrorCode::SaslAuthenticationFailed)
    );
    assert!(!is_served(&mut connection));

    let brief = server(&[("connections.max.reauth.ms", "1")]);
    let mut connection = brief.connect();
    assert_eq!(plain(&mut connection, "\0ann\0pass word").error_code, 0);
    std::thread::sleep(std::time::Duration::from_millis(5));
    assert!(!is_served(&mut connection));
}

#[test]
fn a_password_that_was_right_is_wrong_once_its_user_is_deleted() {
    let server = server(&[]);
    let logs_in = || plain(&mut server.connect(), "\0ann\0pass word").error_code == 0;
    assert!(logs_in());
    let deletions = [1, 2].map(|mechanism| {
        new!(alter_user_scram_credentials_request::ScramCredentialDeletion, name: "ann".into(), mechanism: mechanism)
    });
    server
        .broker
        .client()
        .call(&new!(AlterUserScramCredentialsRequest, deletions: deletions.to_vec()), 0)
        .unwrap();
    assert!(!logs_in());
}
