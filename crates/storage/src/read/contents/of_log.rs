//! The contents of a Delta table, for which nothing is listed: its log names the files, which never change.

use std::sync::Arc;

use foldhash::HashMap;
use llap_core::{Result, array};
use llap_formats::Settings;
use llap_store::Stores;

use super::{Contents, ListedPartition, Readings, placed_files};
use crate::delta::{View, logged_entry, partition_texts};
use crate::read::derived::Origins;
use crate::read::file::DataFile;
use crate::read::group::PlacedGroup;
use crate::read::lasting::Lasting;
use crate::read::listing::Listing;
use crate::read::regroup::regroup;

impl Contents {
    /// Takes from `old` the files, groups and masks that are the same, and so what is cached of them.
    pub(crate) fn of_log(
        view: &View,
        old: Option<&Self>,
        stores: &Arc<Stores>,
        lasting: Option<&Lasting>,
    ) -> Result<Self> {
        let (stored, root) = (view.stored_table(), &view.state.root);
        let old_files = old.iter().flat_map(|old| &old.partitions).flat_map(|it| &it.listing.files);
        // A feed may have a file twice, and then needs two.
        let mut old_files: HashMap<_, _> = old_files.map(|file| (&file.location, file)).collect();
        let old_readings = old.map_or(&[][..], |old| &old.readings);
        let mut readings =
            Readings { table: &stored, settings: &Settings::default(), old: old_readings, used: Vec::new() };
        let (mut listed, mut keys, mut logged) = (Vec::new(), Vec::new(), HashMap::default());
        for partition in view.partitions()? {
            let mut files = Vec::new();
            for (action, rows) in partition.files {
                let entry = logged_entry(&action, root)?;
                let same = old_files.remove(&entry.location).filter(|old| old.entry() == Some(&entry));
                let file = same.cloned().unwrap_or_else(|| Arc::new(DataFile::remote(entry, stores, None)));
                logged.insert(file.id, rows);
                files.push(file);
            }
            listed.push(ListedPartition {
                values: partition_texts(&view.table, &partition.values),
                listing: Arc::new(Listing::of_files(files)),
                directory: root.clone(),
                reading: readings.find(view.storage_for(&stored, partition.change_type))?,
            });
            keys.push(partition.values);
        }

        let (files, lasting) = (placed_files(&listed), lasting.filter(|_| view.is_present()));
        let recalled =
            lasting.filter(|_| old.is_none()).map(|it| it.recall_groups(stored.id, &files, stores));
        let old_groups = old.map_or(recalled.as_deref().unwrap_or_default(), |old| &old.groups);
        let mut groups = regroup(stored.id, &files, old_groups);
        let id = |placed: &PlacedGroup| placed.group.id;
        if let Some(lasting) = lasting.filter(|_| groups.iter().map(id).ne(old_groups.iter().map(id))) {
            lasting.keep_groups(&groups);
        }
        let old_origins: HashMap<_, _> =
            old_groups.iter().filter_map(|old| Some((old.group.id, old.origins.as_deref()?))).collect();
        for PlacedGroup { group, origins, .. } in &mut groups {
            let logged = group.files.iter().map(|file| logged.remove(&file.id)).collect();
            *origins = Some(Arc::new(Origins::of_log(logged, old_origins.get(&group.id).copied())));
        }

        let columns = view.table.partition_columns.iter().enumerate();
        let values =
            columns.map(|(at, it)| array::from_values(&it.data_type, keys.iter().map(|key| &key[at])));
        // A copy, since the view stays for as long as others hold its table.
        let table = Arc::new(llap_core::Table::clone(&view.table));
        Ok(Self {
            readings: readings.used.into_iter().map(|(_, reading)| reading).collect(),
            partitions: listed,
            ..Self::of_groups(table, values.collect(), groups, root.is_remote())
        })
    }
}
