//! Checks a password that is sent as it is, by SASL PLAIN or over HTTP, against the user's SCRAM credentials.
//!
//! A user who does not exist gets a credential that nothing matches, so neither answers nor their time tell names.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use logmill_protocol::ErrorCode;
use tokio::sync::Semaphore;

use super::scram::{self, Credential, Hash, ITERATIONS, SALT_BYTES};
use super::{secret, stored};
use crate::catalog::Catalog;
use crate::controller::Refusal;
use crate::node::Node;
use crate::read::off_thread;

const NAME_BYTES_MAX: usize = 256;
/// With this many remembered, all are forgotten.
const REMEMBERED_MAX: usize = 4096;
/// Without a controller, a login goes by the users that this node knows after this long.
pub(super) const SYNC_WAIT_MS: u64 = 500;

static SECRET: LazyLock<[u8; 32]> = LazyLock::new(secret);

pub(crate) struct Passwords {
    /// A digest of each password that was right, with the credentials that it was right for.
    remembered: Mutex<HashSet<Vec<u8>>>,
    /// Guesses take one core at most.
    turn: Arc<Semaphore>,
}

impl Default for Passwords {
    fn default() -> Self {
        Self { remembered: Mutex::default(), turn: Arc::new(Semaphore::new(1)) }
    }
}

impl Passwords {
    fn remembered(&self) -> MutexGuard<'_, HashSet<Vec<u8>>> {
        self.remembered.lock().expect("no thread panics while it holds the passwords")
    }
}

pub(crate) fn check_name(user: &str) -> Result<(), Refusal> {
    match (1..=NAME_BYTES_MAX).contains(&user.len())
        && !user.contains(char::is_control)
        && user != super::acl::ANY
    {
        true => Ok(()),
        false => Err(Refusal::new(
            ErrorCode::UnacceptableCredential,
            format!("a user's name has 1 to {NAME_BYTES_MAX} bytes and no control character, and is not *"),
        )),
    }
}

pub(super) fn credential_or_decoy(catalog: &Catalog, user: &str, hash: Hash) -> Credential {
    stored::credential(catalog, user, hash).unwrap_or_else(|| {
        let derive = |purpose: &str| hash.sign(&*SECRET, format!("{purpose} {user}").as_bytes());
        Credential::new(hash, &derive("key"), derive("salt")[..SALT_BYTES].to_vec(), *ITERATIONS.start())
    })
}

fn digest(credentials: &[Credential; 2], password: &[u8]) -> Vec<u8> {
    Hash::Sha256.sign(&*SECRET, &[&credentials[0].stored_key, &credentials[1].stored_key, password].concat())
}

pub(crate) async fn verify(node: &Node, user: &str, password: &[u8]) -> bool {
    let credentials = || Hash::ALL.map(|hash| credential_or_decoy(&node.catalog, user, hash));
    let is_remembered = || node.passwords.remembered().contains(&digest(&credentials(), password));
    if is_remembered() {
        return true;
    }
    // The user may just have been made through another node.
    let _ = node.sync_within(SYNC_WAIT_MS).await;
    let turn = node.passwords.turn.clone().acquire_owned().await;
    if is_remembered() {
        return true;
    }
    let (credentials, password) = (credentials(), password.to_vec());
    let right = off_thread(move || {
        let _turn = turn;
        let is_right =
            Hash::ALL.into_iter().zip(&credentials).any(|(hash, each)| each.is_of(hash, &password));
        is_right.then(|| digest(&credentials, &password))
    });
    let Ok(Some(digest)) = right.await else { return false };
    let mut remembered = node.passwords.remembered();
    if remembered.len() >= REMEMBERED_MAX {
        remembered.clear();
    }
    remembered.insert(digest);
    true
}

/// Says whether it made the user, who did not exist.
pub(crate) async fn bootstrap(node: &Arc<Node>, user: &str, password: &[u8]) -> Result<bool, Refusal> {
    check_name(user)?;
    node.sync().await?;
    if Hash::ALL.iter().any(|hash| stored::credential(&node.catalog, user, *hash).is_some()) {
        return Ok(false);
    }
    for hash in Hash::ALL {
        let credential = Credential::of_password(hash, password, scram::new_salt(), *ITERATIONS.start());
        stored::put_credential(node, (user, hash), Some(&credential)).await?;
    }
    Ok(true)
}
