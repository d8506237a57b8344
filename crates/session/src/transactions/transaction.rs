//! The one transaction of a statement.
//!
//! # Invariants
//!
//! - Nothing is opened until a transactional table is used.
//! - A statement waits only when it holds no lock, and for all that it needs at once, so no two deadlock.
//! - Locks come before the snapshot. What a statement saw while a lock was pending is thrown away.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use llap_catalog::Catalog;
use llap_catalog::transactions::{Lock, LockMode, OpenTransaction, Operation, TransactionKind, Written};
use llap_core::transaction::Visibility;
use llap_core::{Cancellation, Code, Error, Result, Table, TableName};
use llap_workload::{Phase, stand_aside};
use parking_lot::Mutex;

use crate::Session;
use crate::settings::{Settings, keys};

/// How soon a statement that waits for a lock notices that it is cancelled.
const PATIENCE: Duration = Duration::from_millis(50);

/// It ends when it is dropped, which aborts a write that was not committed.
pub struct Transaction {
    state: Mutex<State>,
    session: Session,
    settings: Arc<Settings>,
}

#[derive(Default)]
struct State {
    open: Option<Box<dyn OpenTransaction>>,
    /// The strongest thing that the statement does to each table, which decides its lock.
    operations: BTreeMap<TableName, Operation>,
    /// Whether some lock has been asked for and not granted.
    is_blocked: bool,
    /// By table id, as `write_ids` is.
    visibility: HashMap<u64, Visibility>,
    write_ids: HashMap<u64, i64>,
    /// The tables that were bound before the moment was fixed: each name, id and version.
    unconfirmed: Vec<(TableName, u64, u64)>,
    /// Known once the statement runs, and not while it is only prepared.
    cancellation: Option<Cancellation>,
}

impl Transaction {
    pub fn new(session: Session, settings: Arc<Settings>) -> Self {
        Self { state: Mutex::default(), session, settings }
    }

    /// Waits for the lock that `operation` needs. Snapshots taken before are void: bind again after it.
    /// Lock every table before taking any write id, and never with writers kept out of the engine.
    pub fn lock(&self, table: &Table, operation: Operation, cancellation: &Cancellation) -> Result<()> {
        self.lock_all(&[(table, operation)], cancellation)
    }

    pub fn lock_all(&self, targets: &[(&Table, Operation)], cancellation: &Cancellation) -> Result<()> {
        let mut state = self.state.lock();
        state.cancellation = Some(cancellation.clone());
        let mut needs_more = state.is_blocked;
        for (table, operation) in targets {
            let held = state.operations.get(&table.name).copied();
            if held < Some(*operation) {
                needs_more = true;
                state.operations.insert(table.name.clone(), *operation);
            }
        }
        if needs_more { self.acquire(&mut state, cancellation) } else { Ok(()) }
    }

