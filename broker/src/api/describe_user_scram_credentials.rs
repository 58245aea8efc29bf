//! DescribeUserScramCredentials, version 0.

use std::ops::RangeInclusive;

use logmill_protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use logmill_protocol::messages::{DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse};
use logmill_protocol::{ErrorCode, StrBytes};

use super::admin::{once_each, verdict};
use super::{Api, Call};
use crate::controller::Refusal;
use crate::security::scram::Hash;
use crate::security::{Operation, stored};

impl Api for DescribeUserScramCredentialsRequest {
    const SERVED: RangeInclusive<i16> = 0..=0;
    const BYTES_MAX: usize = 1 << 20;
    const SYNCS: bool = true;

    async fn serve(self, call: &Call) -> DescribeUserScramCredentialsResponse {
        let catalog = &call.node.catalog;
        let (code, message) = verdict(&call.check_cluster(Operation::Describe).map_err(Refusal::from));
        let names: Vec<StrBytes> = match self.users.filter(|users| !users.is_empty()) {
            _ if code != 0 => Vec::new(),
            Some(users) => users.into_iter().map(|user| user.name).collect(),
            None => stored::users(catalog).into_iter().map(Into::into).collect(),
        };
        let results = once_each(names, Clone::clone).into_iter().map(|(name, unique)| {
            let infos = Vec::from_iter(Hash::ALL.into_iter().filter_map(|hash| {
                let iterations = stored::credential(catalog, &name, hash)?.iterations as i32;
                Some(CredentialInfo::default().with_mechanism(hash as i8).with_iterations(iterations))
            }));
            let outcome = match unique {
                Err(_) => {
                    Err(Refusal::new(ErrorCode::DuplicateResource, "the request names this user twice"))
                }
                Ok(()) if infos.is_empty() => {
                    Err(Refusal::new(ErrorCode::ResourceNotFound, "there is no such user"))
                }
                Ok(()) => Ok(infos),
            };
            let (code, message) = verdict(&outcome);
            DescribeUserScramCredentialsResult::default()
                .with_user(name)
                .with_error_code(code)
                .with_error_message(message)
                .with_credential_infos(outcome.unwrap_or_default())
        });
        DescribeUserScramCredentialsResponse::default()
            .with_error_code(code)
            .with_error_message(message)
            .with_results(results.collect())
    }
}
