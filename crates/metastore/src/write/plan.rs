//! Turns a batch of changes into steps, and refuses beforehand whatever it can.
//!
//! Statistics are cleared first, so Hive never trusts old ones. What cannot be taken back comes last.

use std::collections::{BTreeMap, BTreeSet};

use llap_catalog::{Change, Partition, Statistics, TableDetails, database_not_found};
use llap_core::partition::partition_name;
use llap_core::{Code, Error, Result, Table, TableKind, TableName};

use super::Sequel;
use super::step::{Step, Target};
use crate::definition::{self, read_table, text, with_columns};
use crate::fields::table;
use crate::remote::{Identity, PAGE, Remote, is_plain};
use crate::tables::Tables;
use crate::{constraints, partitions, refusal, statistics};

/// With it, the metastore moves a renamed table's directory by itself.
const TRANSLATED: &str = "TRANSLATED_TO_EXTERNAL";

#[derive(Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub sequels: Vec<Sequel>,
    pub tables: Vec<Changed>,
}

/// A table that the batch touches.
pub struct Changed {
    pub id: u64,
    pub old: Table,
    /// `None` if it is dropped.
    pub new: Option<Table>,
    /// `None` if they stay as they are.
    pub statistics: Option<Option<Statistics>>,
}

/// All that a batch does to one table.
#[derive(Default)]
struct Edit<'a> {
    is_created: bool,
    is_dropped: bool,
    definition: Option<&'a Table>,
    details: Option<&'a TableDetails>,
    dropped: Vec<&'a Vec<String>>,
    added: Vec<&'a Partition>,
    /// Whether each partition is overwritten. A table without any counts as one.
    written: BTreeMap<&'a [String], bool>,
    statistics: Option<&'a Option<Statistics>>,
}

struct Planner<'a> {
    remote: &'a Remote,
    plan: Plan,
    /// The partitions that go, and those that come. Where both do, they are renamed or exchanged.
    going: Option<(Target, Vec<Partition>)>,
    coming: Vec<(Target, Vec<Partition>)>,
    drops: Vec<Target>,
}

pub fn plan(remote: &Remote, tables: &Tables, changes: &[Change]) -> Result<Plan> {
    let mut planner =
        Planner { remote, plan: Plan::default(), going: None, coming: Vec::new(), drops: Vec::new() };
    for (id, edit) in edits(changes) {
        match edit.definition.zip(edit.details).filter(|_| edit.is_created) {
            Some((table, details)) => planner.create(table, details, &edit)?,
            None => planner.change(id, &tables.raw(remote, id)?, &edit)?,
        }
    }
    planner.move_partitions();
    changes.iter().try_for_each(|change| planner.database(change))?;
    planner.plan.steps.extend(planner.drops.into_iter().map(Step::DropTable));
    planner.plan.steps.sort_by_key(|step| !step.is_harmless());
    Ok(planner.plan)
}

fn edits(changes: &[Change]) -> BTreeMap<u64, Edit<'_>> {
    let mut edits: BTreeMap<u64, Edit> = BTreeMap::new();
    for change in changes {
        let Some(edit) = change.table_id().map(|id| edits.entry(id).or_default()) else { continue };
        match change {
            Change::CreateTable(table, details) => {
                (edit.is_created, edit.definition, edit.details) = (true, Some(table), Some(details));
            }
            Change::AlterTable(table) => edit.definition = Some(table),
            Change::SetDetails { details, .. } => edit.details = Some(details),
            Change::DropTable { .. } => edit.is_dropped = true,
            Change::AddPartitions { partitions, .. } => edit.added.extend(partitions),
            Change::DropPartitions { partitions, .. } => edit.dropped.extend(partitions),
            Change::SetStatistics { statistics, .. } => edit.statistics = Some(statistics),
            Change::Written { partitions, is_overwrite, .. } => {
                let whole = partitions.is_empty().then_some(&[][..]);
                for values in partitions.iter().map(Vec::as_slice).chain(whole) {
                    *edit.written.entry(values).or_default() |= is_overwrite;
                }
            }
            Change::CreateDatabase(_) | Change::AlterDatabase(_) | Change::DropDatabase(_) => {}
            Change::AddJournalEntry(_) | Change::RemoveJournalEntry(_) => {}
        }
    }
    edits
}

