//! The bytes between two nodes. Numbers are little-endian.
//!
//! ```text
//! frame:    length u32 | CRC-32 of the rest | the sender's catalog index u64 | message...
//! message:  postcard, with its payloads left empty | (length u32 | payload)...
//! ```
//!
//! All that a node has to say to another in one round is one frame.

use bytes::{Buf, Bytes};

use super::Message;

pub(super) const LENGTH_BYTES: usize = 4;
/// Room for the largest request, and for the controller's snapshot.
pub(super) const FRAME_BYTES_MAX: usize = 1 << 30;
const HEADER_BYTES: usize = LENGTH_BYTES + 4 + 8;
/// Smaller payloads are copied into the frame.
const LEND_BYTES_MIN: usize = 4 << 10;

#[derive(Default)]
pub(super) struct Frame {
    /// All but the payloads that are lent.
    own: Vec<u8>,
    /// Each with its place in `own`.
    lent: Vec<(usize, Bytes)>,
    lent_bytes: usize,
}

impl Frame {
    pub fn bytes(&self) -> usize {
        self.own.len() + self.lent_bytes
    }

    pub fn push(&mut self, mut message: Message) {
        let mut payloads = smallvec::SmallVec::<[Bytes; 4]>::new();
        message.payloads(|payload| payloads.push(std::mem::take(payload)));
        self.own.resize(self.own.len().max(HEADER_BYTES), 0);
        self.own =
            postcard::to_extend(&message, std::mem::take(&mut self.own)).expect("a message can be encoded");
        for payload in payloads {
            self.own.extend((payload.len() as u32).to_le_bytes());
            if payload.len() < LEND_BYTES_MIN {
                self.own.extend_from_slice(&payload);
            } else {
                self.lent_bytes += payload.len();
                self.lent.push((self.own.len(), payload));
            }
        }
    }

    /// The frame in pieces. It is not empty.
    pub fn finish(mut self, catalog_index: u64) -> Vec<Bytes> {
        self.own[HEADER_BYTES - 8..HEADER_BYTES].copy_from_slice(&catalog_index.to_le_bytes());
        let (mut hasher, mut hashed) = (crc32fast::Hasher::new(), HEADER_BYTES - 8);
        for (place, payload) in &self.lent {
            hasher.update(&self.own[std::mem::replace(&mut hashed, *place)..*place]);
            hasher.update(payload);
        }
        hasher.update(&self.own[hashed..]);
        let length = (self.bytes() - LENGTH_BYTES) as u32;
        self.own[..HEADER_BYTES - 8]
            .copy_from_slice([length, hasher.finalize()].map(u32::to_le_bytes).as_flattened());

        let (own, mut pieces, mut taken) = (Bytes::from(self.own), Vec::new(), 0);
        for (place, payload) in self.lent {
            pieces.extend([own.slice(std::mem::replace(&mut taken, place)..place), payload]);
        }
        pieces.push(own.slice(taken..));
        pieces
    }
}

/// Takes a frame without its length. Payloads are slices of it.
pub(crate) fn decode(mut frame: Bytes) -> Result<(u64, Vec<Message>), String> {
    if frame.try_get_u32_le().ok() != Some(crc32fast::hash(&frame)) {
        return Err("a frame does not match its checksum".to_owned());
    }
    let (catalog_index, mut messages) =
        (frame.try_get_u64_le().map_err(|_| "a frame ends early")?, Vec::new());
    while !frame.is_empty() {
        let (mut message, rest): (Message, _) = postcard::take_from_bytes(&frame)
            .map_err(|error| format!("a message cannot be read: {error}"))?;
        frame.advance(frame.len() - rest.len());
        let mut is_whole = true;
        message.payloads(|payload| match frame.try_get_u32_le() {
            Ok(length) if length as usize <= frame.len() => *payload = frame.split_to(length as usize),
            _ => is_whole = false,
        });
        messages.push(is_whole.then_some(message).ok_or("a payload runs past its frame")?);
    }
    Ok((catalog_index, messages))
}
