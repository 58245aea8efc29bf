//! The bytes of a journal frame. Numbers are little-endian.
//!
//! ```text
//! frame:  "LMJF" | version u32 | sequence u64 | body length u64 | body CRC-32 | header CRC-32 | body
//! entry:  head length u16 | padding length u16 | payload length u32 | head | zeros | payload
//! ```
//!
//! A frame starts on a block, and its body runs to the end of one; zeros end the entries. The header's
//! checksum starts from the journal's salt. The padding lets a large payload be written from the
//! buffer that the socket filled.

use bytes::{Buf, BufMut, Bytes};

use super::{FrameSequence, JournalEntry};
use crate::disk::{BLOCK_BYTES, Gather};

const MAGIC: &[u8; 4] = b"LMJF";
pub(super) const VERSION: u32 = 1;
pub(super) const HEADER_BYTES: usize = 32;
const ENTRY_HEADER_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Header {
    pub version: u32,
    pub sequence: FrameSequence,
    pub body_bytes: u64,
    pub body_checksum: u32,
}

impl Header {
    /// The header at the front of `bytes`, if an intact one is there.
    pub fn decode(bytes: &[u8], salt: u32) -> Option<Self> {
        let mut fields = bytes.get(..HEADER_BYTES)?.strip_prefix(MAGIC)?;
        let header = Self {
            version: fields.get_u32_le(),
            sequence: FrameSequence(fields.get_u64_le()),
            body_bytes: fields.get_u64_le(),
            body_checksum: fields.get_u32_le(),
        };
        (fields.get_u32_le() == header_checksum(bytes, salt)).then_some(header)
    }

    fn encode(&self, out: &mut [u8], salt: u32) {
        let mut fields = &mut *out;
        fields.put_slice(MAGIC);
        fields.put_u32_le(self.version);
        fields.put_u64_le(self.sequence.0);
        fields.put_u64_le(self.body_bytes);
        fields.put_u32_le(self.body_checksum);
        let checksum = header_checksum(out, salt);
        out[HEADER_BYTES - 4..].copy_from_slice(&checksum.to_le_bytes());
    }
}

fn header_checksum(header: &[u8], salt: u32) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(salt);
    hasher.update(&header[..HEADER_BYTES - 4]);
    hasher.finalize()
}

/// Entries on their way to the disk.
#[derive(Default)]
pub(super) struct Frame {
    heads: Vec<u8>,
    entries: Vec<(u16, Bytes)>,
    payload_bytes: usize,
}

impl Frame {
    pub fn push(&mut self, head: &[u8], payload: Bytes) {
        let head_bytes = u16::try_from(head.len()).ok().filter(|&bytes| bytes > 0);
        self.payload_bytes += payload.len();
        self.entries.push((head_bytes.expect("a head is small and not empty"), payload));
        self.heads.extend_from_slice(head);
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Of the entries, without padding.
    pub fn bytes(&self) -> usize {
        self.entries.len() * ENTRY_HEADER_BYTES + self.heads.len() + self.payload_bytes
    }

    /// Leaves an empty frame with room for as much again.
    pub fn take(&mut self) -> Self {
        let next = Self {
            heads: Vec::with_capacity(self.heads.len()),
            entries: Vec::with_capacity(self.entries.len()),
            payload_bytes: 0,
        };
        std::mem::replace(self, next)
    }

    /// The most that [`lay_out`](Self::lay_out) copies.
    pub fn staging_bytes(&self, lend_bytes_min: usize) -> usize {
        let copied =
            |payload: &Bytes| if payload.len() < lend_bytes_min { payload.len() } else { 3 * BLOCK_BYTES };
        let entries: usize =
            self.entries.iter().map(|(_, payload)| ENTRY_HEADER_BYTES + copied(payload)).sum();
        (HEADER_BYTES + self.heads.len() + entries).next_multiple_of(BLOCK_BYTES)
    }

    /// Returns the frame's size.
    pub fn lay_out<'a>(
        &'a self,
        out: &mut Gather<'a>,
        sequence: FrameSequence,
        salt: u32,
        lend_bytes_min: usize,
    ) -> u64 {
        out.reserve(HEADER_BYTES);
        let mut heads = &self.heads[..];
        for (head_bytes, payload) in &self.entries {
            let head = heads.split_off(..usize::from(*head_bytes)).expect("each entry has its head");
            let lends = payload.len() >= lend_bytes_min;
            let padding = if lends { out.padding_for(ENTRY_HEADER_BYTES + head.len(), payload) } else { 0 };
            let mut fields = out.reserve(ENTRY_HEADER_BYTES + head.len() + padding);
            fields.put_u16_le(*head_bytes);
            fields.put_u16_le(padding as u16);
            fields.put_u32_le(payload.len() as u32);
            fields.put_slice(head);
            fields.fill(0);
            if lends { out.lend(payload) } else { out.copy(payload) }
        }
        out.finish();

        let (mut hasher, mut body_bytes) = (crc32fast::Hasher::new(), 0);
        for (index, piece) in out.pieces().iter().enumerate() {
            let body = &piece[if index == 0 { HEADER_BYTES } else { 0 }..];
            hasher.update(body);
            body_bytes += body.len() as u64;
        }
        let header = Header { version: VERSION, sequence, body_bytes, body_checksum: hasher.finalize() };
        header.encode(out.front(HEADER_BYTES), salt);
        HEADER_BYTES as u64 + body_bytes
    }
}

