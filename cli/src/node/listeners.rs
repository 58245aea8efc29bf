//! The node's ports, from its flags and from Kafka's settings for listeners, and what is unsafe about them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use anyhow::{Context, Result, anyhow, bail, ensure};
use logmill_broker::{Config, Listener, ListenerSettings, Protocol, Settings};

use crate::address::Address;
use crate::target::KAFKA_DEFAULT;

/// `listen` and `advertise` are the flags.
pub(super) fn of(
    settings: &Settings,
    listen: Option<&Address>,
    advertise: Option<&Address>,
) -> Result<Vec<Listener>> {
    let ListenerSettings { listeners, advertised: given, protocols } = settings.listeners();
    if listeners.is_empty() {
        ensure!(
            given.is_empty() && protocols.is_empty(),
            "set `listeners` too, or use --listen and --advertise"
        );
        let address =
            listen.cloned().map_or_else(|| KAFKA_DEFAULT.parse(), Ok).map_err(anyhow::Error::msg)?;
        let listen = resolve(&address, "--listen")?;
        let advertise = advertised((advertise, "--advertise"), &address.host, &listen)?;
        return Ok(vec![Listener::usual(listen, advertise)]);
    }
    ensure!(
        listen.or(advertise).is_none(),
        "the setting `listeners` takes the place of --listen and --advertise; give one or the other"
    );
    let (mut given, mut protocols) =
        (BTreeMap::from_iter(named(given, "advertised.listeners")?), protocol_map(protocols)?);
    let listeners = named(listeners, "listeners")?.into_iter().map(|(name, address)| {
        let protocol = protocols.remove(&name).with_context(|| {
            format!("the listener {name} needs a protocol; add {name}:SASL_SSL or another to listener.security.protocol.map")
        })?;
        let listen = resolve(&address, "listeners")?;
        let advertise = advertised((given.remove(&name).as_ref(), "advertised.listeners"), &address.host, &listen)?;
        Ok(Listener { name, protocol, listen, advertise })
    });
    let listeners = listeners.collect::<Result<_>>()?;
    given.keys().next().map_or(Ok(listeners), |name| {
        bail!("advertised.listeners has {name}, which is not among `listeners`")
    })
}

/// As in Kafka, a name has no letter case, and no host means every address.
fn named(items: &[String], setting: &str) -> Result<Vec<(String, Address)>> {
    let mut seen = BTreeSet::new();
    let one = |item: &String| {
        let form =
            || format!("{setting} has {item:?}; write NAME://HOST:PORT, such as SASL_SSL://0.0.0.0:9093");
        let (name, address) =
            item.split_once("://").filter(|(name, _)| !name.is_empty()).with_context(form)?;
        let address = if address.starts_with(':') { format!("0.0.0.0{address}") } else { address.to_owned() };
        ensure!(
            seen.insert(name.to_uppercase()),
            "{setting} has two named {name}; see listener.security.protocol.map"
        );
        Ok((name.to_uppercase(), address.parse().ok().with_context(form)?))
    };
    items.iter().map(one).collect()
}

