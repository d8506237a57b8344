//! Hadoop's compression codecs. Streams of one codec may follow each other, and read as one.

use std::io::{self, BufRead, Read, Write};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use llap_core::{Error, Result};

/// A block of a file is decompressed whole, so a small file must not ask for more than this.
const MOST_BLOCK_BYTES: u64 = 1 << 30;
/// Hadoop reads Snappy and LZ4 through a buffer of 256 KB.
const CHUNK_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Codec {
    Deflate,
    Gzip,
    Bzip2,
    Snappy,
    Lz4,
    Zstd,
}

/// Each codec's class and the extension of its text files.
const NAMES: [(Codec, &str, &str); 7] = [
    (Codec::Deflate, "DefaultCodec", ".deflate"),
    (Codec::Deflate, "DeflateCodec", ".deflate"),
    (Codec::Gzip, "GzipCodec", ".gz"),
    (Codec::Bzip2, "BZip2Codec", ".bz2"),
    (Codec::Snappy, "SnappyCodec", ".snappy"),
    (Codec::Lz4, "Lz4Codec", ".lz4"),
    (Codec::Zstd, "ZStandardCodec", ".zst"),
];

impl Codec {
    pub fn of_class(class: &str) -> Result<Self> {
        let name = class.strip_prefix("org.apache.hadoop.io.compress.");
        let known = NAMES.iter().find(|(_, known, _)| Some(*known) == name);
        known.map(|(codec, ..)| *codec).ok_or_else(|| Error::unsupported(format!("The codec {class}")))
    }

    pub(crate) fn of_file(name: &str) -> Result<Option<Self>> {
        if name.ends_with(".lzo") || name.ends_with(".lzo_deflate") {
            return Err(Error::unsupported(format!("The LZO compression of {name}")));
        }
        Ok(NAMES.iter().find(|(.., extension)| name.ends_with(extension)).map(|(codec, ..)| *codec))
    }

    pub(crate) fn extension(self) -> &'static str {
        NAMES.iter().find(|(codec, ..)| *codec == self).map_or("", |(.., extension)| extension)
    }

    pub(crate) fn reader<'a>(self, input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        let input: Box<dyn BufRead + 'a> = Box::new(input);
        Ok(match self {
            Self::Deflate => Box::new(ZlibStreams(ZlibDecoder::new(input))),
            Self::Gzip => Box::new(MultiGzDecoder::new(input)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Snappy | Self::Lz4 => {
                Box::new(Chunks { codec: self, input, chunk: io::Cursor::default(), left_in_block: 0 })
            }
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
        })
    }

    pub(crate) fn decompress(self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        read_block(&mut self.reader(bytes)?)
    }

    /// One whole stream.
    pub(crate) fn compress(self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        let level = flate2::Compression::default();
        match self {
            Self::Deflate => flate2::bufread::ZlibEncoder::new(bytes, level).read_to_end(&mut out)?,
            Self::Gzip => flate2::bufread::GzEncoder::new(bytes, level).read_to_end(&mut out)?,
            Self::Bzip2 => {
                bzip2::bufread::BzEncoder::new(bytes, bzip2::Compression::best()).read_to_end(&mut out)?
            }
            Self::Zstd => return zstd::bulk::compress(bytes, 0),
            Self::Snappy | Self::Lz4 => {
                for chunk in bytes.chunks(CHUNK_BYTES) {
                    let packed = match self {
                        Self::Snappy => snap::raw::Encoder::new().compress_vec(chunk)?,
                        _ => lz4_flex::block::compress(chunk),
                    };
                    out.extend(
                        [chunk.len(), packed.len()].map(|length| (length as u32).to_be_bytes()).concat(),
                    );
                    out.write_all(&packed)?;
                }
                return Ok(out);
            }
        };
        Ok(out)
    }
}

pub(crate) fn read_block(input: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut block = Vec::new();
    if input.take(MOST_BLOCK_BYTES).read_to_end(&mut block)? as u64 == MOST_BLOCK_BYTES {
        return Err(io::Error::other("it has a block of over 1 GB"));
    }
    Ok(block)
}

/// Snappy with no framing. Its best ratio is under 32, which bounds what a length may claim.
pub(crate) fn raw_snappy(packed: &[u8]) -> io::Result<Vec<u8>> {
    if snap::raw::decompress_len(packed)? / 32 > packed.len() {
        return Err(io::Error::other("a Snappy block claims more bytes than it can hold"));
    }
    Ok(snap::raw::Decoder::new().decompress_vec(packed)?)
}

struct ZlibStreams<'a>(ZlibDecoder<Box<dyn BufRead + 'a>>);

impl Read for ZlibStreams<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.0.read(buffer)?;
            if count > 0 || buffer.is_empty() || self.0.get_mut().fill_buf()?.is_empty() {
                return Ok(count);
            }
            let input = std::mem::replace(self.0.get_mut(), Box::new(io::empty()));
            self.0.reset(input);
        }
    }
}

/// Hadoop's framing: a block is its plain length, then chunks that each follow their packed length.
struct Chunks<'a> {
    codec: Codec,
    input: Box<dyn BufRead + 'a>,
    chunk: io::Cursor<Vec<u8>>,
    left_in_block: usize,
}

impl Chunks<'_> {
    fn length(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.input.read_exact(&mut bytes)?;
        Ok(u32::from_be_bytes(bytes) as usize)
    }

    fn next_chunk(&mut self) -> io::Result<Vec<u8>> {
        let length = self.length()?;
        let packed = read_block(&mut self.input.by_ref().take(length as u64))?;
        if packed.len() < length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        match self.codec {
            Codec::Snappy => raw_snappy(&packed),
            _ => lz4_flex::block::decompress(&packed, self.left_in_block.min(length * 255))
                .map_err(io::Error::other),
        }
    }
}

impl Read for Chunks<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.fill_buf()?.is_empty() {
            if self.left_in_block > 0 {
                let chunk = self.next_chunk()?;
                let left = self.left_in_block.checked_sub(chunk.len());
                self.left_in_block = left.ok_or_else(|| io::Error::other("a chunk overruns its block"))?;
                self.chunk = io::Cursor::new(chunk);
            } else if self.input.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                self.left_in_block = self.length()?;
            }
        }
        self.chunk.read(buffer)
    }
}
