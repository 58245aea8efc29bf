//! The manifest: the one file that says what the data folder holds as of the last checkpoint.
//!
//! It is eight bytes of magic, a little-endian `u16` version, the body in `postcard`, and a CRC-32 of
//! all before it. Its version also covers segments and indexes.

use std::io::IoSlice;
use std::path::Path;

use bytes::Bytes;
use logmill_protocol::ids::{Offset, PartitionId};
use serde::{Deserialize, Serialize};

use crate::disk::Access;
use crate::layout::Files;
use crate::{Error, FrameSequence, Result, SegmentMeta};

const MAGIC: &[u8; 8] = b"LMILLMAN";
const VERSION: u16 = 2;
/// Above any real size, count or offset, and far from overflowing.
const NUMBER_MAX: u64 = 1 << 58;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// Part of each journal frame's checksum, so that no producer can write bytes that pass for a frame.
    pub journal_salt: u32,
    /// Earlier frames hold nothing that this checkpoint lacks.
    pub replay_from: FrameSequence,
    pub logs: Vec<LogMeta>,
    /// The owner's state, which storage does not look into. Empty before the first checkpoint.
    pub state: Bytes,
    /// In segments of this generation and later ones, each batch that follows a gap in the offsets has an index entry.
    pub gaps_indexed_from: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LogMeta {
    pub partition: PartitionId,
    pub end_offset: Offset,
    pub segments: Vec<SegmentMeta>,
}

impl Manifest {
    pub fn read(files: &Files) -> Result<Option<Self>> {
        let path = files.manifest();
        match files.disk.map(&path) {
            Err(error) if error.is_not_found() => Ok(None),
            bytes => Self::decode(&bytes?, &path).map(Some),
        }
    }

    /// Replaces the manifest atomically and durably.
    pub fn write(&self, files: &Files) -> Result<()> {
        let (bytes, draft) = (self.encode(), files.manifest().with_extension("new"));
        let file = files.disk.open(&draft, Access::WriteBuffered)?;
        file.write_at(&mut [IoSlice::new(&bytes)], 0)?;
        file.set_size(bytes.len() as u64)?;
        file.sync()?;
        files.disk.rename(&draft, &files.manifest())?;
        files.disk.sync_folder(&files.data_dir)
    }

    /// No segment has a later one, and the next has its gaps indexed.
    pub fn last_generation(&self) -> u64 {
        let generations = self.logs.iter().flat_map(|log| &log.segments).map(|each| each.generation);
        generations.fold(self.gaps_indexed_from.saturating_sub(1), u64::max)
    }

    pub fn encode(&self) -> Vec<u8> {
        let header = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
        let mut bytes = postcard::to_extend(self, header).expect("a manifest can be encoded");
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Whether its numbers can be reckoned with. A checksum shows only that they are as they were written.
    fn is_possible(&self) -> bool {
        let is_offset = |offset: Offset| (0..NUMBER_MAX as i64).contains(&offset.0);
        let is_segment = |segment: &SegmentMeta| {
            let counts = [segment.bytes, segment.index_entries as u64, segment.generation];
            is_offset(segment.base_offset)
                && is_offset(segment.end_offset)
                && counts.iter().all(|count| *count < NUMBER_MAX)
        };
        let is_log = |log: &LogMeta| is_offset(log.end_offset) && log.segments.iter().all(is_segment);
        self.replay_from.0.max(self.gaps_indexed_from) < NUMBER_MAX && self.logs.iter().all(is_log)
    }

    fn decode(bytes: &[u8], path: &Path) -> Result<Self> {
        let checked =
            bytes.split_last_chunk().filter(|(rest, sum)| crc32fast::hash(rest).to_le_bytes() == **sum);
        let (version, body) = checked
            .and_then(|(rest, _)| rest.strip_prefix(MAGIC)?.split_first_chunk())
            .ok_or_else(|| Error::damaged(path, 0, "it does not match its checksum"))?;
        let parse = |body: &[u8]| match postcard::from_bytes::<Self>(body) {
            Ok(manifest) if manifest.is_possible() => Ok(manifest),
            Ok(_) => Err(Error::damaged(path, 0, "it states a size or an offset that no log can have")),
            Err(error) => Err(Error::damaged(path, 0, error)),
        };
        match u16::from_le_bytes(*version) {
            // It ends where `gaps_indexed_from` is due.
            1 => {
                let old = parse(&[body, &[0]].concat())?;
                Ok(Self { gaps_indexed_from: old.last_generation() + 1, ..old })
            }
            VERSION => parse(body),
            found => Err(Error::NewerFormat { path: path.to_owned(), found, known: VERSION }),
        }
    }
}

#[cfg(test)]
mod tests {
    use logmill_protocol::ids::TopicId;

    use super::*;

    fn sample() -> Manifest {
        let segment = SegmentMeta { end_offset: Offset(9), bytes: 300, ..SegmentMeta::new(Offset(2), 50) };
        let partition = PartitionId { topic: TopicId::default(), index: 3 };
        let logs = vec![LogMeta { partition, end_offset: Offset(9), segments: vec![segment] }];
        Manifest {
            journal_salt: 7,
            replay_from: FrameSequence(5),
            logs,
            state: Bytes::from_static(b"s"),
            gaps_indexed_from: 1,
        }
    }

    #[test]
    fn each_version_keeps_its_bytes() {
        let body = [&[7, 5, 1, 16][..], &[0; 16], &[6, 18, 1, 4, 0, 18, 172, 2, 1, 100, 100, 0, 0, 1, b's']]
            .concat();
        let sealed = |version: u8, more: &[u8]| {
            let mut bytes = [&b"LMILLMAN"[..], &[version, 0], &body, more].concat();
            bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
            bytes
        };
        assert_eq!(sample().encode(), sealed(2, &[1]));
        for golden in [sealed(1, &[]), sealed(2, &[1])] {
            assert_eq!(Manifest::decode(&golden, Path::new("m")).unwrap(), sample());
        }
    }

    #[test]
    fn a_newer_version_is_refused_by_number() {
        let mut bytes = b"LMILLMAN\x03\0".to_vec();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        assert!(matches!(Manifest::decode(&bytes, Path::new("m")), Err(Error::NewerFormat { found: 3, .. })));
    }

    #[test]
    fn impossible_numbers_are_damage_although_the_checksum_matches() {
        let changes: [fn(&mut SegmentMeta); 4] = [
            |segment| segment.index_entries = usize::MAX,
            |segment| segment.bytes = u64::MAX,
            |segment| segment.generation = u64::MAX,
            |segment| segment.base_offset = Offset(i64::MIN),
        ];
        for change in changes {
            let mut manifest = sample();
            change(&mut manifest.logs[0].segments[0]);
            let error = Manifest::decode(&manifest.encode(), Path::new("m")).unwrap_err();
            assert!(error.to_string().contains("no log can have"), "{error}");
        }
    }
}
