//! What `_HOST` stands for in the name of a principal.

use std::ffi::{CStr, CString};
use std::net::IpAddr;
use std::ptr::{null, null_mut};

/// As in Hadoop, `_HOST` counts only as the whole second component.
pub fn with_host(principal: &str, host: &str) -> String {
    match principal.split_once("/_HOST") {
        Some((service, realm)) if realm.is_empty() || realm.starts_with('@') => {
            format!("{service}/{}{realm}", host.to_lowercase())
        }
        _ => principal.to_owned(),
    }
}

/// The host of our own principals: the name that we listen on, or else the machine's full name.
pub fn own_host(bind_host: Option<&str>) -> String {
    match bind_host.filter(|host| host.parse::<IpAddr>().is_err()) {
        Some(name) => name.to_owned(),
        None => canonical_host(&rustix::system::uname().nodename().to_string_lossy()),
    }
}

/// The name that the resolver ends at, as `hostname -f` finds it. If there is none, `host`.
pub fn canonical_host(host: &str) -> String {
    let Ok(name) = CString::new(host) else { return host.to_owned() };
    // SAFETY: zeroes are valid hints. After a success the list has an entry, whose name is null or a C
    // string, and is copied before the list is freed.
    let canonical = unsafe {
        let hints = libc::addrinfo { ai_flags: libc::AI_CANONNAME, ..std::mem::zeroed() };
        let mut list = null_mut();
        if libc::getaddrinfo(name.as_ptr(), null(), &hints, &mut list) != 0 {
            return host.to_owned();
        }
        let found = (*list).ai_canonname;
        let canonical = (!found.is_null()).then(|| CStr::from_ptr(found).to_string_lossy().into_owned());
        libc::freeaddrinfo(list);
        canonical
    };
    canonical.unwrap_or_else(|| host.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_component_is_replaced() {
        assert_eq!(with_host("hive/_HOST@A.COM", "Node1.a.com"), "hive/node1.a.com@A.COM");
        assert_eq!(with_host("zookeeper/_HOST", "b"), "zookeeper/b");
        for principal in ["hive/_HOSTS@A.COM", "_HOST@A.COM", "hive/c@A.COM"] {
            assert_eq!(with_host(principal, "b"), principal);
        }
    }
}