    /// Asks for read locks without waiting, and fixes what is visible, for all that are transactional.
    pub fn read<'a>(&self, tables: impl IntoIterator<Item = &'a Table>) -> Result<()> {
        let state = &mut *self.state.lock();
        let is_unseen = |it: &&Table| it.transactional().is_some() && !state.visibility.contains_key(&it.id);
        let may_matter = |it: &&Table| is_unseen(it) || it.materialized().is_some();
        let (unseen, others): (Vec<_>, Vec<_>) = tables.into_iter().filter(may_matter).partition(is_unseen);
        // Another program replaces such a view's files one by one, under its lock.
        let is_exposed = |it: &&Table| {
            it.materialized().is_some()
                && it.transactional().is_none()
                && !state.operations.contains_key(&it.name)
        };
        let exposed: Vec<_> =
            others.into_iter().filter(|it| is_exposed(it) && self.catalog().is_shared()).collect();
        if unseen.is_empty() && exposed.is_empty() {
            return Ok(());
        }
        state.unconfirmed.extend(exposed.iter().map(|view| (view.name.clone(), view.id, view.version)));
        let open = match &mut state.open {
            Some(open) => open,
            none => none.insert(self.open(TransactionKind::Read)?),
        };
        let unlocked =
            unseen.iter().chain(&exposed).filter(|table| !state.operations.contains_key(&table.name));
        let locks: Vec<_> = unlocked.map(|table| self.lock_for(&table.name, Operation::Select)).collect();
        if !locks.is_empty() && !state.is_blocked {
            state.is_blocked = !open.lock(&locks)?;
        }
        state.operations.extend(locks.into_iter().map(|lock| (lock.table, Operation::Select)));
        if unseen.is_empty() {
            return Ok(());
        }
        for (table, mut visibility) in unseen.iter().zip(open.visibility(&unseen)?) {
            // A delete must have a higher id than its row, or a compaction would drop it and keep the row.
            let limit = state.write_ids.get(&table.id).map_or(i64::MAX, |own| own - 1);
            visibility.writes = visibility.writes.capped(limit).trimmed();
            state.visibility.insert(table.id, visibility);
            if self.catalog().is_shared() {
                state.unconfirmed.push((table.name.clone(), table.id, table.version));
            }
        }
        Ok(())
    }

    /// `None` unless the table is transactional.
    pub fn visibility(&self, table: &Table) -> Result<Option<Visibility>> {
        self.read([table])?;
        Ok(self.state.lock().visibility.get(&table.id).cloned())
    }

    /// Whether snapshots were taken without their locks, and must be taken again after a wait.
    pub fn is_blocked(&self) -> bool {
        self.state.lock().is_blocked
    }

    /// Whether the statement must bind and take its snapshots again. If it is running and some lock is
    /// pending, this waits for it.
    pub fn must_bind_again(&self) -> Result<bool> {
        let mut state = self.state.lock();
        if let Some(cancellation) = state.cancellation.clone().filter(|_| state.is_blocked) {
            return self.acquire(&mut state, &cancellation).map(|()| true);
        }
        // Hive may have added a partition, and committed rows to it, between the binding and the moment.
        for (name, id, version) in std::mem::take(&mut state.unconfirmed) {
            if self.catalog().table(&name)?.is_none_or(|now| (now.id, now.version) != (id, version)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The same for each call with one table, which must be locked for writing.
    pub fn write_id(&self, table: &Table) -> Result<i64> {
        let state = &mut *self.state.lock();
        if let Some(id) = state.write_ids.get(&table.id) {
            return Ok(*id);
        }
        let is_locked = state.operations.get(&table.name) > Some(&Operation::Select) && !state.is_blocked;
        let Some(open) = state.open.as_mut().filter(|_| is_locked) else {
            return Err(Error::internal(format!("{} is written without its lock", table.name)));
        };
        let id = open.write_id(table)?;
        state.write_ids.insert(table.id, id);
        Ok(id)
    }

    /// Publishes a write and commits it. New partitions must be in the catalog already: a cleaner looks
    /// only there for what an aborted write left. Nothing is to be removed if this fails.
    pub fn commit(&self, written: &[Written], publish: impl FnOnce() -> Result<()>) -> Result<()> {
        let Some(mut open) = self.state.lock().open.take() else { return publish() };
        written.iter().try_for_each(|written| open.announce(written))?;
        publish()?;
        open.commit()
    }

    /// Begins afresh, and waits for every lock that the statement has asked for.
    fn acquire(&self, state: &mut State, cancellation: &Cancellation) -> Result<()> {
        if !state.write_ids.is_empty() {
            return Err(Error::internal("A statement asked for a lock after it began to write"));
        }
        (state.open, state.is_blocked) = (None, true);
        state.visibility.clear();
        state.unconfirmed.clear();
        let writes = state.operations.values().any(|operation| *operation != Operation::Select);
        let mut open = self.open(if writes { TransactionKind::Write } else { TransactionKind::Read })?;
        let locks: Vec<_> = state.operations.iter().map(|(name, it)| self.lock_for(name, *it)).collect();
        wait_for_locks(&mut *open, &locks, self.settings.duration(keys::LOCK_TIMEOUT), cancellation)?;
        (state.open, state.is_blocked) = (Some(open), false);
        Ok(())
    }

    fn open(&self, kind: TransactionKind) -> Result<Box<dyn OpenTransaction>> {
        self.catalog().transactions().open(kind, self.session.user())
    }

    fn catalog(&self) -> &dyn Catalog {
        self.session.engine().catalog()
    }

    fn lock_for(&self, table: &TableName, operation: Operation) -> Lock {
        let mode = match (operation, self.settings.flag(keys::EXCLUSIVE_WRITES)) {
            (Operation::Select, _) | (Operation::Insert, true) => LockMode::SharedRead,
            (Operation::Update | Operation::Delete, true) => LockMode::ExclusiveWrite,
            (Operation::Insert | Operation::Update | Operation::Delete, false) => LockMode::SharedWrite,
            (Operation::Overwrite, false) => LockMode::ExclusiveWrite,
            (Operation::Overwrite, true) | (Operation::Define, _) => LockMode::Exclusive,
        };
        Lock { table: table.clone(), mode }
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let state = std::mem::take(self.state.get_mut());
        drop(state.open);
        if !state.write_ids.is_empty() {
            self.session.engine().compactor.wake();
        }
    }
}

pub fn wait_for_locks(
    open: &mut dyn OpenTransaction,
    locks: &[Lock],
    timeout: Option<Duration>,
    cancellation: &Cancellation,
) -> Result<()> {
    if open.lock(locks)? {
        return Ok(());
    }
    let began = Instant::now();
    stand_aside(Phase::WaitingForLock, || {
        while !open.wait(PATIENCE)? {
            cancellation.check()?;
            if let Some(timeout) = timeout.filter(|timeout| began.elapsed() >= *timeout) {
                let wanted: Vec<_> =
                    locks.iter().map(|it| format!("{} on {}", it.mode.name(), it.table)).collect();
                let message =
                    format!("Lock acquisition for {} timed out after {timeout:?}", wanted.join(", "));
                let hint = "SHOW LOCKS names the holder".to_owned();
                return Err(Error::new(Code::Numbered(10307), message).with_hint(hint));
            }
        }
        Ok(())
    })
}
