//! Kafka's compression codecs. Output is capped, since a few bytes can claim gigabytes.

use std::io::{self, Read, Write};

use super::BatchError;

/// The most that one batch's records may decompress to.
pub const DECOMPRESSED_BYTES_MAX: usize = 128 << 20;

/// Java and kafka-python frame snappy in blocks behind this; librdkafka sends one raw block.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_HEADER_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Codec {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Codec {
    pub const ALL: [Codec; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub(super) fn from_number(number: i16) -> Result<Self, BatchError> {
        Self::ALL.get(number as usize).copied().ok_or(BatchError::UnknownCodec(number))
    }

    pub(super) fn decompress<'a>(
        self,
        body: &'a [u8],
        out: &'a mut Vec<u8>,
        bytes_max: usize,
    ) -> Result<&'a [u8], BatchError> {
        out.clear();
        match self {
            Self::None => return Ok(body),
            Self::Gzip => read_capped(flate2::bufread::MultiGzDecoder::new(body), out, bytes_max)?,
            Self::Snappy if body.starts_with(XERIAL_MAGIC) => xerial_blocks(body, out, bytes_max)?,
            Self::Snappy => snappy_block(body, out, bytes_max)?,
            Self::Lz4 => read_capped(lz4_flex::frame::FrameDecoder::new(body), out, bytes_max)?,
            Self::Zstd => read_capped(zstd::Decoder::with_buffer(body).map_err(damaged)?, out, bytes_max)?,
        }
        Ok(out)
    }

    /// Appends the compressed form of `records` to `out`.
    pub(super) fn compress(self, records: &[u8], out: &mut Vec<u8>) {
        self.try_compress(records, out).expect("compressing into memory cannot fail");
    }

    fn try_compress(self, records: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::None => out.write_all(records),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::default());
                encoder.write_all(records)?;
                encoder.try_finish()
            }
            Self::Snappy => out.write_all(&snap::raw::Encoder::new().compress_vec(records)?),
            Self::Lz4 => {
                let blocks =
                    lz4_flex::frame::FrameInfo::new().block_size(lz4_flex::frame::BlockSize::Max64KB);
                let mut encoder = lz4_flex::frame::FrameEncoder::with_frame_info(blocks, out);
                encoder.write_all(records)?;
                Ok(encoder.try_finish()?)
            }
            Self::Zstd => out.write_all(&zstd::bulk::compress(records, zstd::DEFAULT_COMPRESSION_LEVEL)?),
        }
    }
}

fn damaged(cause: impl ToString) -> BatchError {
    BatchError::BadCompression(cause.to_string())
}

fn read_capped(decoder: impl Read, out: &mut Vec<u8>, bytes_max: usize) -> Result<(), BatchError> {
    let read = decoder.take(bytes_max as u64 + 1).read_to_end(out).map_err(damaged)?;
    if read > bytes_max { Err(BatchError::DecompressesTooLarge) } else { Ok(()) }
}

fn xerial_blocks(body: &[u8], out: &mut Vec<u8>, bytes_max: usize) -> Result<(), BatchError> {
    let cut_short = || damaged("a snappy block is cut short");
    let mut rest = body.get(XERIAL_HEADER_BYTES..).ok_or_else(cut_short)?;
    while !rest.is_empty() {
        let (length, after) = rest.split_first_chunk().ok_or_else(cut_short)?;
        rest = after;
        let block = rest.split_off(..u32::from_be_bytes(*length) as usize).ok_or_else(cut_short)?;
        snappy_block(block, out, bytes_max)?;
    }
    Ok(())
}

fn snappy_block(block: &[u8], out: &mut Vec<u8>, bytes_max: usize) -> Result<(), BatchError> {
    let start = out.len();
    let end = start + snap::raw::decompress_len(block).map_err(damaged)?;
    if end > bytes_max {
        return Err(BatchError::DecompressesTooLarge);
    }
    out.resize(end, 0);
    snap::raw::Decoder::new().decompress(block, &mut out[start..]).map(drop).map_err(damaged)
}
