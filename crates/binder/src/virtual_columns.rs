//! The columns that a table has beside its own, and that no star gives.
//!
//! Scans are bound before the names that read them, and few queries should pay for these columns. So a
//! query that names one is bound again, and only then do its scans have it.

use std::sync::Arc;

use llap_core::transaction::Transactional;
use llap_core::{ColumnDefinition, DataType, Result, Table, Value, VirtualColumn};
use llap_plan::{Expr, Node, Plan, Scan, build};

use crate::binder::{Binder, Relation};
use crate::scope::{Named, Role};
use crate::{FILE_NAME, ROW_ID};

/// Which of them scans have.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct VirtualColumns {
    file_name: bool,
    block_offset: bool,
    row_id: bool,
}

impl VirtualColumns {
    /// With the column of this name too, if there is one.
    pub fn and(self, name: &str) -> Self {
        Self {
            file_name: self.file_name || name == FILE_NAME,
            block_offset: self.block_offset || name == VirtualColumn::BlockOffset.definition().name,
            row_id: self.row_id || name == ROW_ID,
        }
    }
}

impl Binder<'_> {
    pub fn scan(self, mut table: Arc<Table>, alias: &str) -> Result<Relation> {
        let wanted = self.definitions.virtual_columns;
        if wanted.file_name {
            self.tables.split_by_file(&table)?;
            let column =
                ColumnDefinition { name: FILE_NAME.into(), data_type: DataType::String, comment: None };
            Arc::make_mut(&mut table).partition_columns.push(column);
        }
        let mut scope = self.define_columns(&table, alias);
        if let Some(named) = scope.last_mut().filter(|_| wanted.file_name) {
            named.role = Role::Virtual;
        }
        let mut columns: Vec<_> = scope.iter().map(|named| named.column.clone()).zip(0..).collect();
        if table.is_delta() {
            scope = table.declared_order().into_iter().map(|index| scope[index].clone()).collect();
        }
        let define = |name: &str, data_type: &DataType| Named {
            role: Role::Virtual,
            ..self.define(Some(&alias.into()), name, data_type)
        };
        let mut read = |column: VirtualColumn| {
            let named = define(&column.definition().name, &column.definition().data_type);
            columns.push((named.column.clone(), column.index()));
            named
        };
        if wanted.block_offset {
            scope.push(read(VirtualColumn::BlockOffset));
        }
        // The scan gives the members, which stay packed, and only rows that pass its filters become structs.
        let mut row_id = None;
        if wanted.row_id && (table.transactional() == Some(Transactional::Full) || table.is_delta()) {
            let members = VirtualColumn::ROW_ID.map(read).into_iter().flat_map(|member| {
                [Expr::literal(Value::text(&member.name), DataType::String), member.column.expr()]
            });
            let named = define(ROW_ID, &VirtualColumn::row_id_type());
            row_id = Some((named.column.id, self.call("named_struct", members.collect())?));
            scope.push(named);
        }
        let mut plan = Plan::new(Node::Scan(Scan { table, columns, filters: Vec::new() }), Vec::new());
        if let Some(row_id) = row_id {
            plan = build::extend(plan, vec![row_id]);
        }
        Ok(Relation { plan, scope })
    }
}
