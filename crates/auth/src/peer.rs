//! Which operating-system user is at the other end of a loopback connection.
//!
//! The daemon reads and writes files with its own rights, so without authentication it serves only
//! its own user. Where the owner of a socket cannot be found, the answer is no.

use std::fs;
use std::net::{IpAddr, Ipv6Addr, SocketAddr, TcpStream};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

/// The kernel prints its table a page at a time, and can skip a row when others change meanwhile.
const ATTEMPTS: usize = 5;
const ESTABLISHED: &str = "01";

pub const REFUSAL: &str =
    "Permission denied: this daemon serves only the operating-system user who started it";

pub fn is_own_socket(socket: &TcpStream) -> bool {
    matches!((socket.peer_addr(), socket.local_addr()), (Ok(client), Ok(server)) if is_own_user(client, server))
}

pub fn is_own_user(client: SocketAddr, server: SocketAddr) -> bool {
    // Java connects to an IPv4 address from an IPv6 socket.
    let mut tables = ["/proc/net/tcp", "/proc/net/tcp6"].iter().cycle().take(2 * ATTEMPTS);
    let search = || tables.find_map(|path| find_owner(&fs::read_to_string(path).ok()?, client, server));
    ask_owner(client, server).or_else(search) == Some(rustix::process::geteuid().as_raw())
}

/// Asks the kernel about one socket, as `sock_diag(7)` describes. Not every kernel answers, but
/// printing its whole table for each of a thousand connections takes many seconds.
fn ask_owner(client: SocketAddr, server: SocketAddr) -> Option<u32> {
    const REQUEST_BYTES: u32 = 72;
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const NLM_F_REQUEST: u16 = 1;
    const AF_INET: u8 = 2;
    const IPPROTO_TCP: u8 = 6;
    const TCP_ESTABLISHED: u8 = 1;
    let (SocketAddr::V4(client), SocketAddr::V4(server)) = (client, server) else { return None };
    let (kind, flags) = (SOCK_DIAG_BY_FAMILY.to_ne_bytes(), NLM_F_REQUEST.to_ne_bytes());
    let header = [&REQUEST_BYTES.to_ne_bytes()[..], &kind, &flags, &[0; 8]].concat();
    let (protocol, any_state) = ([AF_INET, IPPROTO_TCP, 0, 0], [0xff; 4]);
    let ports = [client, server].map(|end| end.port().to_be_bytes()).concat();
    let addresses = [client, server].map(|end| [&end.ip().octets()[..], &[0; 12]].concat()).concat();
    let (any_interface, no_cookie) = ([0; 4], [0xff; 8]);
    let request =
        [&header[..], &protocol, &any_state, &ports, &addresses, &any_interface, &no_cookie].concat();

    let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::SOCK_DIAG));
    let kernel = rustix::net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol).ok()?;
    rustix::net::send(&kernel, &request, SendFlags::empty()).ok()?;
    let mut reply = [0; 512];
    rustix::net::recv(&kernel, &mut reply, RecvFlags::DONTWAIT).ok()?;
    let word = |start: usize| u32::from_ne_bytes(std::array::from_fn(|index| reply[start + index]));
    let (state, uid, inode) = (reply[17], word(80), word(84));
    (reply[4..6] == kind && state == TCP_ESTABLISHED && inode != 0).then_some(uid)
}

fn find_owner(table: &str, client: SocketAddr, server: SocketAddr) -> Option<u32> {
    table.lines().find_map(|line| {
        let fields: Vec<_> = line.split_ascii_whitespace().collect();
        let [_, local, remote, state, _, _, _, uid, _, inode, ..] = fields[..] else { return None };
        // A socket that its process has closed is listed as root's, whoever made it.
        let is_open = state == ESTABLISHED && inode != "0";
        (is_open && parse_address(local)? == client && parse_address(remote)? == server)
            .then(|| uid.parse().ok())?
    })
}

/// An address is printed as 32-bit words in the machine's byte order, then a colon and the port.
fn parse_address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let mut bytes = Vec::with_capacity(16);
    for start in (0..words.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let address = match <[u8; 4]>::try_from(bytes) {
        Ok(octets) => IpAddr::from(octets),
        Err(bytes) => Ipv6Addr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    Some(SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(all(test, target_os = "linux", target_endian = "little"))]
mod tests {
    use std::net::TcpListener;

    use super::*;

    fn owner(addresses: &str, state: &str, uid: u32, inode: u32) -> Option<u32> {
        let row = format!(" 1: {addresses} {state} 00000000:00000000 00:00000000 00000000 {uid} 0 {inode} 1");
        find_owner(&row, "127.0.0.1:40000".parse().unwrap(), "127.0.0.1:10000".parse().unwrap())
    }

    #[test]
    fn finds_the_clients_end_in_either_family() {
        assert_eq!(owner("0100007F:9C40 0100007F:2710", "01", 1000, 7), Some(1000));
        let mapped = "0000000000000000FFFF00000100007F";
        assert_eq!(owner(&format!("{mapped}:9C40 {mapped}:2710"), "01", 1001, 7), Some(1001));
    }

    #[test]
    fn ignores_our_own_end_other_addresses_and_closed_sockets() {
        assert_eq!(owner("0100007F:2710 0100007F:9C40", "01", 0, 7), None);
        assert_eq!(owner("0200007F:9C40 0100007F:2710", "01", 0, 7), None);
        assert_eq!(owner("0100007F:9C40 0100007F:2710", "05", 0, 0), None);
        assert_eq!(owner("0100007F:9C40 0100007F:2710", "01", 0, 0), None);
    }

    #[test]
    fn knows_a_connection_of_this_process_while_it_is_open() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (socket, _) = listener.accept().unwrap();
        assert!(is_own_socket(&socket));
        drop(client);
        assert!(!is_own_socket(&socket));
    }
}
