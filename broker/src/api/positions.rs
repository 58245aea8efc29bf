//! What OffsetCommit and TxnOffsetCommit share: each partition is checked on its own, and those
//! that pass go to the coordinator and have one outcome.

use std::sync::Arc;

use logmill_protocol::ids::Offset;
use logmill_protocol::{ErrorCode, StrBytes, error_code};

use super::Call;
use crate::catalog::Topic;
use crate::coordinator::group::Position;
use crate::security::{Denied, Operation};

pub(super) struct Positions {
    /// Whether the user may commit for the group at all.
    allowed: Result<(), ErrorCode>,
    pub accepted: Vec<(Arc<Topic>, i32, Position)>,
    checks: Vec<Result<(), ErrorCode>>,
}

/// Whether a partition got as far as having its metadata checked.
fn is_known(check: &Result<(), ErrorCode>) -> bool {
    matches!(check, Ok(()) | Err(ErrorCode::OffsetMetadataTooLarge))
}

impl Positions {
    pub fn new(allowed: Result<(), Denied>) -> Self {
        Self { allowed: allowed.map_err(Into::into), accepted: Vec::new(), checks: Vec::new() }
    }

    /// Each partition is its index, offset, leader epoch and metadata.
    pub fn check<'a>(
        &mut self,
        call: &Call,
        topic: &str,
        partitions: impl Iterator<Item = (i32, i64, i32, &'a Option<StrBytes>)>,
    ) {
        let topic = self.allowed.and_then(|()| call.topic(Operation::Read, topic));
        for (index, offset, leader_epoch, metadata) in partitions {
            let metadata = metadata.clone().unwrap_or_default();
            self.checks.push(match &topic {
                Err(code) => Err(*code),
                Ok(topic) if topic.partition(index).is_none() => Err(ErrorCode::UnknownTopicOrPartition),
                Ok(_) if metadata.len() as u64 > call.node.settings.offset_metadata_max_bytes => {
                    Err(ErrorCode::OffsetMetadataTooLarge)
                }
                Ok(topic) => {
                    let position =
                        Position { offset: Offset(offset), leader_epoch: leader_epoch.max(-1), metadata };
                    self.accepted.push((topic.clone(), index, position));
                    Ok(())
                }
            });
        }
    }

    /// Whether any partition exists. If so the coordinator has its say, even with nothing accepted.
    pub fn concern_the_group(&self) -> bool {
        self.checks.iter().any(is_known)
    }

    /// The error code of each partition, in the order of checking.
    pub fn codes(self, outcome: Result<(), ErrorCode>) -> impl Iterator<Item = i16> {
        self.checks.into_iter().map(move |check| {
            // As in Kafka, a refusal of the whole commit hides only the fault of the metadata.
            error_code(&if is_known(&check) { outcome.and(check) } else { check })
        })
    }
}
