//! Functions of IPv4 addresses and of URLs. Text that cannot be read gives NULL.

use std::fmt::Write;
use std::net::Ipv4Addr;

use super::Function;
use super::encoding::hex_byte;
use crate::scalar::Param::{Integer, Text};
use crate::scalar::{Outcome, Row};
use crate::types::Type;

pub(super) const FUNCTIONS: &[Function] = &[
    ("INET_ATON", |call| call.takes(&[Text])?.total().integer(Type::BigInt, |row| Ok(address(row.text(0))))),
    ("INET_NTOA", |call| {
        call.takes(&[Integer])?.text(|row, out| {
            Ok(u32::try_from(row.integer(0))
                .ok()
                .and_then(|bits| write!(out, "{}", Ipv4Addr::from(bits)).ok()))
        })
    }),
    ("URL_ENCODE", |call| call.takes(&[Text])?.text(url_encode)),
    ("URL_DECODE", |call| call.takes(&[Text])?.text(|row, out| Ok(url_decode(row.bytes(0), out)))),
    ("PARSE_URL", |call| {
        call.takes_some(2, &[Text, Text, Text])?
            .text(|row, out| Ok(url_part(row).map(|part| out.push_str(part))))
    }),
];

/// An IPv4 address. With fewer than four parts, the last is still the lowest byte.
fn address(text: &str) -> Option<i64> {
    let part = |part: &str| part.parse::<u8>().ok().filter(|_| !part.starts_with('+'));
    let (mut parts, mut bytes) = (text.split('.').map(part).collect::<Option<Vec<_>>>()?, [0; 4]);
    bytes[3] = parts.pop()?;
    bytes[..3].get_mut(..parts.len())?.copy_from_slice(&parts);
    Some(u32::from_be_bytes(bytes).into())
}

fn url_encode(row: Row, out: &mut String) -> Outcome<()> {
    for byte in row.bytes(0) {
        match byte {
            b' ' => out.push('+'),
            b'.' | b'-' | b'*' | b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => {
                out.push(char::from(*byte))
            }
            _ => drop(write!(out, "%{byte:02X}")),
        }
    }
    Ok(Some(()))
}

fn url_decode(mut text: &[u8], out: &mut String) -> Option<()> {
    let mut bytes = Vec::with_capacity(text.len());
    while let Some(byte) = text.split_off_first() {
        bytes.push(match byte {
            b'+' => b' ',
            b'%' => hex_byte(text.split_off(..2)?)?,
            _ => *byte,
        });
    }
    out.push_str(&String::from_utf8_lossy(&bytes));
    Some(())
}

fn url_part(row: Row<'_>) -> Option<&str> {
    fn cut(text: &str, at: char) -> (&str, Option<&str>) {
        text.split_once(at).map_or((text, None), |(before, after)| (before, Some(after)))
    }
    let (protocol, rest) = row.text(0).trim().split_once("://")?;
    if protocol.is_empty() || !protocol.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c)) {
        return None;
    }
    let (rest, fragment) = cut(rest, '#');
    let (authority, file) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let (path, query) = cut(file, '?');
    let (user, address) =
        authority.rsplit_once('@').map_or((None, authority), |(user, rest)| (Some(user), rest));
    match row.text(1) {
        "QUERY" if row.count() == 3 => {
            query?.split('&').find_map(|pair| pair.strip_prefix(row.text(2))?.strip_prefix('='))
        }
        _ if row.count() == 3 => None,
        "PROTOCOL" => Some(protocol),
        "AUTHORITY" => Some(authority),
        "USERINFO" => user,
        "HOST" => Some(address.find(']').map_or(cut(address, ':').0, |end| &address[..=end])),
        "FILE" => Some(file),
        "PATH" => Some(path),
        "QUERY" => query,
        "REF" => fragment,
        _ => None,
    }
}
