//! How a command proves who it is, and whom it trusts. The same flags serve the Kafka port and the HTTP port.

use std::io::{BufRead, IsTerminal, stdin};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use logmill_broker::security::Tls;
use logmill_broker::security::scram::Hash;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

#[derive(clap::Args)]
#[command(next_help_heading = "Security options")]
#[group(id = "security")]
pub(crate) struct Flags {
    /// Log in as this user
    #[arg(long, global = true, env = "LOGMILL_USER", value_name = "NAME")]
    user: Option<String>,
    /// That user's password; other processes can see a flag, so prefer the variable [default: ask]
    #[arg(long, global = true, env = "LOGMILL_PASSWORD", hide_env_values = true, allow_hyphen_values = true)]
    password: Option<String>,
    /// How to log in on the Kafka port
    #[arg(long, global = true, env = "LOGMILL_SASL_MECHANISM", value_name = "MECHANISM")]
    #[arg(ignore_case = true, default_value = "scram-sha-256")]
    sasl_mechanism: Mechanism,
    /// Use TLS, and trust the system's authorities; the flags below imply it
    #[arg(long, global = true, env = "LOGMILL_TLS", value_parser = clap::builder::BoolishValueParser::new())]
    tls: bool,
    /// Trust the authorities in this PEM file instead
    #[arg(long, global = true, env = "LOGMILL_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// Show this certificate, in PEM
    #[arg(long, global = true, env = "LOGMILL_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// That certificate's key, in PEM [default: in the same file]
    #[arg(long, global = true, env = "LOGMILL_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Mechanism {
    Plain,
    #[value(name = "scram-sha-256")]
    ScramSha256,
    #[value(name = "scram-sha-512")]
    ScramSha512,
}

impl Mechanism {
    pub(crate) fn hash(self) -> Option<Hash> {
        match self {
            Self::Plain => None,
            Self::ScramSha256 => Some(Hash::Sha256),
            Self::ScramSha512 => Some(Hash::Sha512),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Login {
    pub user: String,
    pub password: String,
    pub mechanism: Mechanism,
}

#[derive(Clone, Default)]
pub(crate) struct Credentials {
    pub login: Option<Login>,
    /// `None` without TLS.
    pub tls: Option<Arc<ClientConfig>>,
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all = Result::<Vec<_>, _>::from_iter(CertificateDer::pem_slice_iter(&read(path)?));
    all.ok()
        .filter(|all| !all.is_empty())
        .with_context(|| format!("{} has no certificate in PEM", path.display()))
}

impl Flags {
    pub(crate) fn has_tls(&self) -> bool {
        self.tls || self.tls_ca.is_some() || self.tls_cert.is_some()
    }

    pub(crate) fn login(&self) -> Result<Option<Login>> {
        ensure!(self.user.is_some() || self.password.is_none(), "a password needs --user");
        let Some(user) = self.user.clone() else { return Ok(None) };
        let ask = || rpassword::prompt_password(format!("Password of {}: ", crate::output::escape(&user)));
        let password = self.password.clone().map_or_else(ask, Ok);
        let password = password.map_err(|_| anyhow!("--user needs a password; set LOGMILL_PASSWORD"))?;
        Ok(Some(Login { user, password, mechanism: self.sasl_mechanism }))
    }

    fn authorities(&self) -> Result<Vec<CertificateDer<'static>>> {
        self.tls_ca
            .as_deref()
            .map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), certificates)
    }

    /// With its key, in PEM.
    fn own_certificate(&self) -> Result<Option<(Vec<CertificateDer<'static>>, Vec<u8>)>> {
        let Some(path) = &self.tls_cert else { return Ok(None) };
        Ok(Some((certificates(path)?, read(self.tls_key.as_ref().unwrap_or(path))?)))
    }

    pub(crate) fn for_kafka(&self) -> Result<Option<Arc<ClientConfig>>> {
        ensure!(self.tls_cert.is_some() || self.tls_key.is_none(), "--tls-key needs --tls-cert");
        if !self.has_tls() {
            return Ok(None);
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.authorities()?);
        let config =
            ClientConfig::builder_with_provider(Tls::provider()).with_safe_default_protocol_versions()?;
        let config = config.with_root_certificates(roots);
        Ok(Some(Arc::new(match self.own_certificate()? {
            None => config.with_no_client_auth(),
            Some((chain, key)) => {
                let key = PrivateKeyDer::from_pem_slice(&key)
                    .ok()
                    .context("no key in PEM is found; give --tls-key")?;
                config.with_client_auth_cert(chain, key).context("--tls-cert and --tls-key do not fit")?
            }
        })))
    }

    pub(crate) fn for_http(&self) -> Result<TlsConfig> {
        // It names what is wrong with the files, where the HTTP client would not.
        self.for_kafka()?;
        let own = |all: &[CertificateDer]| {
            Vec::from_iter(all.iter().map(|each| Certificate::from_der(each).to_owned()))
        };
        let shown = self.own_certificate()?.map(|(chain, key)| {
            PrivateKey::from_pem(&key).map(|key| ClientCert::new_with_certs(&own(&chain), key))
        });
        let config = TlsConfig::builder().unversioned_rustls_crypto_provider(Tls::provider());
        let roots = RootCerts::new_with_certs(&own(&self.authorities()?));
        Ok(config.root_certs(roots).client_cert(shown.transpose()?).build())
    }
}

/// Asked for twice on a terminal, or else the first line of standard input.
pub(crate) fn new_password() -> Result<String> {
    let password = if stdin().is_terminal() {
        let password = rpassword::prompt_password("New password: ")?;
        ensure!(password == rpassword::prompt_password("Once more: ")?, "the two passwords differ");
        password
    } else {
        stdin().lock().lines().next().transpose().context("cannot read the password")?.unwrap_or_default()
    };
    ensure!(!password.is_empty(), "the password is empty; type it, or give it on standard input");
    Ok(password)
}
