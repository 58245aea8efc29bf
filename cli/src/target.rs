//! The flags that every admin command takes.

use std::sync::OnceLock;

use anyhow::Result;

use crate::address::Address;
use crate::api::Api;
use crate::credentials::{self, Credentials, Login};
use crate::kafka::Client;
use crate::output::Format;

pub(crate) const KAFKA_DEFAULT: &str = "127.0.0.1:9092";
pub(crate) const HTTP_DEFAULT: &str = "127.0.0.1:9644";

#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub(crate) struct Target {
    /// Kafka addresses of the cluster, separated by commas
    #[arg(long, global = true, env = "LOGMILL_BROKERS", value_name = "HOST:PORT")]
    #[arg(value_delimiter = ',', default_value = KAFKA_DEFAULT)]
    brokers: Vec<Address>,
    /// A node's HTTP address; without http:// or https:// it follows --tls
    #[arg(long, global = true, env = "LOGMILL_ADMIN", value_name = "URL", default_value = HTTP_DEFAULT)]
    admin: String,
    /// How to print the result [default: table, but json for `topic consume`]
    #[arg(long, global = true, env = "LOGMILL_FORMAT", ignore_case = true)]
    pub format: Option<Format>,
    #[command(flatten)]
    security: credentials::Flags,
    /// So that a password is asked for once.
    #[arg(skip)]
    login: OnceLock<Option<Login>>,
}

impl Target {
    pub(crate) fn connect(&self) -> Result<Client> {
        Client::connect(&self.brokers, Credentials { login: self.login()?, tls: self.security.for_kafka()? })
    }

    pub(crate) fn api(&self) -> Result<Api> {
        Api::new(&self.admin, &self.security, self.login()?)
    }

    fn login(&self) -> Result<Option<Login>> {
        if let Some(known) = self.login.get() {
            return Ok(known.clone());
        }
        let login = self.security.login()?;
        Ok(self.login.get_or_init(|| login).clone())
    }

    pub(crate) fn format(&self) -> Format {
        self.format.unwrap_or_default()
    }
}

/// Reads a flag's `KEY=VALUE`. The value is kept exactly.
pub(crate) fn key_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.trim().is_empty()).ok_or("write KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}
