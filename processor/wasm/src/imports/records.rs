//! Reading and writing records. Each batch is one event, so a failure is always that of a known one.

use std::task::Poll;

use logmill_protocol::batch::Payload;
use wasmtime::{Error, Linker, Result};

use super::{Call, LOGMILL, REDPANDA, view};
use crate::guest::{Data, HOST};
use crate::host::Clock;

const NO_RECORD: i32 = -1;
const TOO_SMALL: i32 = -2;

/// The addresses of a batch header's fields.
type Fields = (u32, u32, u32, u32, u32, u32, u32, u32, u32, u32);

pub(super) fn define(linker: &mut Linker<Data>) -> Result<()> {
    linker.func_wrap(REDPANDA, "check_abi_version_1", || ())?;
    linker.func_wrap(REDPANDA, "check_abi_version_2", || ())?;
    linker
        .func_wrap_async(REDPANDA, "read_batch_header", |call, fields| Box::new(read_header(call, fields)))?;
    linker.func_wrap(REDPANDA, "read_next_record", read_record)?;
    linker.func_wrap(REDPANDA, "write_record", |call: Call, at, length| {
        write(call, [at, length, 0, 0], false)
    })?;
    for (module, name, is_by_key) in
        [(REDPANDA, "write_record_with_options", false), (LOGMILL, "write_record_by_key", true)]
    {
        linker.func_wrap(module, name, move |call: Call, a, b, c, d| write(call, [a, b, c, d], is_by_key))?;
    }
    Ok(())
}

async fn read_header(mut call: Call<'_>, fields: Fields) -> Result<i32> {
    let next = |_: &mut std::task::Context| match HOST.with(|host| host.advance()) {
        Ok(false) => Poll::Pending,
        outcome => Poll::Ready(outcome),
    };
    std::future::poll_fn(next).await.map_err(Error::msg)?;
    let (mut memory, data) = view(&mut call)?;
    data.begin_event();
    HOST.with(|host| {
        let event = host.event().expect("the host has just advanced");
        let (
            offset,
            count,
            leader_epoch,
            attributes,
            last_delta,
            first_ms,
            last_ms,
            producer,
            epoch,
            sequence,
        ) = fields;
        memory.put(offset, &event.offset.to_le_bytes())?;
        memory.put(count, &1i32.to_le_bytes())?;
        memory.put(leader_epoch, &(-1i32).to_le_bytes())?;
        memory.put(attributes, &[0; 2])?;
        memory.put(last_delta, &[0; 4])?;
        memory.put(first_ms, &event.timestamp_ms.to_le_bytes())?;
        memory.put(last_ms, &event.timestamp_ms.to_le_bytes())?;
        memory.put(producer, &(-1i64).to_le_bytes())?;
        memory.put(epoch, &(-1i16).to_le_bytes())?;
        memory.put(sequence, &(-1i32).to_le_bytes())?;
        Ok(event.payload.len() as i32)
    })
}

fn read_record(
    mut call: Call,
    attributes: u32,
    timestamp: u32,
    offset: u32,
    buffer: u32,
    capacity: u32,
) -> Result<i32> {
    let (mut memory, data) = view(&mut call)?;
    HOST.with(|host| {
        let Some(event) = host.event().filter(|_| data.is_unread) else { return Ok(NO_RECORD) };
        if event.payload.len() > capacity as usize {
            return Ok(TOO_SMALL);
        }
        data.is_unread = false;
        let kind = match event.timer {
            None => 0,
            Some(Clock::Event) => 1,
            Some(Clock::Processing) => 2,
        };
        memory.put(attributes, &[kind])?;
        memory.put(timestamp, &event.timestamp_ms.to_le_bytes())?;
        memory.put(offset, &event.offset.to_le_bytes())?;
        memory.put(buffer, event.payload).map(|()| event.payload.len() as i32)
    })
}

fn write(mut call: Call, [at, length, options_at, options_length]: [u32; 4], is_by_key: bool) -> Result<i32> {
    let (memory, data) = view(&mut call)?;
    let record = Payload::parse(memory.get(at, length)?)
        .ok_or_else(|| Error::msg("the module wrote bytes that are no record"))?;
    let topic = match memory.get(options_at, options_length)? {
        [] => None,
        // A length and a name, which is how a record's key is spelled.
        [1, name @ ..] if let Some(name) = Payload::parse_field(name) => {
            Some(name).filter(|name| !name.is_empty())
        }
        _ => return Err(Error::msg("the module wrote a record with options that do not exist")),
    };
    HOST.with(|host| {
        if host.is_timed_by_write() {
            data.ticks = 0;
        }
        host.write(record, topic, is_by_key).map(|()| length as i32).map_err(Error::msg)
    })
}