fn protocol_map(items: &[String]) -> Result<BTreeMap<String, Protocol>> {
    let own = BTreeMap::from(Protocol::ALL.map(|(name, protocol)| (name.to_owned(), protocol)));
    let mut all = own.clone();
    for item in items {
        let pair =
            item.split_once(':').map(|(name, protocol)| [name, protocol].map(|it| it.trim().to_uppercase()));
        let (name, protocol) = pair.and_then(|[name, protocol]| Some((name, *own.get(&protocol)?))).with_context(|| {
            format!("listener.security.protocol.map has {item:?}; write NAME:PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
        })?;
        all.insert(name, protocol);
    }
    Ok(all)
}

pub(super) fn resolve(address: &Address, flag: &str) -> Result<Vec<SocketAddr>> {
    let found = (address.host.as_str(), address.port).to_socket_addrs();
    let unique: BTreeSet<_> = found.map_err(|cause| listen_error(address, flag, &cause))?.collect();
    Ok(unique.into_iter().collect())
}

pub(super) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Never a wildcard or port 0, to which no client could connect. No port means the one listened on.
pub(super) fn advertised(
    (given, flag): (Option<&Address>, &str),
    host: &str,
    listen: &[SocketAddr],
) -> Result<(String, Option<u16>)> {
    Ok(match given {
        Some(given) if given.host.parse().is_ok_and(is_wildcard) => {
            bail!("{flag} {given} is a wildcard; give an address that others can reach")
        }
        Some(given) => (given.host.clone(), Some(given.port).filter(|port| *port != 0)),
        None if listen.iter().any(|address| is_wildcard(address.ip())) => (host_name(), None),
        None => (host.to_owned(), None),
    })
}

fn is_wildcard(ip: IpAddr) -> bool {
    ip.to_canonical().is_unspecified()
}

pub(super) fn listen_error(address: &dyn Display, flag: &str, cause: &io::Error) -> anyhow::Error {
    match cause.kind() {
        io::ErrorKind::AddrInUse => {
            anyhow!("{address} is in use; choose another port with {flag} (port 0 takes a free one)")
        }
        _ => anyhow!("cannot listen on {address} ({cause}); give {flag} another address of this machine"),
    }
}

/// A sentence for each port beyond loopback that lets anybody in, or takes passwords without TLS.
pub(super) fn warnings(
    Config { listeners, settings, peering, .. }: &Config,
    http: SocketAddr,
) -> Vec<String> {
    let mut all = Vec::new();
    let mut judge = |port: &str, addresses: &[SocketAddr], (has_users, has_tls), remedies: [&str; 2]| {
        let Some(address) = addresses.iter().find(|each| !each.ip().to_canonical().is_loopback()) else {
            return;
        };
        let power = if settings.enforces_acls() && port != "peer" {
            "do what User:ANONYMOUS may"
        } else {
            "read, change and delete everything"
        };
        all.extend(match (has_users, has_tls) {
            (false, _) => Some(format!(
                "NO AUTHENTICATION: anybody who reaches the {port} port on {address} can {power}; {}",
                remedies[0]
            )),
            (true, false) => Some(format!(
                "NO ENCRYPTION: logins and records cross the {port} port on {address} in the open; {}",
                remedies[1]
            )),
            (true, true) => None,
        });
    };
    for Listener { protocol, listen, .. } in listeners {
        judge(
            "Kafka",
            listen,
            (settings.requires_user(*protocol), protocol.has_tls),
            ["use SASL_SSL in `listeners`"; 2],
        );
    }
    let own = settings.http(listeners);
    judge(
        "HTTP",
        &[http],
        (own.requires_user, own.tls.is_some()),
        ["set http.authentication.required", "set http.tls"],
    );
    let peers = peering.as_ref().map_or(&[][..], |peering| &peering.listen);
    judge("peer", peers, (settings.has_peer_tls(), true), ["set peer.tls"; 2]);
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    fn advertise(given: Option<&str>, listen: &str) -> Result<(String, Option<u16>)> {
        let (given, listen) = (given.map(|text| text.parse().unwrap()), listen.parse().unwrap());
        Ok(of(&Settings::default(), Some(&listen), given.as_ref())?.remove(0).advertise)
    }

    #[test]
    fn neither_a_wildcard_nor_port_0_is_advertised() {
        assert_eq!(advertise(None, "0.0.0.0:0").unwrap(), (host_name(), None));
        assert_eq!(advertise(None, "[::]:5").unwrap(), (host_name(), None));
        assert_eq!(advertise(None, "localhost:0").unwrap(), ("localhost".to_owned(), None));
        assert_eq!(advertise(Some("outside:0"), "0.0.0.0:0").unwrap(), ("outside".to_owned(), None));
        assert!(advertise(Some("[::]:5"), "0.0.0.0:5").is_err());
    }

    fn config(given: &[(&str, &str)]) -> Result<Config> {
        let mut settings = Settings::default();
        given.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        Ok(Config {
            data_dir: "".into(),
            listeners: of(&settings, None, None)?,
            node_id: 1,
            settings,
            peering: None,
        })
    }

    #[test]
    fn listeners_are_read_as_kafka_reads_them() {
        let given = [
            ("listeners", "inside://127.0.0.1:1, sasl_ssl://:2"),
            ("advertised.listeners", "SASL_SSL://outside:3"),
            ("listener.security.protocol.map", "CONTROLLER:PLAINTEXT,Inside:ssl"),
        ];
        let found =
            config(&given).unwrap().listeners.into_iter().map(|it| (it.advertised(), it.name, it.protocol));
        let expected =
            [("127.0.0.1", 1, "INSIDE", Protocol::ALL[1].1), ("outside", 3, "SASL_SSL", Protocol::ALL[3].1)];
        assert!(found.eq(expected.map(|(host, port, name, protocol)| (
            (host.to_owned(), port),
            name.to_owned(),
            protocol
        ))));
        for (listeners, cause) in
            [("OTHER://:1", "needs a protocol"), ("SSL://:1,ssl://:2", "two named"), (":1", "NAME://")]
        {
            assert!(
                config(&[("listeners", listeners)]).unwrap_err().to_string().contains(cause),
                "{listeners}"
            );
        }
    }

    #[test]
    fn each_open_port_beyond_loopback_is_warned_of() {
        let warned = |listeners, http: &str| {
            let all = warnings(&config(&[("listeners", listeners)]).unwrap(), http.parse().unwrap());
            Vec::from_iter(all.iter().map(|text| (text.starts_with("NO AUTH"), text.contains("HTTP"))))
        };
        assert_eq!(warned("PLAINTEXT://127.0.0.1:1", "127.0.0.1:2"), []);
        assert_eq!(warned("SSL://:1", "0.0.0.0:2"), [(true, false), (true, true)]);
        assert_eq!(warned("SASL_PLAINTEXT://:1", "[::1]:2"), [(false, false)]);
        assert_eq!(warned("SASL_SSL://:1", "0.0.0.0:2"), [(false, true)]);
    }
}
