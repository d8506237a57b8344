//! Thrift messages on a stream: bare (NOSASL), or in frames after a SASL handshake.
//!
//! Each message leaves in one write with `TCP_NODELAY` set, so no reply waits for an acknowledgement.

use std::io::{self, BufRead, BufReader, Cursor, Read, Write};
use std::net::TcpStream;

use crate::Stream;
use crate::codec::{Decoder, Message, malformed, write_bytes, write_sized};

const MAX_HANDSHAKE_BYTES: usize = 1 << 16;
/// A larger output buffer is not kept for the next message.
const KEPT_BUFFER_BYTES: usize = 1 << 20;

/// The status byte of a SASL negotiation message.
#[derive(Clone, Copy)]
pub enum Sasl {
    Start = 1,
    Ok = 2,
    Bad = 3,
    Error = 4,
    Complete = 5,
}

/// A SASL security layer, which signs or encrypts each frame.
pub trait Protection: Send {
    /// The most that the other side takes in one frame, before wrapping. It is not 0.
    fn frame_bytes(&self) -> usize;
    fn wrap(&mut self, bytes: &[u8]) -> io::Result<Vec<u8>>;
    fn unwrap(&mut self, frame: &[u8]) -> io::Result<Vec<u8>>;
}

pub struct Transport {
    input: Input,
    output: Vec<u8>,
}

impl Transport {
    /// Messages are bare until [`Transport::begin_frames`].
    pub fn new(stream: Stream) -> Self {
        let input = Input { stream: BufReader::with_capacity(1 << 16, stream), framing: Framing::None };
        Self { input, output: Vec::new() }
    }

    /// Whether the client begins with a handshake. A bare Thrift message starts with 0x80.
    pub fn is_offered_sasl(&mut self) -> io::Result<bool> {
        let first = self.input.stream.fill_buf()?.first().ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(*first == Sasl::Start as u8)
    }

    /// The client's side of SASL PLAIN.
    pub fn log_in(&mut self, user: &str, password: &str) -> io::Result<()> {
        let credentials = format!("\0{user}\0{password}");
        self.send_sasl(&[(Sasl::Start, b"PLAIN"), (Sasl::Complete, credentials.as_bytes())])?;
        self.receive_sasl()?;
        self.begin_frames(None);
        Ok(())
    }

    /// The payload of a negotiation message. The other side's refusal is `PermissionDenied`.
    pub fn receive_sasl(&mut self) -> io::Result<Vec<u8>> {
        let mut decoder = Decoder { input: &mut self.input, budget_bytes: MAX_HANDSHAKE_BYTES };
        let [status] = decoder.array()?;
        if !(Sasl::Start as u8..=Sasl::Complete as u8).contains(&status) {
            return Err(malformed("the other side does not speak SASL; it may expect TLS or HTTP"));
        }
        let payload = decoder.bytes()?;
        if status == Sasl::Bad as u8 || status == Sasl::Error as u8 {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, String::from_utf8_lossy(&payload)));
        }
        // Python sends its last payload with `Ok`, Java with `Complete`.
        Ok(payload)
    }

    pub fn send_sasl(&mut self, messages: &[(Sasl, &[u8])]) -> io::Result<()> {
        for (status, payload) in messages {
            self.output.push(*status as u8);
            write_bytes(&mut self.output, payload);
        }
        self.flush()
    }

    /// Ends the handshake.
    pub fn begin_frames(&mut self, protection: Option<Box<dyn Protection>>) {
        self.input.framing = match protection {
            Some(protection) => Framing::Protected { protection, frame: Cursor::default(), budget_bytes: 0 },
            None => Framing::Clear { left: 0 },
        };
    }

    pub fn stream(&mut self) -> &mut Stream {
        self.input.stream.get_mut()
    }

    pub fn socket(&self) -> &TcpStream {
        self.input.stream.get_ref().socket()
    }

    /// Whether the other side has hung up. Never blocks.
    pub fn is_closed(&self) -> bool {
        self.input.stream.get_ref().is_closed()
    }

    /// Whether input, or its end, comes within `patience`. If not, the output buffer is freed.
    pub fn stirs_within(&mut self, patience: std::time::Duration) -> io::Result<bool> {
        if matches!(&self.input.framing, Framing::Protected { frame, .. } if frame.position() < frame.get_ref().len() as u64)
        {
            return Ok(true);
        }
        self.socket().set_read_timeout(Some(patience))?;
        let filled = self.input.stream.fill_buf().map(drop);
        self.socket().set_read_timeout(None)?;
        match filled {
            Err(cause) if matches!(cause.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                self.output = Vec::new();
                Ok(false)
            }
            filled => filled.map(|()| true),
        }
    }

    pub fn receive(&mut self, budget_bytes: usize) -> io::Result<Message> {
        if let Framing::Protected { budget_bytes: of_frames, .. } = &mut self.input.framing {
            *of_frames = budget_bytes;
        }
        Message::read(&mut self.input, budget_bytes)
    }

    pub fn send(&mut self, message: &Message) -> io::Result<()> {
        match &mut self.input.framing {
            Framing::None => message.write(&mut self.output),
            Framing::Clear { .. } => write_sized(&mut self.output, |out| message.write(out)),
            Framing::Protected { protection, .. } => {
                let mut bytes = Vec::new();
                message.write(&mut bytes);
                for piece in bytes.chunks(protection.frame_bytes()) {
                    write_bytes(&mut self.output, &protection.wrap(piece)?);
                }
            }
        }
        self.flush()
    }

    fn flush(&mut self) -> io::Result<()> {
        let stream = self.input.stream.get_mut();
        let written = stream.write_all(&self.output).and_then(|()| stream.flush());
        self.output.clear();
        self.output.shrink_to(KEPT_BUFFER_BYTES);
        written
    }
}

/// The bytes that arrive, without the frames around them.
struct Input {
    stream: BufReader<Stream>,
    framing: Framing,
}

enum Framing {
    None,
    /// Such a frame is never held whole, so its stated length needs no limit.
    Clear {
        left: usize,
    },
    /// A frame is unwrapped whole, and so may be as large as the message that is being read.
    Protected {
        protection: Box<dyn Protection>,
        frame: Cursor<Vec<u8>>,
        budget_bytes: usize,
    },
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.framing {
            Framing::None => self.stream.read(buffer),
            Framing::Clear { left } => {
                while *left == 0 {
                    let mut header = [0; 4];
                    self.stream.read_exact(&mut header)?;
                    *left = u32::from_be_bytes(header) as usize;
                }
                let wanted = buffer.len().min(*left);
                let len = self.stream.read(&mut buffer[..wanted])?;
                *left -= len;
                Ok(len)
            }
            Framing::Protected { protection, frame, budget_bytes } => {
                while frame.fill_buf()?.is_empty() {
                    let wrapped = Decoder { input: &mut self.stream, budget_bytes: *budget_bytes }.bytes()?;
                    *frame = Cursor::new(protection.unwrap(&wrapped)?);
                }
                frame.read(buffer)
            }
        }
    }
}
