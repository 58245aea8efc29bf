//! The node's certificate, which serves Kafka clients, HTTP and other nodes.
//!
//! Its files are read every second. New ones serve the connections that follow, and faulty ones change nothing.

use std::path::{Path, PathBuf};
use std::sync::{Arc, RwLock, Weak};
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use super::certificate::{self, Rules};
use crate::settings::Settings;

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);
const HANDSHAKE_TIME_MAX: Duration = Duration::from_secs(10);

/// Whether a listener asks its clients for a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientAuth {
    None,
    Requested,
    Required,
}

impl ClientAuth {
    pub(crate) const NAMES: &[&str] = &["none", "requested", "required"];
    pub(crate) const ALL: [Self; 3] = [Self::None, Self::Requested, Self::Required];
}

pub struct Tls {
    sources: Sources,
    loaded: RwLock<Arc<Loaded>>,
}

struct Sources {
    certificate: PathBuf,
    key: PathBuf,
    authorities: Option<PathBuf>,
    rules: Rules,
    /// `None` unless nodes speak TLS to each other. With no names, they have this node's.
    peers: Option<Vec<String>>,
}

/// The certificate, the key and the authorities.
type Contents = [Vec<u8>; 3];

struct Loaded {
    /// By [`ClientAuth`]. Without authorities there is only the first.
    acceptors: Vec<TlsAcceptor>,
    connector: TlsConnector,
    peers: Vec<String>,
    expiry_s: u64,
}

impl Tls {
    /// `None` if nothing speaks TLS. An error says which setting is at fault.
    pub(crate) fn start(settings: &Settings, has_listener: bool) -> Result<Option<Arc<Self>>, String> {
        let Some(sources) = Sources::of(settings, has_listener)? else { return Ok(None) };
        let contents = sources.read()?;
        let tls = Arc::new(Self { loaded: RwLock::new(sources.load(&contents)?.into()), sources });
        let watched = Arc::downgrade(&tls);
        let watcher = std::thread::Builder::new().name("certificates".to_owned());
        watcher.spawn(move || watch(&watched, contents)).map_err(|cause| cause.to_string())?;
        Ok(Some(tls))
    }

    /// The algorithms that TLS uses.
    #[expect(
        deprecated,
        reason = "the provider with post-quantum key exchange is a far larger C library to build"
    )]
    pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
        rustls::crypto::ring::default_provider().into()
    }

    fn loaded(&self) -> Arc<Loaded> {
        self.loaded.read().expect("no thread panics while it holds the certificate").clone()
    }

    /// In seconds since 1970.
    pub(crate) fn expiry_s(&self) -> u64 {
        self.loaded().expiry_s
    }

    /// Also gives the user that the client's certificate names, if it has shown one.
    pub async fn accept<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
        auth: ClientAuth,
    ) -> Result<(TlsStream<S>, Option<String>), String> {
        let stream = in_time(self.loaded().acceptors[auth as usize].accept(stream)).await?.into();
        let user = self.user(&stream)?;
        Ok((stream, user))
    }

    /// With the address that was dialled, or with none for a connection that was accepted.
    pub(crate) async fn meet_peer<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
        dialled: Option<&str>,
    ) -> Result<TlsStream<S>, String> {
        let stream = match dialled.and_then(|address| address.rsplit_once(':')) {
            Some((host, _)) => {
                let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned());
                in_time(self.loaded().connector.connect(name.map_err(|error| error.to_string())?, stream))
                    .await?
                    .into()
            }
            None => self.accept(stream, ClientAuth::Required).await?.0,
        };
        // The authority may also sign clients' certificates, and a node can do anything.
        match self.user(&stream)?.unwrap_or_default() {
            user if self.loaded().peers.contains(&user) => Ok(stream),
            user => Err(format!("its certificate names {user:?}, who is no node; see peer.principals")),
        }
    }

    fn user<S>(&self, stream: &TlsStream<S>) -> Result<Option<String>, String> {
        let own = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        own.map(|certificate| self.sources.rules.user(certificate)).transpose()
    }
}

async fn in_time<T>(handshake: impl Future<Output = std::io::Result<T>>) -> Result<T, String> {
    let outcome = tokio::time::timeout(HANDSHAKE_TIME_MAX, handshake).await;
    let outcome = outcome.map_err(|_| format!("the TLS handshake took over {HANDSHAKE_TIME_MAX:?}"))?;
    outcome.map_err(|cause| format!("the TLS handshake failed: {cause}"))
}

