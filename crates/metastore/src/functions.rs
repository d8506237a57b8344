//! Permanent functions. They have no files of their own, so their changes need no journal.

use llap_catalog::{HiveFunction, HiveResource};
use llap_core::{Result, TableName};
use llap_thrift::{Struct, Value};

use crate::definition::text;
use crate::fields::PRINCIPAL_USER;
use crate::remote::{Remote, named};

const NAME: i16 = 1;
const DATABASE: i16 = 2;
const CLASS: i16 = 3;
const OWNER: i16 = 4;
const OWNER_KIND: i16 = 5;
const CREATED_AT: i16 = 6;
const LANGUAGE: i16 = 7;
const RESOURCES: i16 = 8;
const JAVA: i32 = 1;
/// `ResourceType`, from 1.
const RESOURCE_KINDS: [HiveResource; 3] = [HiveResource::Jar, HiveResource::File, HiveResource::Archive];
/// The place of `NoSuchObjectException` among what `get_function` throws.
const NOT_FOUND: i16 = 2;

impl Remote {
    pub fn functions(&self) -> Result<Vec<HiveFunction>> {
        let reply = self.client.call("get_all_functions", Struct::new())?;
        Ok(reply.child(0).into_iter().flat_map(|all| all.children(1)).map(read).collect())
    }

    pub fn function(&self, name: &TableName) -> Result<Option<HiveFunction>> {
        match self.client.call("get_function", named(name)) {
            Err(failure) if failure.is_thrown(NOT_FOUND) => Ok(None),
            reply => Ok(reply?.child(0).map(read)),
        }
    }

    pub fn put_function(&self, function: &HiveFunction) -> Result<()> {
        // `alter_function` would leave it with its old resources.
        self.drop_function(&function.name)?;
        Ok(self.client.call_once("create_function", Struct::new().with(1, write(function))).map(drop)?)
    }

    pub fn drop_function(&self, name: &TableName) -> Result<()> {
        if self.function(name)?.is_some() {
            self.client.call_once("drop_function", named(name))?;
        }
        Ok(())
    }
}

fn read(raw: &Struct) -> HiveFunction {
    let resource = |raw: &Struct| {
        let kind = raw.integer(1).and_then(|number| RESOURCE_KINDS.get(usize::try_from(number - 1).ok()?));
        (kind.copied().unwrap_or(HiveResource::Archive), text(raw, 2))
    };
    HiveFunction {
        name: TableName { database: text(raw, DATABASE), name: text(raw, NAME) },
        class: text(raw, CLASS),
        owner: text(raw, OWNER),
        resources: raw.children(RESOURCES).map(resource).collect(),
    }
}

fn write(function: &HiveFunction) -> Struct {
    let resource =
        |(kind, uri): &(HiveResource, String)| Struct::new().with(1, *kind as i32 + 1).with(2, &**uri);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    Struct::new()
        .with(NAME, &*function.name.name)
        .with(DATABASE, &*function.name.database)
        .with(CLASS, &*function.class)
        .with(OWNER, &*function.owner)
        .with(OWNER_KIND, PRINCIPAL_USER)
        .with(CREATED_AT, now as i32)
        .with(LANGUAGE, JAVA)
        .with(RESOURCES, Value::structs(function.resources.iter().map(resource)))
}
