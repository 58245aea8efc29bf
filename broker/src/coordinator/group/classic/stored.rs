//! A classic group as one record: Kafka's `GroupMetadataValue`.

use std::collections::BTreeMap;

use super::{ClassicGroup, Member, Protocol, State, Terms};
use crate::coordinator::group::record::{Key, Reader, Writer};
use crate::coordinator::group::request::Caller;
use crate::coordinator::group::turn::Turn;

const VERSION: i16 = 3;

impl ClassicGroup {
    pub fn store(&self, turn: &mut Turn) {
        let value = Writer::fixed(VERSION)
            .text(&self.protocol_type)
            .i32(self.generation)
            .nullable_text(self.protocol.as_deref())
            .nullable_text(self.leader.as_deref())
            .i64(self.changed_ms)
            .array(&self.members, |out, (id, member)| {
                out.text(id)
                    .nullable_text(member.instance_id.as_deref())
                    .text(&member.caller.id)
                    .text(&member.caller.host)
                    .i32(member.rebalance_timeout_ms)
                    .i32(member.terms.session_timeout_ms)
                    .bytes(member.terms.metadata(self.protocol.as_ref()))
                    .bytes(&member.assignment)
            })
            .finish();
        turn.store(Key::ClassicGroup, &value);
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader::fixed(bytes).version(VERSION)?;
        let (protocol_type, generation) = (reader.text()?, reader.i32()?);
        let (protocol, leader, changed_ms) =
            (reader.nullable_text()?, reader.nullable_text()?, reader.i64()?);
        let members: BTreeMap<_, _> = reader.array(|reader| {
            let (id, instance_id) = (reader.text()?, reader.nullable_text()?);
            let caller = Caller { id: reader.text()?, host: reader.text()?, user: None };
            let (rebalance_timeout_ms, session_timeout_ms) = (reader.i32()?, reader.i32()?);
            let protocols = vec![Protocol { name: protocol.clone()?, metadata: reader.bytes()? }];
            let member = Member::new(
                instance_id,
                caller,
                rebalance_timeout_ms,
                Terms { session_timeout_ms, protocols },
            );
            Some((id, Member { assignment: reader.bytes()?, ..member }))
        })?;
        if leader.as_ref().is_some_and(|id| !members.contains_key(id)) {
            return None;
        }
        let state = if members.is_empty() { State::Empty } else { State::Stable };
        Some(Self {
            state,
            changed_ms,
            generation,
            protocol_type,
            protocol,
            leader,
            members,
            invited: BTreeMap::new(),
        })
    }
}
