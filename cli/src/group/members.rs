//! Asks a group's coordinator for its state and members, under the classic protocol or that of KIP-848.

use anyhow::Result;
use bytes::{Buf, Bytes};
use logmill_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerProtocolAssignment, DescribeGroupsRequest,
};
use logmill_protocol::{ErrorCode, frame, wire_text};

use crate::kafka::{Client, Connection, Coordinator, Refused, check, only};

/// A group under either protocol.
pub(super) struct Group {
    pub state: String,
    pub assignor: String,
    pub members: Vec<Member>,
}

pub(super) struct Member {
    pub id: String,
    pub client_id: String,
    pub host: String,
    pub assigned: Vec<(String, Vec<i32>)>,
}

pub(super) fn look_up(client: &mut Client, id: &str) -> Result<Group> {
    client.ask_coordinator(Coordinator::Group, id, |coordinator| match consumer_group(coordinator, id)? {
        Some(group) => Ok(group),
        None => classic_group(coordinator, id),
    })
}

/// The group, if it follows the protocol of KIP-848.
fn consumer_group(coordinator: &mut Connection, id: &str) -> Result<Option<Group>> {
    if !coordinator.serves::<ConsumerGroupDescribeRequest>() {
        return Ok(None);
    }
    let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![wire_text(id)]);
    let group = only(coordinator.call(&request)?.groups)?;
    match check(group.error_code, group.error_message.as_ref()) {
        Err(Refused { code: ErrorCode::GroupIdNotFound | ErrorCode::UnsupportedVersion, .. }) => {
            return Ok(None);
        }
        outcome => outcome?,
    }
    let members = group.members.into_iter().map(|member| Member {
        id: member.member_id.to_string(),
        client_id: member.client_id.to_string(),
        host: member.client_host.to_string(),
        assigned: Vec::from_iter(
            member
                .assignment
                .topic_partitions
                .into_iter()
                .map(|each| (each.topic_name.to_string(), each.partitions)),
        ),
    });
    let (state, assignor) = (group.group_state.to_string(), group.assignor_name.to_string());
    Ok(Some(Group { state, assignor, members: members.collect() }))
}

fn classic_group(coordinator: &mut Connection, id: &str) -> Result<Group> {
    let request = DescribeGroupsRequest::default().with_groups(vec![wire_text(id)]);
    let group = only(coordinator.call(&request)?.groups)?;
    check(group.error_code, None)?;
    let of_consumers = group.protocol_type.as_str() == "consumer";
    let members = group.members.into_iter().map(|member| Member {
        id: member.member_id.to_string(),
        client_id: member.client_id.to_string(),
        host: member.client_host.to_string(),
        assigned: assignment(member.member_assignment).filter(|_| of_consumers).unwrap_or_default(),
    });
    let (state, assignor) = (group.group_state.to_string(), group.protocol_data.to_string());
    Ok(Group { state, assignor, members: members.collect() })
}

/// The bytes are a client's own, and empty during a rebalance. Every version begins as version 0.
fn assignment(mut bytes: Bytes) -> Option<Vec<(String, Vec<i32>)>> {
    let _version = bytes.try_get_i16().ok()?;
    let assignment: ConsumerProtocolAssignment = frame::decode(&mut bytes, 0).ok()?;
    Some(
        assignment
            .assigned_partitions
            .into_iter()
            .map(|each| (each.topic.to_string(), each.partitions))
            .collect(),
    )
}