/// The entries of a body that matched its checksum.
pub(super) fn entries(frame: FrameSequence, mut body: Bytes) -> impl Iterator<Item = JournalEntry> {
    std::iter::from_fn(move || {
        let head_bytes = body.try_get_u16_le().ok().filter(|&bytes| bytes > 0)?;
        let (padding, payload_bytes) = (body.try_get_u16_le().ok()?, body.try_get_u32_le().ok()?);
        body.get(..usize::from(head_bytes) + usize::from(padding) + payload_bytes as usize)?;
        let head = body.split_to(head_bytes.into());
        body.advance(padding.into());
        Some(JournalEntry { frame, head, payload: body.split_to(payload_bytes as usize) })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::buffer::Pool;

    fn encode(frame: &Frame, lend_bytes_min: usize) -> Vec<u8> {
        let mut staging = Pool::new(0).aligned(frame.staging_bytes(lend_bytes_min));
        let mut gather = Gather::new(staging.room());
        frame.lay_out(&mut gather, FrameSequence(9), 77, lend_bytes_min);
        gather.pieces().iter().flat_map(|piece| piece.to_vec()).collect()
    }

    #[test]
    fn version_1_keeps_its_bytes() {
        let mut frame = Frame::default();
        frame.push(b"h", Bytes::from_static(b"pay"));
        let bytes = encode(&frame, usize::MAX);
        assert_eq!(bytes[..24], *b"LMJF\x01\0\0\0\x09\0\0\0\0\0\0\0\xe0\x0f\0\0\0\0\0\0");
        assert_eq!(bytes[24..32], [117, 32, 70, 187, 244, 154, 174, 134]);
        assert_eq!(bytes[32..45], *b"\x01\0\0\0\x03\0\0\0hpay\0");
        assert_eq!(Header::decode(&bytes, 78), None, "another journal's frame does not pass");
    }

    #[test]
    fn lent_payloads_come_back_wherever_they_lay() {
        let memory: Bytes = (0..40_000).map(|index| (index % 251) as u8).collect();
        let payloads = [0..9_000, 1..4_097, 5..6, 4_095..40_000, 100..200].map(|range| memory.slice(range));
        let mut frame = Frame::default();
        payloads.iter().for_each(|payload| frame.push(b"head", payload.clone()));
        let bytes = Bytes::from(encode(&frame, 50));
        let body = bytes.slice(HEADER_BYTES..);
        assert_eq!(Header::decode(&bytes, 77).unwrap().body_checksum, crc32fast::hash(&body));
        assert_eq!(entries(FrameSequence(9), body).map(|entry| entry.payload).collect::<Vec<_>>(), payloads);
    }
}
