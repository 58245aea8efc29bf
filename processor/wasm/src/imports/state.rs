//! State, timers and the watermark.

use wasmtime::{Error, Linker, Result};

use super::{Call, LOGMILL, View, view};
use crate::guest::{Data, HOST};
use crate::host::{Clock, Request};

const ABSENT: i32 = -1;

pub(super) fn define(linker: &mut Linker<Data>) -> Result<()> {
    linker.func_wrap(LOGMILL, "watermark", || HOST.with(|host| host.watermark()))?;
    for (name, is_seek) in [("state_get", false), ("state_seek", true)] {
        linker.func_wrap(LOGMILL, name, move |call: Call, a, b, c, d, buffer, capacity| {
            read(call, [a, b, c, d], [buffer, capacity], is_seek)
        })?;
    }
    linker.func_wrap(LOGMILL, "state_put", |call: Call, a, b, c, d, value, length, ttl_ms: i64| {
        put(call, [a, b, c, d], Some([value, length]), Some(ttl_ms).filter(|ms| *ms > 0))
    })?;
    linker
        .func_wrap(LOGMILL, "state_remove", |call: Call, a, b, c, d| put(call, [a, b, c, d], None, None))?;
    linker.func_wrap(LOGMILL, "timer_set", |call: Call, a, b, c, d, clock, time_ms| {
        timer(call, [a, b, c, d], clock, Some(time_ms))
    })?;
    linker.func_wrap(LOGMILL, "timer_cancel", |call: Call, a, b, c, d, clock| {
        timer(call, [a, b, c, d], clock, None)
    })?;
    Ok(())
}

/// The address and length of a key, and those of an entry's or a timer's name.
type Names = [u32; 4];

#[inline]
fn key_and_name<'a>(memory: &'a View, names: Names) -> Result<(&'a [u8], &'a [u8])> {
    let [key_at, key_length, name_at, name_length] = names;
    Ok((memory.get(key_at, key_length)?, memory.get(name_at, name_length)?))
}

/// Gives the answer's length, and stores it if it fits.
fn read(mut call: Call, names: Names, [buffer, capacity]: [u32; 2], is_seek: bool) -> Result<i32> {
    let (mut memory, _) = view(&mut call)?;
    HOST.with(|host| {
        let (key, entry) = key_and_name(&memory, names)?;
        let request = if is_seek { Request::Seek { key, entry } } else { Request::Get { key, entry } };
        let Some(answer) = host.ask(request).map_err(Error::msg)? else { return Ok(ABSENT) };
        if answer.len() <= capacity as usize {
            memory.put(buffer, answer)?;
        }
        Ok(answer.len() as i32)
    })
}

fn put(mut call: Call, names: Names, value: Option<[u32; 2]>, ttl_ms: Option<i64>) -> Result<()> {
    let (memory, _) = view(&mut call)?;
    let value = value.map(|[at, length]| memory.get(at, length)).transpose()?;
    let (key, entry) = key_and_name(&memory, names)?;
    tell(Request::Put { key, entry, value, ttl_ms })
}

fn timer(mut call: Call, names: Names, clock: u32, time_ms: Option<i64>) -> Result<()> {
    let (memory, _) = view(&mut call)?;
    let clock = match clock {
        1 => Clock::Event,
        2 => Clock::Processing,
        _ => return Err(Error::msg("a timer's clock is 1 for event time, or 2 for processing time")),
    };
    let (key, name) = key_and_name(&memory, names)?;
    tell(Request::Timer { key, name, clock, time_ms })
}

fn tell(request: Request) -> Result<()> {
    HOST.with(|host| host.ask(request).map(drop)).map_err(Error::msg)
}
