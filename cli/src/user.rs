//! `logmill user`: those who log in with a password, and the quotas of users and clients.

use anyhow::{Context, Result, ensure};
use logmill_broker::security::scram::{self, Hash, ITERATIONS};
use logmill_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use logmill_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use logmill_protocol::messages::{
    AlterClientQuotasRequest, AlterUserScramCredentialsRequest, DescribeClientQuotasRequest,
    DescribeUserScramCredentialsRequest,
};
use logmill_protocol::wire_text;

use crate::credentials::new_password;
use crate::kafka::{Client, check, only};
use crate::output::{self, Table, row};
use crate::target::Target;

/// As the name of a user or a client, each that has no quota of its own.
const EACH: &str = "*";
const RATES: [&str; 2] = ["producer_byte_rate", "consumer_byte_rate"];
const ENTITIES: [&str; 2] = ["user", "client-id"];

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a user; the password is asked for, or read from standard input
    Create { name: String },
    /// Give a user a new password, in the same way
    Update { name: String },
    /// List the users
    #[command(alias = "ls")]
    List,
    /// Delete users; their ACLs and open connections stay
    Delete {
        #[arg(required = true)]
        names: Vec<String>,
    },
    /// Limit what a user or a client writes and reads on each node, or with no rate list the limits
    Quota(Quota),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("whose").multiple(true))]
pub(crate) struct Quota {
    /// A user, or * for each that has no quota of their own
    #[arg(group = "whose")]
    name: Option<String>,
    /// A client.id, or * likewise
    #[arg(long, group = "whose", value_name = "ID")]
    client_id: Option<String>,
    /// Bytes a second, such as 500KiB or 10MB, or none
    #[arg(long, value_name = "RATE", requires = "whose", value_parser = rate)]
    write: Option<Limit>,
    /// Likewise
    #[arg(long, value_name = "RATE", requires = "whose", value_parser = rate)]
    read: Option<Limit>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Limit(Option<f64>);

fn rate(text: &str) -> Result<Limit, &'static str> {
    const UNITS: [(&str, f64); 7] = [
        ("", 1.0),
        ("k", 1e3),
        ("m", 1e6),
        ("g", 1e9),
        ("ki", 1024.0),
        ("mi", 1_048_576.0),
        ("gi", 1_073_741_824.0),
    ];
    let text = text.trim().to_lowercase();
    let plain = text.trim_end_matches("/s").trim_end_matches('b');
    let bytes = UNITS
        .iter()
        .find_map(|(unit, bytes)| Some(plain.strip_suffix(unit)?.trim().parse::<f64>().ok()? * bytes));
    match bytes.filter(|bytes| (1.0..1e18).contains(bytes)) {
        None if text != "none" => Err("write bytes a second, such as 500KiB or 10MB, or none"),
        bytes => Ok(Limit(bytes.map(f64::round))),
    }
}

pub(crate) fn run(command: Command, target: &Target) -> Result<()> {
    let (mut client, format) = (target.connect()?, target.format());
    let done = |name: &str, status| Table::new(&["user", "status"], [row![name, status]]).print(format);
    match command {
        Command::Create { name } => {
            let is_new = mechanisms(&mut client, &name)?.is_empty();
            ensure!(is_new, "the user {name:?} exists already; `logmill user update` changes the password");
            set_password(&mut client, &name).and_then(|()| done(&name, "created"))
        }
        Command::Update { name } => {
            ensure!(
                !mechanisms(&mut client, &name)?.is_empty(),
                "there is no user {name:?}; see `logmill user list`"
            );
            set_password(&mut client, &name).and_then(|()| done(&name, "updated"))
        }
        Command::List => {
            let named = |hashes: Vec<Hash>| Vec::from_iter(hashes.into_iter().map(Hash::mechanism));
            let rows = list(&mut client)?.into_iter().map(|(name, hashes)| row![name, named(hashes)]);
            Table::new(&["user", "mechanisms"], rows).print(format)
        }
        Command::Delete { names } => output::for_each_name(&names, &["user", "status"], format, |name| {
            delete(&mut client, name).map(|()| row![name, "deleted"])
        }),
        Command::Quota(flags) => quota(&mut client, &flags)?.print(format),
    }
}

fn list(client: &mut Client) -> Result<Vec<(String, Vec<Hash>)>> {
    let answer = client
        .ask_any(|broker| broker.call(&DescribeUserScramCredentialsRequest::default().with_users(None)))?;
    check(answer.error_code, answer.error_message.as_ref())?;
    let users = answer.results.iter().map(|each| {
        (
            each.user.to_string(),
            each.credential_infos.iter().filter_map(|it| Hash::from_code(it.mechanism)).collect(),
        )
    });
    Ok(users.collect())
}

