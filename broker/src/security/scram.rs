//! SCRAM (RFC 5802) as Kafka speaks it: without channel binding, and with passwords taken as they are.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use ring::{digest, hmac, pbkdf2};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::secret;

/// Kafka's bounds. The least is the usual.
pub const ITERATIONS: RangeInclusive<u32> = 4096..=16_384;
pub(super) const SALT_BYTES: usize = 24;
const MALFORMED: &str = "the SCRAM message is malformed";
pub(crate) const WRONG: &str = "the user's name or password is wrong";

/// Numbered as Kafka does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hash {
    Sha256 = 1,
    Sha512 = 2,
}

impl Hash {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    pub fn from_code(code: i8) -> Option<Self> {
        Self::ALL.into_iter().find(|hash| *hash as i8 == code)
    }

    pub fn mechanism(self) -> &'static str {
        match self {
            Self::Sha256 => "SCRAM-SHA-256",
            Self::Sha512 => "SCRAM-SHA-512",
        }
    }

    fn algorithms(self) -> (hmac::Algorithm, pbkdf2::Algorithm) {
        match self {
            Self::Sha256 => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
            Self::Sha512 => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
        }
    }

    pub(crate) fn bytes(self) -> usize {
        self.algorithms().0.digest_algorithm().output_len()
    }

    pub(super) fn sign(self, key: &[u8], message: &[u8]) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.algorithms().0, key), message).as_ref().to_vec()
    }

    fn digest(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.algorithms().0.digest_algorithm(), bytes).as_ref().to_vec()
    }

    /// Slow on purpose.
    pub fn salted(self, password: &[u8], salt: &[u8], iterations: u32) -> Vec<u8> {
        let (mut salted, iterations) =
            (vec![0; self.bytes()], NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN));
        pbkdf2::derive(self.algorithms().1, iterations, salt, password, &mut salted);
        salted
    }
}

pub fn new_salt() -> Vec<u8> {
    secret::<SALT_BYTES>().into()
}

fn new_nonce() -> String {
    BASE64.encode(secret::<18>())
}

/// What is kept of a password, as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Credential {
    pub iterations: u32,
    #[serde(with = "in_base64")]
    pub(super) salt: Vec<u8>,
    #[serde(with = "in_base64")]
    pub(super) stored_key: Vec<u8>,
    #[serde(with = "in_base64")]
    server_key: Vec<u8>,
}

mod in_base64 {
    use super::*;

    pub fn serialize<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64.encode(bytes))
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

impl Credential {
    pub fn new(hash: Hash, salted: &[u8], salt: Vec<u8>, iterations: u32) -> Self {
        let (stored_key, server_key) =
            (hash.digest(&hash.sign(salted, b"Client Key")), hash.sign(salted, b"Server Key"));
        Self { iterations, salt, stored_key, server_key }
    }

    pub fn of_password(hash: Hash, password: &[u8], salt: Vec<u8>, iterations: u32) -> Self {
        Self::new(hash, &hash.salted(password, &salt, iterations), salt, iterations)
    }

    pub(super) fn is_of(&self, hash: Hash, password: &[u8]) -> bool {
        let tried = Self::of_password(hash, password, self.salt.clone(), self.iterations);
        tried.stored_key.ct_eq(&self.stored_key).into()
    }
}

