//! `CONCATENATE` of a table that is not transactional: an overwrite of one directory with its own rows.
//!
//! It fails, and changes nothing, if the files change meanwhile.

use std::sync::Arc;

use llap_catalog::{Catalog, Partition};
use llap_core::{Code, DataType, Error, Result, Table, TableKind, Value};
use llap_parser::ast::{
    Expr, Insert, InsertTarget, ObjectName, PartitionSpec, QueryBody, Relation, Select, SelectItem,
};
use llap_store::Location;

use super::partition_spec::{Spec, from_text};
use super::{insert, write};
use crate::Statement;
use crate::context::Context;
use crate::query::bind_and_open;
use crate::settings::keys;

pub fn prepare(context: Context, name: ObjectName, spec: PartitionSpec) -> Statement {
    Statement::new(None, move |client| {
        let table = context.writable_table(&name)?;
        let partition = match table.partition_columns.is_empty() && spec.is_empty() {
            true => Partition::whole(&table),
            false => Spec::partitioned(&context, &table, &spec)?.find_one(&context)?,
        };
        check(&context, &table, &partition)?;
        let directory = [Location::parse(&partition.storage.location)?];
        let files = || {
            let mut files = context.stores().walk_visible(&directory)?.concat();
            files.sort_by(|a, b| a.location.cmp(&b.location));
            Result::<_>::Ok(files)
        };
        let before = files()?;
        if before.len() < 2 {
            return Ok(Default::default());
        }
        let overwrite = [overwrite(name.clone(), spec, &table, &partition)];
        let (mut writes, sources) = bind_and_open(&context, |binder| insert::bind(binder, &overwrite))?;
        writes.iter_mut().for_each(|write| write.destination.merges_files = true);
        write::run(&context, writes, sources, client, &|| {
            if files()? == before && context.writable_table(&name)?.version == table.version {
                return Ok(());
            }
            Err(Error::new(
                Code::Execution,
                format!("{} changed during CONCATENATE, which wrote nothing", table.name),
            ))
        })
    })
}

fn check(context: &Context, table: &Arc<Table>, partition: &Partition) -> Result<()> {
    let refuse =
        |number, reason| Err(Error::new(Code::Numbered(number), format!("Concatenate/Merge {reason}")));
    if partition.storage.input_format != llap_formats::stored_as("orc")?.input_format {
        return refuse(30030, "only supported for ORCFile formats");
    }
    if table.storage.buckets.is_some() || partition.storage.buckets.is_some() {
        return refuse(30032, "can not be performed on bucketed tables");
    }
    if table.kind != TableKind::Managed && !context.settings.flag(keys::CONCATENATE_EXTERNAL) {
        let hint = format!("Set {} to true", keys::CONCATENATE_EXTERNAL.key);
        return refuse(30034, "can only be performed on managed tables")
            .map_err(|error| error.with_hint(hint));
    }
    // The query could not tell `p=1` from `p=01`.
    let own = typed_values(table, partition);
    if context.catalog().partitions(table.id)?.iter().filter(|it| typed_values(table, it) == own).count() > 1
    {
        return Err(Error::unsupported("CONCATENATE of a partition whose values equal another's"));
    }
    Ok(())
}

fn typed_values(table: &Table, partition: &Partition) -> Vec<Value> {
    let values = partition.values.iter().zip(&table.partition_columns);
    values.map(|(text, column)| from_text(text, &column.data_type)).collect()
}

fn overwrite(name: ObjectName, spec: PartitionSpec, table: &Table, partition: &Partition) -> Insert {
    let column = |name: &String| Expr::Column(vec![name.clone()]);
    let items = table
        .columns
        .iter()
        .map(|it| SelectItem::Expr { expr: column(&it.name), aliases: vec![it.name.clone()] });
    let keys = table.partition_columns.iter().zip(&partition.values).map(|(key, text)| {
        let value =
            Expr::Cast(Box::new(Expr::Literal(Value::text(text), DataType::String)), key.data_type.clone());
        Expr::Operator("<=>", vec![column(&key.name), value])
    });
    let select = Select {
        items: items.collect(),
        from: Some(Relation::Table { name: name.clone(), alias: None }),
        filter: Some(Expr::Operator("and", keys.collect())),
        ..Select::default()
    };
    Insert {
        target: InsertTarget::Table { name, partition: spec, columns: Vec::new(), if_not_exists: false },
        overwrite: true,
        query: QueryBody::Select(Box::new(select)).into(),
    }
}
