//! Writes what a job rejected to its dead-letter and late topics, in the transaction of its output.

use bytes::Bytes;
use logmill_protocol::batch::Header;
use logmill_protocol::ids::Offset;

use crate::fault::Fault;
use crate::log::for_each_record;
use crate::operator::{Rejection, Verdict};
use crate::output::{Appended, Destination, Outgoing, Output};

/// A cause can quote a value of any length, so it is cut here.
const CAUSE_BYTES_MAX: usize = 2048;

/// Copies rejected records out of the batches that held them. A record goes to each topic at most once,
/// with the first cause found, however many of its rows were rejected.
pub(crate) fn records(
    mut rejected: Vec<Rejection<Offset>>,
    topic: &str,
    partition: i32,
    batches: &[Bytes],
    output: &mut dyn Output,
) -> Result<(), Fault> {
    if rejected.is_empty() {
        return Ok(());
    }
    rejected.sort_by_key(|rejection| (rejection.subject, rejection.verdict));
    rejected.dedup_by_key(|rejection| (rejection.subject, rejection.verdict));
    let (mut rejected, partition) = (rejected.iter().peekable(), partition.to_string());
    for_each_record(batches, |record| {
        while let Some(rejection) = rejected.next_if(|rejection| rejection.subject == record.offset) {
            let offset = record.offset.to_string();
            let place =
                [("logmill.topic", topic), ("logmill.partition", &partition), ("logmill.offset", &offset)];
            let headers: Vec<Header> = record.headers.collect();
            let original =
                Outgoing { timestamp_ms: None, key: record.key, value: record.value, headers: &headers };
            write(rejection, original, &place, output)?;
        }
        Ok(())
    })
}

/// Of a dead letter's headers: those that the record had, and its topic, partition and offset.
pub(crate) fn origin<'a>(headers: &'a [Header<'a>]) -> Option<(&'a [Header<'a>], &'a str, i32, Offset)> {
    let [own @ .., (b"logmill.error", _), (b"logmill.topic", topic), (_, partition), (_, offset)] = headers
    else {
        return None;
    };
    let [topic, partition, offset] =
        [topic, partition, offset].map(|value| std::str::from_utf8((*value)?).ok());
    Some((own, topic?, partition?.parse().ok()?, Offset(offset?.parse().ok()?)))
}

/// Why a record with these headers was rejected.
pub(crate) fn cause(headers: &[Header]) -> String {
    let cause = headers.iter().rfind(|(name, _)| *name == b"logmill.error").and_then(|(_, cause)| *cause);
    String::from_utf8_lossy(cause.unwrap_or_default()).into_owned()
}

/// Writes rejected rows that no single record gave.
pub(crate) fn results(rejected: Vec<Rejection<Vec<u8>>>, output: &mut dyn Output) -> Result<(), Fault> {
    rejected.iter().try_for_each(|rejection| {
        write(rejection, Outgoing { value: Some(&rejection.subject), ..Outgoing::default() }, &[], output)
    })
}

fn write<T>(
    rejection: &Rejection<T>,
    original: Outgoing,
    place: &[(&str, &str)],
    output: &mut dyn Output,
) -> Result<(), Fault> {
    let destination = match rejection.verdict {
        Verdict::DeadLetter => Destination::DeadLetters,
        Verdict::Late => Destination::Late,
    };
    let mut append = |record: Outgoing, cause: &str| {
        let ours = [&[("logmill.error", cause)], place].concat();
        let ours = ours.iter().map(|(name, value)| (name.as_bytes(), Some(value.as_bytes())));
        let headers: Vec<Header> = record.headers.iter().copied().chain(ours).collect();
        output.append(destination, Outgoing { headers: &headers, ..record })
    };
    let cause = &rejection.cause[..rejection.cause.floor_char_boundary(CAUSE_BYTES_MAX)];
    let Appended::Refused(reason) = append(original, cause)? else { return Ok(()) };
    // The headers still say where the record is.
    match append(Outgoing::default(), &format!("{cause}; the record is left out because {reason}"))? {
        Appended::Yes => Ok(()),
        Appended::Refused(reason) => Err(Fault::Fatal(format!("a rejected record cannot be kept: {reason}"))),
    }
}