fn mechanisms(client: &mut Client, name: &str) -> Result<Vec<Hash>> {
    Ok(list(client)?.into_iter().find(|(each, _)| each == name).map(|(_, hashes)| hashes).unwrap_or_default())
}

/// Kafka takes one change of a user in a request.
fn alter(client: &mut Client, request: &AlterUserScramCredentialsRequest) -> Result<()> {
    client.ask_controller(|broker| {
        let result = only(broker.call(request)?.results)?;
        Ok(check(result.error_code, result.error_message.as_ref())?)
    })
}

fn set_password(client: &mut Client, name: &str) -> Result<()> {
    let (password, iterations) = (new_password()?, *ITERATIONS.start());
    Hash::ALL.into_iter().try_for_each(|hash| {
        let salt = scram::new_salt();
        let new = ScramCredentialUpsertion::default()
            .with_name(wire_text(name))
            .with_mechanism(hash as i8)
            .with_iterations(iterations as i32)
            .with_salted_password(hash.salted(password.as_bytes(), &salt, iterations).into())
            .with_salt(salt.into());
        let request = AlterUserScramCredentialsRequest::default().with_upsertions(vec![new]);
        alter(client, &request).with_context(|| format!("cannot store the password of {name:?}"))
    })
}

fn delete(client: &mut Client, name: &str) -> Result<()> {
    let hashes = mechanisms(client, name)?;
    ensure!(!hashes.is_empty(), "there is no user {name:?}; see `logmill user list`");
    hashes.into_iter().try_for_each(|hash| {
        let old = ScramCredentialDeletion::default().with_name(wire_text(name)).with_mechanism(hash as i8);
        alter(client, &AlterUserScramCredentialsRequest::default().with_deletions(vec![old]))
    })
}

fn quota(client: &mut Client, Quota { name, client_id, write, read }: &Quota) -> Result<Table> {
    let whose = [name.as_deref(), client_id.as_deref()];
    let changes = Vec::from_iter(RATES.into_iter().zip([write, read]).filter_map(|(key, limit)| {
        let Limit(value) = (*limit)?;
        Some(
            OpData::default()
                .with_key(key.into())
                .with_value(value.unwrap_or(0.0))
                .with_remove(value.is_none()),
        )
    }));
    if !changes.is_empty() {
        let entity = ENTITIES.into_iter().zip(whose).filter_map(|(kind, name)| {
            let name = Some(name?).filter(|name| *name != EACH).map(wire_text);
            Some(EntityData::default().with_entity_type(kind.into()).with_entity_name(name))
        });
        let entry = EntryData::default().with_entity(entity.collect()).with_ops(changes);
        let request = AlterClientQuotasRequest::default().with_entries(vec![entry]);
        let result = only(client.ask_controller(|broker| broker.call(&request))?.entries)?;
        check(result.error_code, result.error_message.as_ref())?;
    }
    let answer = client.ask_any(|broker| broker.call(&DescribeClientQuotasRequest::default()))?;
    check(answer.error_code, answer.error_message.as_ref())?;
    let rows = answer.entries.iter().flatten().filter_map(|entry| {
        let named = ENTITIES.map(|kind| {
            let part = entry.entity.iter().find(|part| *part.entity_type == *kind);
            part.map(|part| part.entity_name.as_deref().unwrap_or(EACH))
        });
        let [write, read] =
            RATES.map(|key| entry.values.iter().find(|it| *it.key == *key).map(|it| it.value as u64));
        let is_wanted = whose.iter().zip(named).all(|(wanted, own)| wanted.is_none() || *wanted == own);
        is_wanted.then(|| row![named[0], named[1], write, read])
    });
    Ok(Table::new(&["user", "client_id", "write_bytes_per_second", "read_bytes_per_second"], rows))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_read_as_people_write_it() {
        for (text, bytes) in [("1000", 1e3), ("10MB", 1e7), ("1.5 kib/s", 1536.0), ("2M", 2e6), ("7 B", 7.0)]
        {
            assert_eq!(rate(text), Ok(Limit(Some(bytes))), "{text}");
        }
        assert_eq!(rate("None"), Ok(Limit(None)));
        assert!(["0", "-1", "fast", "inf", "1TBit", ""].iter().all(|text| rate(text).is_err()));
    }
}
