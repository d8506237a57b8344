//! How a client's calls reach a server: on one binary connection, or each in an HTTP request.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine};
use llap_kerberos::{Login, Quality, sasl};
use llap_thrift::{Message, Stream, Transport, malformed};

use crate::ConnectOptions;
use crate::protocol::THRIFT_MEDIA_TYPE;

/// A reply holds at most the rows that we asked for, however wide they are.
const MAX_REPLY_BYTES: usize = 4 << 30;
const MAX_HEAD_BYTES: u64 = 1 << 17;
const MAX_HEADERS: usize = 100;
const MAX_REASON_CHARS: usize = 200;
const OK: u16 = 200;
const UNAUTHORIZED: u16 = 401;

pub enum Channel {
    Binary(Transport),
    Http(Box<Http>),
}

pub struct Http {
    options: ConnectOptions,
    /// The start of each request, up to its credentials.
    head: String,
    /// `None` once it cannot carry another request.
    connection: Option<BufReader<Stream>>,
    /// A balancer may add its own to the server's.
    cookies: BTreeMap<String, String>,
}

#[derive(Debug, Default, PartialEq)]
struct Response {
    status: u16,
    cookies: Vec<(String, String)>,
    ends_connection: bool,
    body: Vec<u8>,
}

impl Channel {
    pub fn open(options: &ConnectOptions) -> io::Result<Self> {
        if let Some(path) = &options.http_path {
            return Ok(Self::Http(Box::new(Http::new(options, path)?)));
        }
        let mut transport = Transport::new(connect(options)?);
        if let Some(principal) = &options.principal {
            let qualities = Quality::ALL.into_iter().filter(|quality| *quality >= options.least_protection);
            sasl::log_in(&mut transport, &Login::Kinit, principal, &qualities.collect::<Vec<_>>())?;
        } else if !options.is_nosasl {
            transport.log_in(&options.user, &options.password)?;
        }
        Ok(Self::Binary(transport))
    }

    pub fn exchange(&mut self, call: &Message) -> io::Result<Message> {
        match self {
            Self::Binary(transport) => transport.send(call).and_then(|()| transport.receive(MAX_REPLY_BYTES)),
            Self::Http(http) => http.exchange(call),
        }
    }
}

impl Http {
    fn new(options: &ConnectOptions, path: &str) -> io::Result<Self> {
        let ConnectOptions { host, port, .. } = options;
        if ![host, path].iter().all(|text| text.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(malformed("the host and the httpPath must be ASCII without spaces"));
        }
        let host = if host.contains(':') { format!("[{host}]") } else { host.clone() };
        let head = format!(
            "POST /{} HTTP/1.1\r\nHost: {host}:{port}\r\nContent-Type: {THRIFT_MEDIA_TYPE}\r\nX-XSRF-HEADER: true\r\n",
            path.trim_start_matches('/')
        );
        Ok(Self { options: options.clone(), head, connection: None, cookies: BTreeMap::new() })
    }

    fn exchange(&mut self, call: &Message) -> io::Result<Message> {
        let mut body = Vec::new();
        call.write(&mut body);
        let has_cookie = !self.cookies.is_empty();
        let mut response = self.post(&body, !has_cookie)?;
        // A refused call has not run, so it can be sent again.
        if response.status == UNAUTHORIZED && has_cookie {
            response = self.post(&body, true)?;
        }
        if response.status == OK {
            return Message::read(&mut &response.body[..], MAX_REPLY_BYTES);
        }
        let text = String::from_utf8_lossy(&response.body);
        let reason: String = text.chars().take_while(|it| !it.is_control()).take(MAX_REASON_CHARS).collect();
        Err(io::Error::new(io::ErrorKind::PermissionDenied, format!("HTTP {}: {reason}", response.status)))
    }

    fn post(&mut self, body: &[u8], logs_in: bool) -> io::Result<Response> {
        let mut head = format!("{}Content-Length: {}\r\n", self.head, body.len());
        if logs_in {
            head += &format!("Authorization: {}\r\n", self.credentials()?);
        }
        if !self.cookies.is_empty() {
            let pairs: Vec<_> = self.cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
            head += &format!("Cookie: {}\r\n", pairs.join("; "));
        }
        let mut connection = match self.connection.take().filter(|it| !it.get_ref().is_closed()) {
            Some(connection) => connection,
            None => BufReader::new(connect(&self.options)?),
        };
        connection.get_mut().write_all(&[head.as_bytes(), b"\r\n", body].concat())?;
        connection.get_mut().flush()?;
        let mut response = Response::read(&mut connection)?;
        self.cookies.extend(response.cookies.drain(..).filter(|_| !self.options.refuses_cookies));
        self.connection = (!response.ends_connection).then_some(connection);
        Ok(response)
    }

    fn credentials(&self) -> io::Result<String> {
        let ConnectOptions { user, password, principal, .. } = &self.options;
        Ok(match principal {
            Some(principal) => {
                format!("Negotiate {}", BASE64_STANDARD.encode(Login::Kinit.token_for(principal)?))
            }
            None => format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))),
        })
    }
}