/// The values of the attributes that a message must start with.
fn attributes<'a, const N: usize>(message: &'a str, names: [&str; N]) -> Result<[&'a str; N], &'static str> {
    let mut parts = message.split(',');
    let values = Option::<Vec<_>>::from_iter(names.map(|name| parts.next()?.strip_prefix(name)));
    values.and_then(|values| values.try_into().ok()).ok_or(MALFORMED)
}

fn xor(mut bytes: Vec<u8>, mask: &[u8]) -> Vec<u8> {
    bytes.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
    bytes
}

/// A server that has sent its first message.
pub(crate) struct Challenge {
    pub(super) user: String,
    hash: Hash,
    credential: Credential,
    /// The client's header, in Base64.
    binding: String,
    client_nonce: String,
    nonce: String,
    transcript: String,
}

impl Challenge {
    /// Gives the answer to a client's first message.
    pub(super) fn new(
        hash: Hash,
        message: &str,
        find: impl FnOnce(&str) -> Credential,
    ) -> Result<(Self, String), &'static str> {
        let [binding @ ("n" | "y"), acts_as, bare] = Vec::from_iter(message.splitn(3, ','))[..] else {
            return Err(MALFORMED);
        };
        let [name, client_nonce] = attributes(bare, ["n=", "r="])?;
        if !acts_as.is_empty() && acts_as.strip_prefix("a=") != Some(name) {
            return Err("a user cannot act as another");
        }
        if bare.split(',').any(|extension| extension == "tokenauth=true") {
            return Err("delegation tokens are not supported");
        }
        let user = name.replace("=2C", ",").replace("=3D", "=");
        let (credential, nonce) = (find(&user), format!("{client_nonce}{}", new_nonce()));
        let answer = format!("r={nonce},s={},i={}", BASE64.encode(&credential.salt), credential.iterations);
        let (binding, transcript) =
            (BASE64.encode(format!("{binding},{acts_as},")), format!("{bare},{answer}"));
        Ok((
            Self {
                user,
                hash,
                credential,
                binding,
                client_nonce: client_nonce.to_owned(),
                nonce,
                transcript,
            },
            answer,
        ))
    }

    /// Gives the answer to the client's proof, if that holds.
    pub(super) fn verify(&self, message: &str) -> Result<String, &'static str> {
        let (claim, proof) = message.rsplit_once(",p=").ok_or(MALFORMED)?;
        let ([binding, nonce], proof) =
            (attributes(claim, ["c=", "r="])?, BASE64.decode(proof).or(Err(MALFORMED))?);
        // librdkafka before 2.6.1 puts its own nonce in front once more.
        let is_fresh = nonce == self.nonce || nonce.strip_prefix(&self.client_nonce) == Some(&self.nonce);
        if binding != self.binding || !is_fresh {
            return Err(MALFORMED);
        }
        let (Credential { stored_key, server_key, .. }, hash) = (&self.credential, self.hash);
        let transcript = format!("{},{claim}", self.transcript);
        let client_key = xor(proof, &hash.sign(stored_key, transcript.as_bytes()));
        match hash.digest(&client_key).ct_eq(stored_key).into() {
            true => Ok(format!("v={}", BASE64.encode(hash.sign(server_key, transcript.as_bytes())))),
            false => Err(WRONG),
        }
    }
}

/// The client's side. `exchange` sends a message and gives the answer. The inner error is a fault of the server's.
pub fn log_in<E>(
    hash: Hash,
    (user, password): (&str, &str),
    mut exchange: impl FnMut(&str) -> Result<String, E>,
) -> Result<Result<(), &'static str>, E> {
    let own_nonce = new_nonce();
    let bare = format!("n={},r={own_nonce}", user.replace('=', "=3D").replace(',', "=2C"));
    let challenge = exchange(&format!("n,,{bare}"))?;
    let terms = attributes(&challenge, ["r=", "s=", "i="]).ok().and_then(|[nonce, salt, iterations]| {
        let iterations = iterations.parse().ok().filter(|count| ITERATIONS.contains(count))?;
        Some((nonce.starts_with(&own_nonce).then_some(nonce)?, BASE64.decode(salt).ok()?, iterations))
    });
    let Some((nonce, salt, iterations)) = terms else { return Ok(Err(MALFORMED)) };
    let salted = hash.salted(password.as_bytes(), &salt, iterations);
    let (credential, claim) = (Credential::new(hash, &salted, salt, iterations), format!("c=biws,r={nonce}"));
    let sign = |key| hash.sign(key, format!("{bare},{challenge},{claim}").as_bytes());
    let proof = xor(hash.sign(&salted, b"Client Key"), &sign(&credential.stored_key));
    let verdict = exchange(&format!("{claim},p={}", BASE64.encode(proof)))?;
    let is_genuine = attributes(&verdict, ["v="]) == Ok([&BASE64.encode(sign(&credential.server_key))]);
    Ok(is_genuine.then_some(()).ok_or("the broker does not prove that it knows the password"))
}
