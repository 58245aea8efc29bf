//! Opens a connection, with its password and its TLS.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use logmill_sql::plan::{Database, Password, Tls};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::explain;
use crate::outside::io::Io;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A position that Postgres could forget would have rows written twice, or lost once the outbox is trimmed.
const SESSION: &str = "
    SELECT set_config('TimeZone', 'UTC', false), set_config('search_path', coalesce($1, current_setting('search_path')), false),
           set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false)";

pub(super) fn connect(database: &Database, io: &Io, secrets: &Path) -> Result<Client, String> {
    let mut config = Config::new();
    config.host(&database.host).port(database.port).user(&database.user).application_name("logmill");
    config.dbname(if database.name.is_empty() { &database.user } else { &database.name });
    config.ssl_mode(match database.tls {
        Tls::Disable => SslMode::Disable,
        Tls::Prefer => SslMode::Prefer,
        Tls::Require | Tls::VerifyFull { .. } => SslMode::Require,
    });
    if let Some(password) = &database.password {
        config.password(reveal(password, secrets)?);
    }
    let tls = MakeRustlsConnect::new(tls(&database.tls, secrets).map_err(|error| format!("TLS: {error}"))?);
    let open = async {
        let (client, connection) = config.connect(tls).await?;
        tokio::spawn(connection);
        client.execute(SESSION, &[&database.search_path]).await.map(|_| client)
    };
    let place = format!("{}:{}", database.host, database.port);
    match io.wait(async { tokio::time::timeout(CONNECT_TIMEOUT, open).await })? {
        Ok(outcome) => outcome.map_err(|error| format!("{} (at {place})", explain(error))),
        Err(_) => Err(format!("Postgres does not answer at {place}")),
    }
}

/// It is read for each connection, so a file can be changed while the job runs.
fn reveal(password: &Password, secrets: &Path) -> Result<String, String> {
    match password {
        Password::Given(text) => Ok(text.clone()),
        Password::Variable(name) => {
            std::env::var(name).map_err(|_| format!("the node has no variable {name}"))
        }
        Password::File(name) => match std::fs::read_to_string(secrets.join(name)) {
            Ok(text) => Ok(text.trim_end_matches(['\r', '\n']).to_owned()),
            Err(error) => Err(format!("{} cannot be read: {error}", secrets.join(name).display())),
        },
    }
}

fn tls(mode: &Tls, secrets: &Path) -> Result<ClientConfig, Box<dyn std::error::Error>> {
    let provider = logmill_broker::security::Tls::provider();
    let any = AnyServer(provider.signature_verification_algorithms);
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let Tls::VerifyFull { roots } = mode else {
        return Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(any)).with_no_client_auth());
    };
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(match roots {
        Some(name) => CertificateDer::pem_file_iter(secrets.join(name))
            .and_then(Iterator::collect)
            .map_err(|error| format!("{} cannot be read: {error}", secrets.join(name).display()))?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    Ok(builder.with_root_certificates(store).with_no_client_auth())
}

/// What Postgres's modes `prefer` and `require` mean: the connection is encrypted, whoever is at its other end.
#[derive(Debug)]
struct AnyServer(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