impl Response {
    fn read(input: &mut dyn BufRead) -> io::Result<Self> {
        let head = read_lines(input)?;
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Response::new(&mut headers);
        if !parsed.parse(&head).is_ok_and(|status| status.is_complete()) {
            return Err(malformed("the other side does not speak HTTP; it may expect TLS or binary Thrift"));
        }
        let mut response = Self { status: parsed.code.unwrap_or_default(), ..Self::default() };
        let (mut len, mut is_chunked) = (None, false);
        for header in parsed.headers.iter() {
            let value = String::from_utf8_lossy(header.value);
            match header.name.to_ascii_lowercase().as_str() {
                "content-length" => {
                    len = Some(value.parse().map_err(|_| malformed("a length is malformed"))?)
                }
                "transfer-encoding" => is_chunked = value.eq_ignore_ascii_case("chunked"),
                "connection" => response.ends_connection = value.eq_ignore_ascii_case("close"),
                "set-cookie" => {
                    let pair = value.split(';').next().and_then(|pair| pair.split_once('='));
                    response.cookies.extend(pair.map(|(name, value)| (name.to_owned(), value.to_owned())));
                }
                _ => {}
            }
        }
        match len {
            _ if is_chunked => response.read_chunks(input)?,
            Some(len) => response.read_body(input, len)?,
            None => {
                input.take(MAX_REPLY_BYTES as u64).read_to_end(&mut response.body)?;
                response.ends_connection = true;
            }
        }
        Ok(response)
    }

    fn read_chunks(&mut self, input: &mut dyn BufRead) -> io::Result<()> {
        loop {
            let mut line = Vec::new();
            input.take(MAX_HEAD_BYTES).read_until(b'\n', &mut line)?;
            match httparse::parse_chunk_size(&line) {
                // Trailers follow.
                Ok(httparse::Status::Complete((_, 0))) => return read_lines(input).map(drop),
                Ok(httparse::Status::Complete((_, len))) => self.read_body(input, len)?,
                _ => return Err(malformed("a chunk is malformed")),
            }
            input.read_exact(&mut [0; "\r\n".len()])?;
        }
    }

    fn read_body(&mut self, input: &mut dyn BufRead, len: u64) -> io::Result<()> {
        if len > (MAX_REPLY_BYTES - self.body.len()) as u64 {
            return Err(malformed("the reply is too large"));
        }
        let is_whole = input.take(len).read_to_end(&mut self.body)? as u64 == len;
        if is_whole { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}

/// Up to and with an empty one.
fn read_lines(input: &mut dyn BufRead) -> io::Result<Vec<u8>> {
    let (mut input, mut lines) = (input.take(MAX_HEAD_BYTES), Vec::new());
    while input.read_until(b'\n', &mut lines)? > "\r\n".len() {}
    if lines.is_empty() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(lines) }
}

fn connect(options: &ConnectOptions) -> io::Result<Stream> {
    let socket = TcpStream::connect((options.host.as_str(), options.port))?;
    let tls = options.uses_tls.then(|| llap_auth::tls::client_config(options.authority_file.as_deref()));
    let tls = tls.transpose().map_err(|error| io::Error::other(error.to_string()))?;
    Stream::connect(socket, tls.map(|tls| (tls, options.host.as_str())))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHUNKED: &[u8] =
        b"HTTP/1.1 200 OK\r\nSet-Cookie: a=b=c; Path=/\r\nTransfer-Encoding: chunked\r\n\r\n\
        3\r\none\r\nA;x=y\r\n0123456789\r\n0\r\nTrailer: 1\r\n\r\n";

    #[test]
    fn reads_each_kind_of_body_and_no_further() {
        let all =
            [CHUNKED, b"HTTP/1.1 401 No\r\nContent-Length: 2\r\n\r\nno", b"HTTP/1.0 200 OK\r\n\r\nrest"]
                .concat();
        let mut input = &all[..];
        let [first, second, third] = [(); 3].map(|()| Response::read(&mut input).unwrap());
        assert_eq!((first.body, first.cookies), (b"one0123456789".into(), vec![("a".into(), "b=c".into())]));
        assert_eq!(second, Response { status: 401, body: b"no".into(), ..Response::default() });
        assert_eq!((third.body, third.ends_connection), (b"rest".into(), true));
    }

    #[test]
    fn fuzz_damaged_responses() {
        let iterations = std::env::var("LLAP_FUZZ_ITERATIONS").map_or(2000, |count| count.parse().unwrap());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..iterations {
            let mut bytes = CHUNKED.to_vec();
            let (from, to) = (random.usize(..bytes.len()), random.usize(..bytes.len()));
            bytes[to] = if random.bool() { bytes[from] } else { random.u8(..) };
            bytes.truncate(random.usize(..2 * bytes.len()));
            assert!(Response::read(&mut &bytes[..]).map_or(0, |response| response.body.len()) <= bytes.len());
        }
    }
}
