//! AlterUserScramCredentials, version 0. One faulty change keeps out all of that user's.
//!
//! Departure: one request may change both of a user's mechanisms.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use logmill_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use logmill_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use logmill_protocol::messages::{AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse};
use logmill_protocol::{ErrorCode, StrBytes};

use super::admin::verdict;
use super::{Api, Call};
use crate::controller::Refusal;
use crate::security::scram::{Credential, Hash, ITERATIONS};
use crate::security::{Operation, password, stored};

const SALT_BYTES_MAX: usize = 256;

/// A mechanism, and its new credential unless it is deleted.
type Change<'a> = (i8, Option<&'a ScramCredentialUpsertion>);

impl Api for AlterUserScramCredentialsRequest {
    const SERVED: RangeInclusive<i16> = 0..=0;
    const BYTES_MAX: usize = 1 << 20;
    const SYNCS: bool = true;

    async fn serve(self, call: &Call) -> AlterUserScramCredentialsResponse {
        let mut by_user = BTreeMap::<&StrBytes, Vec<Change>>::new();
        self.deletions.iter().for_each(|it| by_user.entry(&it.name).or_default().push((it.mechanism, None)));
        self.upsertions
            .iter()
            .for_each(|it| by_user.entry(&it.name).or_default().push((it.mechanism, Some(it))));
        let mut response = AlterUserScramCredentialsResponse::default();
        for (user, changes) in by_user {
            let (code, message) = verdict(&alter(call, user, changes).await);
            let result = AlterUserScramCredentialsResult::default().with_user(user.clone());
            response.results.push(result.with_error_code(code).with_error_message(message));
        }
        response
    }
}

async fn alter(call: &Call, user: &str, changes: Vec<Change<'_>>) -> Result<(), Refusal> {
    call.check_cluster(Operation::Alter)?;
    password::check_name(user)?;
    let mut checked = BTreeMap::new();
    for (mechanism, new) in changes {
        let unknown =
            || Refusal::new(ErrorCode::UnsupportedSaslMechanism, "there is no such SCRAM mechanism");
        let hash = Hash::from_code(mechanism).ok_or_else(unknown)?;
        if new.is_none() && stored::credential(&call.node.catalog, user, hash).is_none() {
            let fault = format!("the user has no password for {}", hash.mechanism());
            return Err(Refusal::new(ErrorCode::ResourceNotFound, fault));
        }
        if checked.insert(hash, new.map(|new| credential(hash, new)).transpose()?).is_some() {
            return Err(Refusal::new(
                ErrorCode::DuplicateResource,
                "the request changes this password twice",
            ));
        }
    }
    for (hash, credential) in checked {
        stored::put_credential(&call.node, (user, hash), credential.as_ref()).await?;
    }
    Ok(())
}

fn credential(hash: Hash, new: &ScramCredentialUpsertion) -> Result<Credential, Refusal> {
    let fault = if !ITERATIONS.contains(&(new.iterations as u32)) {
        format!("the iterations must be from {} to {}", ITERATIONS.start(), ITERATIONS.end())
    } else if !(1..=SALT_BYTES_MAX).contains(&new.salt.len()) || new.salted_password.len() != hash.bytes() {
        format!("a salt has 1 to {SALT_BYTES_MAX} bytes, and this salted password must have {}", hash.bytes())
    } else {
        return Ok(Credential::new(hash, &new.salted_password, new.salt.to_vec(), new.iterations as u32));
    };
    Err(Refusal::new(ErrorCode::UnacceptableCredential, fault))
}
