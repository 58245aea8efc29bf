//! Character sets, Base64, hexadecimal and digests.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};

use super::Function;
use crate::error::excerpt;
use crate::scalar::Param::{Any, Binary, Integer, Text};
use crate::scalar::{Bound, Call, Outcome, Row, put};
use crate::types::Type;

pub(super) const FUNCTIONS: &[Function] = &[
    ("ENCODE", |call| {
        let call = call.takes(&[Text, Text])?;
        let charset = call.prepare(1, Charset::parse)?;
        call.bytes(move |row| charset.with(row, |charset| Ok(Some(charset.encode(row.text(0))))))
    }),
    ("DECODE", |call| {
        let call = call.takes(&[Binary, Text])?;
        let charset = call.prepare(1, Charset::parse)?;
        call.text(move |row, out| charset.with(row, |charset| charset.decode(row.bytes(0), out)))
    }),
    ("TO_BASE64", |call| {
        call.takes(&[Binary])?.text(|row, out| {
            STANDARD.encode_string(row.bytes(0), out);
            Ok(Some(()))
        })
    }),
    ("FROM_BASE64", |call| {
        call.takes(&[Text])?.text(|row, out| {
            let decoded = STANDARD_NO_PAD.decode(row.text(0).trim_end_matches('='));
            let bytes = decoded.map_err(|_| format!("'{}' is not Base64", excerpt(row.text(0))))?;
            put(out, &String::from_utf8_lossy(&bytes))
        })
    }),
    ("HEX", |call| {
        if call.arguments.first().is_some_and(|value| value.ty.is_integer()) {
            return call.takes(&[Integer])?.text(|row, out| Ok(write!(out, "{:X}", row.integer(0)).ok()));
        }
        call.takes(&[Binary])?
            .text(|row, out| Ok(row.bytes(0).iter().try_for_each(|byte| write!(out, "{byte:02X}")).ok()))
    }),
    ("UNHEX", |call| call.takes(&[Text])?.bytes(|row| Ok(unhex(row.bytes(0))))),
    ("MD5", |call| digest(call, |bytes| md5::compute(bytes).0)),
    ("SHA1", |call| digest(call, |bytes| sha1_smol::Sha1::from(bytes).digest().bytes())),
    ("SHA256", |call| sha2(call, 256)),
    ("SHA384", |call| sha2(call, 384)),
    ("SHA512", |call| sha2(call, 512)),
    ("SHA2", |call| {
        let mut call = call.takes(&[Binary, Integer])?;
        let bits = call.arguments.remove(1).as_integer().unwrap_or(0);
        call.name = format!("SHA{bits}");
        sha2(call, bits)
    }),
    ("HASH_CODE", hash_code),
];

#[derive(Clone, Copy)]
enum Charset {
    Utf8,
    /// One byte a character, up to this one.
    Narrow(u8),
    Utf16 {
        is_big_endian: bool,
        has_mark: bool,
    },
}

impl Charset {
    fn parse(name: &str) -> Result<Self, String> {
        Ok(match name.to_ascii_uppercase().replace(['-', '_'], "").as_str() {
            "UTF8" => Self::Utf8,
            "USASCII" | "ASCII" => Self::Narrow(0x7f),
            "ISO88591" | "LATIN1" => Self::Narrow(0xff),
            "UTF16" => Self::Utf16 { is_big_endian: true, has_mark: true },
            "UTF16BE" => Self::Utf16 { is_big_endian: true, has_mark: false },
            "UTF16LE" => Self::Utf16 { is_big_endian: false, has_mark: false },
            _ => {
                return Err(format!(
                    "'{}' is not one of UTF-8, UTF-16, UTF-16BE, UTF-16LE, US-ASCII and ISO-8859-1",
                    excerpt(name)
                ));
            }
        })
    }

    fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Utf8 => text.into(),
            Self::Narrow(last) => {
                text.chars().map(|c| u8::try_from(c).ok().filter(|c| *c <= last).unwrap_or(b'?')).collect()
            }
            Self::Utf16 { is_big_endian, has_mark } => {
                let units =
                    (has_mark && !text.is_empty()).then_some(0xfeff).into_iter().chain(text.encode_utf16());
                units.flat_map(if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes }).collect()
            }
        }
    }

    fn decode(self, bytes: &[u8], out: &mut String) -> Outcome<()> {
        const UNKNOWN: char = char::REPLACEMENT_CHARACTER;
        match self {
            Self::Utf8 => out.push_str(&String::from_utf8_lossy(bytes)),
            Self::Narrow(last) => {
                out.extend(bytes.iter().map(|byte| if *byte <= last { char::from(*byte) } else { UNKNOWN }))
            }
            Self::Utf16 { is_big_endian, has_mark } => {
                let (is_big_endian, bytes) = match bytes {
                    [0xfe, 0xff, rest @ ..] if has_mark => (true, rest),
                    [0xff, 0xfe, rest @ ..] if has_mark => (false, rest),
                    _ => (is_big_endian, bytes),
                };
                let (pairs, odd) = bytes.as_chunks();
                let units = pairs.iter().copied().map(if is_big_endian {
                    u16::from_be_bytes
                } else {
                    u16::from_le_bytes
                });
                out.extend(
                    char::decode_utf16(units)
                        .map(|c| c.unwrap_or(UNKNOWN))
                        .chain(odd.iter().map(|_| UNKNOWN)),
                );
            }
        }
        Ok(Some(()))
    }
}

fn digest<const N: usize>(call: Call, hash: fn(&[u8]) -> [u8; N]) -> Bound {
    call.takes(&[Binary])?.text(move |row, out| {
        let digit = |value: u8| char::from(b"0123456789abcdef"[usize::from(value)]);
        out.extend(hash(row.bytes(0)).into_iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
        Ok(Some(()))
    })
}

fn sha2(call: Call, bits: i64) -> Bound {
    match bits {
        256 => digest(call, hmac_sha256::Hash::hash),
        384 => digest(call, |bytes| hmac_sha512::sha384::Hash::hash(bytes)),
        512 => digest(call, |bytes| hmac_sha512::Hash::hash(bytes)),
        _ => Err("the length of SHA2 must be 256, 384 or 512".to_owned()),
    }
}

/// Java's `hashCode`; for a string, without its sign.
fn hash_code(call: Call) -> Bound {
    fn fold(bits: u64) -> i32 {
        (bits ^ bits >> 32) as i32
    }
    let call = call.takes(&[Any])?.total();
    let hash: fn(Row) -> i32 = match call.ty(0) {
        Type::String => |row| {
            let add = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
            row.text(0).encode_utf16().fold(0, add).wrapping_abs()
        },
        Type::Boolean => |row| if row.boolean(0) { 1231 } else { 1237 },
        Type::BigInt => |row| fold(row.integer(0) as u64),
        Type::Double => |row| fold(row.double(0).to_bits()),
        ty if ty.is_integer() => |row| row.integer(0) as i32,
        other => return Err(format!("HASH_CODE of {other} is not supported")),
    };
    call.integer(Type::Int, move |row| Ok(Some(hash(row).into())))
}

pub(super) fn hex_byte(digits: &[u8]) -> Option<u8> {
    digits.iter().try_fold(0, |byte, digit| Some(byte << 4 | char::from(*digit).to_digit(16)? as u8))
}

/// As in Flink, the first of an odd number of digits becomes a zero byte.
pub(crate) fn unhex(digits: &[u8]) -> Option<Vec<u8>> {
    digits
        .rchunks(2)
        .rev()
        .map(|pair| hex_byte(pair).map(|byte| if pair.len() == 2 { byte } else { 0 }))
        .collect()
}
