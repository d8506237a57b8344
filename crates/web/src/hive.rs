//! The pages of an LLAP daemon, in Hive's layouts.

use std::fmt::Write;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use llap_stages::Readings;
use serde_json::json;

use crate::{Answer, Request, Site, json};

pub fn status(site: &Site) -> Response {
    let Readings { uptime_ms, version, .. } = site.engine.own_member().readings.unwrap_or_default();
    let text = format!(r#"{{"status":"STARTED","uptime":{uptime_ms},"build":"llap {version}"}}"#);
    ([(CONTENT_TYPE, "application/json")], text).into_response()
}

/// A coordinator lists the daemons that answer it, and a daemon those that are registered with it.
pub fn peers(request: &Request) -> Answer {
    let Site { engine, options, .. } = &*request.site;
    let peer = |host: &str, port: u16, readings: Option<&Readings>| {
        let resource =
            readings.map(|it| json!({"vcores": it.executors, "memory": it.memory_limit_bytes >> 20}));
        json!({"identity": format!("{host}:{port}"), "host": host, "management-port": port, "rpc-port": port,
            "shuffle-port": port, "resource": resource.unwrap_or(json!({}))})
    };
    let (members, own_port) = (engine.members(), options.membership.as_ref().map_or(0, |it| it.port));
    let own = peer(&options.host, own_port, members[0].readings.as_ref());
    let mut peers: Vec<_> = match &options.membership {
        Some(membership) => {
            let is_own =
                |host: &str, port| port == own_port && (host == options.host || host == members[0].host);
            let others = (membership.peers)().into_iter().filter(|(host, port)| !is_own(host, *port));
            others.map(|(host, port)| peer(&host, port, None)).collect()
        }
        None => {
            members[1..].iter().map(|it| peer(&it.host, it.port.unwrap_or(0), it.readings.as_ref())).collect()
        }
    };
    let identity = own["identity"].clone();
    peers.extend((members[0].role != "coordinator").then_some(own));
    let hosts = engine.cluster_setting("hive.llap.daemon.service.hosts");
    json(
        json!({"dynamic": hosts.is_some_and(|it| it.starts_with('@')), "identity": identity, "peers": peers}),
    )
}

pub fn conf(request: &Request) -> Answer {
    let settings = request.session().monitor().settings().into_iter().map(|it| (it.name, it.value));
    let text = llap_session::site_file(&settings.collect())?;
    Ok(([(CONTENT_TYPE, "text/xml; charset=utf-8")], text).into_response())
}

pub fn iomem(request: &Request) -> Answer {
    let readings = request.session().monitor().own_member_with_holdings().readings.unwrap_or_default();
    let Readings { cache, memory_limit_bytes, resident_bytes, query_bytes, .. } = readings;
    let mut text = format!(
        "Memory: {resident_bytes} bytes resident of {memory_limit_bytes}, {query_bytes} held by queries\n\
         Cache: {} bytes used of {}, in {} entries; {} hits, {} misses, {} evictions\n",
        cache.used_bytes, cache.capacity_bytes, cache.entries, cache.hits, cache.misses, cache.evictions
    );
    if let Some(disk) = readings.disk_cache {
        let _ = writeln!(
            text,
            "Disk cache: {} bytes; {} hits, {} misses",
            disk.capacity_bytes, disk.hits, disk.misses
        );
    }
    for of_table in readings.holdings.chunk_by(|left, right| left.table == right.table) {
        let bytes: u64 = of_table.iter().map(|holding| holding.bytes).sum();
        let _ = writeln!(text, "\n{}: {bytes} bytes", of_table[0].table);
        for holding in of_table {
            let column = holding.column.as_deref().map_or(String::new(), |name| format!(" of {name}"));
            let _ = writeln!(
                text,
                "  {}{column}: {} bytes in {} entries",
                holding.kind.name(),
                holding.bytes,
                holding.entries
            );
        }
    }
    Ok(text.into_response())
}