fn watch(tls: &Weak<Tls>, contents: Contents) {
    let mut seen = Ok(contents);
    loop {
        std::thread::sleep(RELOAD_INTERVAL);
        let Some(tls) = tls.upgrade() else { return };
        let read = tls.sources.read();
        if read == seen {
            continue;
        }
        seen = read;
        match seen.as_ref().map_err(String::clone).and_then(|contents| tls.sources.load(contents)) {
            Ok(loaded) => {
                *tls.loaded.write().expect("no thread panics while it holds the certificate") = loaded.into();
                tracing::info!("the certificates are reloaded");
            }
            Err(cause) => tracing::error!("the old certificates stay in use: {cause}"),
        }
    }
}

impl Sources {
    /// Also checks that the settings of TLS fit together. `None` if nothing speaks it.
    fn of(settings: &Settings, has_listener: bool) -> Result<Option<Self>, String> {
        let asks = |auth| auth != ClientAuth::None;
        if asks(settings.http_ssl_client_auth) && !settings.http_tls {
            return Err("http.ssl.client.auth needs http.tls=true".to_owned());
        }
        let is_used = has_listener || settings.http_tls || settings.peer_tls;
        let (certificate, key) = match (&settings.ssl_certificate_location, &settings.ssl_key_location) {
            (Some(certificate), Some(key)) if is_used => (certificate.clone(), key.clone()),
            (None, None) if !is_used => return Ok(None),
            _ if is_used => return Err("TLS needs ssl.certificate.location and ssl.key.location".to_owned()),
            _ => {
                let fault = "a certificate is given, and nothing uses it; add an SSL or SASL_SSL listener to \
                             `listeners`, or set http.tls or peer.tls";
                return Err(fault.to_owned());
            }
        };
        let verifies =
            settings.peer_tls || asks(settings.ssl_client_auth) || asks(settings.http_ssl_client_auth);
        if verifies && settings.ssl_ca_location.is_none() {
            return Err(
                "ssl.ca.location must name the authorities that sign clients' and nodes' certificates"
                    .to_owned(),
            );
        }
        Ok(Some(Self {
            certificate,
            key,
            authorities: settings.ssl_ca_location.clone(),
            rules: Rules::parse(&settings.ssl_principal_mapping_rules)
                .map_err(|cause| format!("ssl.principal.mapping.rules: {cause}"))?,
            peers: settings.peer_tls.then(|| settings.peer_principals.0.clone()),
        }))
    }

    fn read(&self) -> Result<Contents, String> {
        let read = |path: &PathBuf| {
            std::fs::read(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))
        };
        Ok([
            read(&self.certificate)?,
            read(&self.key)?,
            self.authorities.as_ref().map_or(Ok(Vec::new()), read)?,
        ])
    }

    fn load(&self, [chain, key, authorities]: &Contents) -> Result<Loaded, String> {
        let (chain, mut roots) = (certificates(&self.certificate, chain)?, RootCertStore::empty());
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| {
            format!("{} has no private key in PEM, or the key is encrypted", self.key.display())
        })?;
        let provider = Tls::provider();
        let mut verifiers = vec![WebPkiClientVerifier::no_client_auth()];
        if let Some(path) = &self.authorities {
            let fault = |cause: &dyn std::fmt::Display| format!("{}: {cause}", path.display());
            certificates(path, authorities)?
                .into_iter()
                .try_for_each(|each| roots.add(each))
                .map_err(|e| fault(&e))?;
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots.clone().into(), provider.clone());
            for builder in [verifier.clone().allow_unauthenticated(), verifier] {
                verifiers.push(builder.build().map_err(|cause| fault(&cause))?);
            }
        }
        let unfit =
            |cause| format!("{} and {} do not fit: {cause}", self.certificate.display(), self.key.display());
        let acceptor = |verifier| {
            let versions =
                ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
            let config = versions.map_err(unfit)?.with_client_cert_verifier(verifier);
            Ok(Arc::new(config.with_single_cert(chain.clone(), key.clone_key()).map_err(unfit)?).into())
        };
        let versions =
            ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
        let client = versions.map_err(unfit)?.with_root_certificates(roots);
        Ok(Loaded {
            acceptors: verifiers.into_iter().map(acceptor).collect::<Result<_, String>>()?,
            connector: Arc::new(client.with_client_auth_cert(chain.clone(), key.clone_key()).map_err(unfit)?)
                .into(),
            peers: match &self.peers {
                Some(names) if names.is_empty() => vec![self.rules.user(&chain[0])?],
                names => names.clone().unwrap_or_default(),
            },
            expiry_s: certificate::expiry_s(&chain[0])?,
        })
    }
}

/// At least one.
fn certificates(path: &Path, contents: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let all = Result::<Vec<_>, _>::from_iter(CertificateDer::pem_slice_iter(contents));
    all.ok()
        .filter(|all| !all.is_empty())
        .ok_or_else(|| format!("{} has no certificate in PEM", path.display()))
}