impl Planner<'_> {
    fn create(&mut self, table: &Table, details: &TableDetails, edit: &Edit) -> Result<()> {
        self.check_name_is_free(&table.name)?;
        let mut created = table.clone();
        statistics::clear(&mut created.properties);
        if table.partition_columns.is_empty() {
            created.properties.extend(edit.rows().map(|rows| (statistics::ROWS.into(), rows.to_string())));
        }
        self.plan.steps.push(Step::CreateTable(created, details.clone()));
        let target = Target { name: table.name.clone(), identity: None };
        self.share_column_statistics(&target, table, edit);
        self.coming.push((target, edit.added.iter().map(|partition| whole(partition, table)).collect()));
        self.note(table.id, table, Some(table), edit);
        Ok(())
    }

    fn change(&mut self, id: u64, raw: &llap_thrift::Struct, edit: &Edit) -> Result<()> {
        let old = read_table(raw);
        let refusal = refusal::to_read(raw, &old);
        if let Some(error) =
            refusal.or_else(|| refusal::to_write(raw, &old).filter(|_| !edit.written.is_empty()))
        {
            return Err(error);
        }
        let target = Target { name: old.name.clone(), identity: Some(Identity::of(raw)) };
        if edit.is_dropped {
            self.note(id, &old, None, edit);
            self.drops.push(target);
            return Ok(());
        }
        let new = edit.definition.unwrap_or(&old);
        self.note(id, &old, Some(new), edit);
        if !old.partition_columns.is_empty() {
            self.change_partitions(&target, &old, new, edit)?;
        } else if !matches!(old.kind, TableKind::View { .. }) && !old.is_delta() {
            // An analysis that finds Hive's count leaves Hive's statistics alone.
            let counted = definition::parameters(raw, table::PARAMETERS).remove(statistics::ROWS);
            let is_confirmed = edit.rows().is_some_and(|rows| counted == Some(rows.to_string()));
            if !edit.written.is_empty() || (edit.statistics.is_some() && !is_confirmed) {
                self.plan.steps.push(Step::ClearStatistics(target.clone(), edit.rows()));
            }
            match edit.written.values().copied().max() {
                Some(is_overwrite) => self.announce(&old, &[], is_overwrite),
                None => self.share_column_statistics(&target, &old, edit),
            }
        }

        let (mut had, mut has) = (Vec::new(), &[][..]);
        if let Some(details) = edit.details {
            (had, has) = (constraints::fetch(self.remote, &old.name)?, &details.constraints);
            let owner = text(raw, table::OWNER);
            if details.owner != owner {
                self.plan.steps.push(Step::SetOwner {
                    target: target.clone(),
                    old: owner,
                    new: details.owner.clone(),
                });
            }
        }
        let removed = had.iter().filter(|constraint| !has.contains(constraint));
        self.plan.steps.extend(removed.map(|it| Step::DropConstraint(target.clone(), it.clone())));
        if edit.definition.is_some() {
            self.alter(&target, &old, new)?;
        }
        let added = has.iter().filter(|constraint| !had.contains(constraint));
        self.plan.steps.extend(added.map(|it| Step::AddConstraint(target.renamed(new), it.clone())));
        Ok(())
    }

    fn alter(&mut self, target: &Target, old: &Table, new: &Table) -> Result<()> {
        let mut stages = vec![old.clone(), new.clone()];
        if old.name != new.name {
            self.check_name_is_free(&new.name)?;
            if old.properties.contains_key(TRANSLATED) {
                let mut unmarked = stages.clone();
                unmarked.iter_mut().for_each(|table| _ = table.properties.remove(TRANSLATED));
                stages.splice(1..1, unmarked);
            }
        }
        for pair in stages.windows(2) {
            let (old, new) = (Box::new(pair[0].clone()), Box::new(pair[1].clone()));
            self.plan.steps.push(Step::AlterTable { target: target.renamed(&old), old, new });
        }
        Ok(())
    }

    /// A partition that is dropped and added again is altered. One that inherits its table's columns
    /// follows them.
    fn change_partitions(&mut self, target: &Target, old: &Table, new: &Table, edit: &Edit) -> Result<()> {
        let names = if old.columns == new.columns {
            let values = edit.dropped.iter().copied().chain(edit.added.iter().map(|it| &it.values));
            let values: BTreeSet<_> = values.map(Vec::as_slice).chain(edit.written.keys().copied()).collect();
            let values = values.into_iter().filter(|values| !values.is_empty());
            values.map(|values| partition_name(&old.partition_columns, values)).collect()
        } else {
            self.remote.partition_names(&old.name, &[])?
        };
        let (existing, _) = partitions::read(self.remote, old, &names)?;
        let existing: BTreeMap<_, _> = existing.iter().map(|it| (it.values.as_slice(), it)).collect();
        let added: BTreeMap<_, _> = edit.added.iter().map(|it| (it.values.as_slice(), *it)).collect();
        let dropped: BTreeSet<_> = edit.dropped.iter().map(|values| values.as_slice()).collect();

        let written = edit.written.iter().filter(|(values, _)| existing.contains_key(*values));
        let mut cleared = Vec::new();
        for (values, is_overwrite) in written {
            cleared.push(values.to_vec());
            self.announce(old, values, *is_overwrite);
        }
        self.paged(&cleared, |page| Step::ClearPartitionStatistics(target.clone(), page));

        let altered = existing.iter().filter_map(|(values, before)| {
            let after = if dropped.contains(values) { added.get(values)? } else { before };
            Some((whole(before, old), whole(after, new))).filter(|(before, after)| before != after)
        });
        self.paged(&altered.collect::<Vec<_>>(), |page| Step::AlterPartitions(target.clone(), page));

        let going = edit.dropped.iter().filter(|values| !added.contains_key(values.as_slice()));
        let going: Vec<_> =
            going.filter_map(|values| Some(whole(existing.get(values.as_slice())?, old))).collect();
        if !going.is_empty() && self.going.replace((target.renamed(new), going)).is_some() {
            return Err(Error::unsupported("Dropping partitions of two tables at once"));
        }
        let mut seen = BTreeSet::new();
        let coming =
            edit.added.iter().filter(|it| !existing.contains_key(&*it.values) && seen.insert(&it.values));
        self.coming.push((target.renamed(new), coming.map(|partition| whole(partition, new)).collect()));
        Ok(())
    }

    /// The metastore makes a new partition's directory, where storage is about to move one. So a partition
    /// that moves is added at its old location, and then altered.
    fn move_partitions(&mut self) {
        let going = self.going.take();
        for (to, coming) in std::mem::take(&mut self.coming) {
            let Some((from, going)) = going.as_ref().filter(|(_, going)| going.len() == coming.len()) else {
                self.paged(&coming, |page| Step::AddPartitions(to.clone(), page));
                continue;
            };
            let pairs = || going.iter().zip(&coming);
            let values: Vec<_> = pairs().map(|(old, new)| (old.values.clone(), new.values.clone())).collect();
            self.paged(&values, |values| Step::CopyPartitions { from: from.clone(), to: to.clone(), values });
            let moved = pairs().filter(|(old, new)| old.storage != new.storage);
            let moved = moved
                .map(|(old, new)| (Partition { values: new.values.clone(), ..old.clone() }, new.clone()));
            self.paged(&moved.collect::<Vec<_>>(), |page| Step::AlterPartitions(to.clone(), page));
        }
        if let Some((target, going)) = going {
            self.plan
                .steps
                .push(Step::DropPartitions(target, going.into_iter().map(|it| it.values).collect()));
        }
    }

    fn database(&mut self, change: &Change) -> Result<()> {
        let step = match change {
            Change::CreateDatabase(new) if !is_plain(&new.name) => {
                return Err(Error::semantic(format!("[{}]: is not a valid name", new.name)));
            }
            Change::CreateDatabase(new) if self.remote.database(&new.name)?.is_some() => {
                return Err(Error::new(Code::AlreadyExists, format!("Database {} already exists", new.name)));
            }
            Change::CreateDatabase(new) => Step::CreateDatabase(new.clone()),
            Change::AlterDatabase(new) => {
                let old = self.remote.database(&new.name)?.ok_or_else(|| database_not_found(&new.name))?;
                Step::AlterDatabase { old: definition::read_database(&old), new: new.clone() }
            }
            Change::DropDatabase(name) => {
                // One call drops them all, or none.
                let dropped = self.drops.extract_if(.., |target| target.name.database == *name);
                let dropped: BTreeSet<_> = dropped.map(|target| target.name.name).collect();
                if self.remote.table_names(name)?.iter().any(|table| !dropped.contains(table)) {
                    return Err(llap_catalog::database_not_empty(name));
                }
                Step::DropDatabase { name: name.clone(), cascade: !dropped.is_empty() }
            }
            _ => return Ok(()),
        };
        self.plan.steps.push(step);
        Ok(())
    }

    fn check_name_is_free(&self, name: &TableName) -> Result<()> {
        self.remote.database(&name.database)?.ok_or_else(|| database_not_found(&name.database))?;
        match self.remote.table(name)? {
            Some(_) => Err(Error::new(Code::AlreadyExists, format!("Table {name} already exists"))),
            None => Ok(()),
        }
    }

    /// As in Hive, a new table or partition has its own event, and a transactional write its commit's.
    fn announce(&mut self, table: &Table, values: &[String], is_overwrite: bool) {
        if table.transactional().is_none() {
            let (table, values) = (table.name.clone(), values.to_vec());
            self.plan.sequels.push(Sequel::Inserted { table, values, is_overwrite });
        }
    }

    /// They are marked accurate for a moment, and only an external table's never answer a query.
    fn share_column_statistics(&mut self, target: &Target, table: &Table, edit: &Edit) {
        if let Some(Some(statistics)) = edit.statistics
            && table.kind == TableKind::External
            && table.partition_columns.is_empty()
        {
            let (target, table, statistics) =
                (target.clone(), table.clone().into(), statistics.table.clone());
            self.plan.sequels.push(Sequel::Analyzed { target, table, statistics });
        }
    }

    fn note(&mut self, id: u64, old: &Table, new: Option<&Table>, edit: &Edit) {
        let statistics = edit.statistics.cloned();
        self.plan.tables.push(Changed { id, old: old.clone(), new: new.cloned(), statistics });
    }

    fn paged<T: Clone>(&mut self, items: &[T], step: impl Fn(Vec<T>) -> Step) {
        self.plan.steps.extend(items.chunks(PAGE).map(|page| step(page.to_vec())));
    }
}

impl Edit<'_> {
    fn rows(&self) -> Option<u64> {
        Some(self.statistics?.as_ref()?.table.rows)
    }
}

fn whole(partition: &Partition, table: &Table) -> Partition {
    Partition { values: partition.values.clone(), storage: with_columns(&partition.storage, table) }
}
