//! Takes the jars and files of users' code to the daemons. A task names them by digest, and a daemon asks
//! for those that it lacks as it does for manifests, so each is sent to it once.

use std::collections::BTreeSet;

use llap_core::Result;
use llap_plan::{Query, walk};
use llap_storage::Export;
use llap_workers::resources::{self, Digest};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct Parcel {
    digest: Digest,
    bytes: Option<Vec<u8>>,
}

/// Those of the query's routines, and of the formats of its tables.
pub(crate) fn needed<'a>(query: &Query, tables: impl Iterator<Item = &'a Export>) -> BTreeSet<Digest> {
    let mut digests: BTreeSet<_> = tables.flat_map(Export::jars).collect();
    walk::routines(query, &mut |it| digests.extend(it.program.sandbox.resources.iter().map(|it| it.digest)));
    digests
}

/// `asked` holds the ids that [`unpack`] has given.
pub(crate) fn pack(digests: &BTreeSet<Digest>, asked: &[u64]) -> Result<Vec<Parcel>> {
    let parcel = |digest: &Digest| {
        let bytes = asked.contains(&id(digest)).then(|| resources::read(digest)).transpose()?;
        Ok(Parcel { digest: *digest, bytes })
    };
    digests.iter().map(parcel).collect()
}

/// Gives the ids of those that this process still lacks.
pub(crate) fn unpack(parcels: &[Parcel]) -> Result<Vec<u64>> {
    for bytes in parcels.iter().flat_map(|parcel| &parcel.bytes) {
        resources::keep(bytes)?;
    }
    Ok(parcels.iter().filter(|it| !resources::has(&it.digest)).map(|it| id(&it.digest)).collect())
}

/// Were it also a table's id, both would be sent.
fn id(digest: &Digest) -> u64 {
    u64::from_le_bytes(digest.as_chunks().0[0])
}
