//! `ADD`, `LIST` and `DELETE` of jars and files, and `CREATE`, `DROP`, `RELOAD` and `DESCRIBE FUNCTION`.

use std::sync::Arc;

use llap_binder::Reader;
use llap_catalog::HiveResource;
use llap_core::{Code, Error, Result, TableName};
use llap_parser::ast::{self, CreateFunction, FunctionBody, ObjectName, ResourceKind};
use llap_plan::{Entry, Resource, RoutineKind};
use llap_workers::Signature;

use super::resources::locate;
use super::{Definition, SessionCode, permanent};
use crate::Statement;
use crate::context::Context;
use crate::settings::keys;

pub(crate) fn prepare(context: Context, statement: ast::Code) -> Result<Statement> {
    Ok(match statement {
        ast::Code::Add(kind, paths) => Statement::command(move |_| {
            let added = paths.iter().map(|path| read_afresh(&context, stored(kind), path));
            let added = added.collect::<Result<Vec<_>>>()?;
            change(&context, |code| code.add(added));
            Ok(())
        }),
        ast::Code::List(kind, paths) => {
            let is_chosen = chooser(kind, &paths)?;
            let listed = context.code.iter().flat_map(|code| &code.resources).filter(|it| is_chosen(it));
            Statement::lines(
                "resource",
                listed.map(|(location, _)| location.strip_prefix("file:").unwrap_or(location)),
            )
        }
        ast::Code::Delete(kind, paths) => {
            let is_chosen = chooser(kind, &paths)?;
            Statement::command(move |_| {
                change(&context, |code| code.resources.retain(|it| !is_chosen(it)));
                Ok(())
            })
        }
        ast::Code::Create(statement) => Statement::command(move |_| create(context, *statement)),
        ast::Code::Drop { name, is_temporary, if_exists } => {
            Statement::command(move |_| drop_function(&context, &name, is_temporary, if_exists))
        }
        // Definitions are read for each statement, so only a jar that kept its size and time can be stale.
        ast::Code::Reload => Statement::command(move |_| {
            context.limited_user().is_none().then(|| context.engine().digests.forget_all());
            Ok(())
        }),
    })
}

fn create(mut context: Context, statement: CreateFunction) -> Result<()> {
    let CreateFunction { name, is_temporary, or_replace, if_not_exists, body, resources } = statement;
    check_name(&name, is_temporary)?;
    let qualified = context.qualify(&name);
    // Says whether there is anything to do.
    let is_wanted = |context: &Context| {
        let exists = match is_temporary {
            true => context.code.as_ref().is_some_and(|code| code.functions.contains_key(&name.name)),
            false => context
                .database_named(&qualified.database)
                .and(permanent::find(context, &qualified))?
                .is_some(),
        };
        // As in Hive, a temporary function is simply replaced.
        if exists && !(is_temporary || or_replace || if_not_exists) {
            return Err(Error::new(Code::AlreadyExists, format!("Function {qualified} already exists")));
        }
        Ok(!(exists && if_not_exists))
    };
    if !is_wanted(&context)? {
        return Ok(());
    }
    let added = resources.iter().map(|(kind, path)| read_afresh(&context, stored(*kind), path));
    let added = added.collect::<Result<Vec<_>>>()?;
    let resources =
        resources.iter().zip(&added).map(|((kind, _), (location, _))| (stored(*kind), uri(location)));
    let definition = Definition::new(&name.name, body, context.session.user(), resources.collect())?;
    if !is_temporary {
        context.function(&qualified.to_string(), &definition, false)?.check()?;
        return context.edit(|_| match is_wanted(&context)? {
            true => permanent::put(&context, &qualified, Some(&definition)),
            false => Ok(()),
        });
    }
    Arc::make_mut(context.code.get_or_insert_default()).add(added.clone());
    context.function(&name.name, &definition, true)?.check()?;
    change(&context, |code| {
        code.add(added);
        code.functions.insert(name.name.clone(), definition);
    });
    Ok(())
}

fn check_name(name: &ObjectName, is_temporary: bool) -> Result<()> {
    if is_temporary && name.database.is_some() {
        return Err(Error::semantic("Temporary function cannot be created with a qualified name."));
    }
    if name.name.contains('.') {
        return Err(Error::semantic(format!("Function name '{}' is invalid", name.name)));
    }
    Ok(())
}

fn drop_function(context: &Context, name: &ObjectName, is_temporary: bool, if_exists: bool) -> Result<()> {
    let (qualified, mut existed) = (context.qualify(name), false);
    if is_temporary {
        change(context, |code| {
            existed = name.database.is_none() && code.functions.remove(&name.name).is_some()
        });
    } else {
        context.edit(|_| {
            existed = permanent::find(context, &qualified)?.is_some();
            if existed { permanent::put(context, &qualified, None) } else { Ok(()) }
        })?;
    }
    if !existed && name.database.is_none() && llap_binder::is_built_in(&name.name) {
        return Err(Error::new(Code::Numbered(10301), format!("Cannot drop native function {}", name.name)));
    }
    if !existed && !if_exists && !context.settings.flag(keys::DROP_IGNORES_MISSING) {
        return Err(Error::new(Code::FunctionNotFound, format!("Invalid function {}", name.name)));
    }
    Ok(())
}

/// The lines of `DESCRIBE FUNCTION`, if `name` means a user's function.
pub(crate) fn describe(context: &Context, name: &str, is_extended: bool) -> Result<Option<Vec<String>>> {
    let temporary = context.code.as_ref().and_then(|code| code.functions.get(name)).cloned();
    let is_temporary = temporary.is_some();
    let (database, own) = name.split_once('.').unwrap_or((&context.database, name));
    let qualified = TableName { database: database.to_owned(), name: own.to_owned() };
    let is_seen = || context.limited_user().map_or(Ok(true), |user| user.sees_database(database));
    let definition = match temporary {
        None if !llap_binder::is_built_in(name) && is_seen()? => permanent::find(context, &qualified)?,
        temporary => temporary,
    };
    let Some(definition) = definition else { return Ok(None) };
    let full_name = if is_temporary { name.to_owned() } else { qualified.to_string() };

    let (mut usage, mut details) = (String::new(), Vec::new());
    if let Some(signature) = &definition.signature {
        usage = usage_of(signature, definition.comment.as_deref());
    } else if context.check_code(Some(&full_name), &Reader::default()).is_ok() {
        let description = context.function(&full_name, &definition, is_temporary)?.describe()?;
        (usage, details) = (description.usage, vec![description.extended_usage.replace("_FUNC_", name)]);
    }
    if usage.is_empty() {
        usage = format!("There is no documentation for function '{name}'");
    }
    match &definition.entry {
        Entry::Java { class } => details.push(format!("Function class:{class}")),
        Entry::Python { handler, style, source } => {
            details.extend([
                format!("Function handler:{handler}"),
                format!("Parameter style:{}", style.to_uppercase()),
            ]);
            // It may hold secrets.
            details.extend(context.limited_user().is_none().then(|| source.trim_matches('\n').to_owned()));
        }
        Entry::Script(_) => {}
    }
    details.push(format!("Function type:{}", if is_temporary { "TEMPORARY" } else { "PERSISTENT" }));
    details.extend(definition.resources.iter().map(|(_, location)| format!("Resource:{location}")));
    let usage = usage.replace("_FUNC_", name);
    let texts = [&usage].into_iter().chain(details.iter().filter(|_| is_extended));
    Ok(Some(texts.flat_map(|text| text.lines()).map(str::to_owned).collect()))
}

fn usage_of(Signature { parameters, result, kind, .. }: &Signature, comment: Option<&str>) -> String {
    let list = |fields: &[llap_core::Field]| {
        fields
            .iter()
            .map(|field| format!("{} {}", field.name, field.data_type))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let result = match (kind, result) {
        (RoutineKind::Table, llap_core::DataType::Struct(columns)) => format!("TABLE ({})", list(columns)),
        _ => result.to_string(),
    };
    let comment = comment.map(|comment| format!(" - {comment}")).unwrap_or_default();
    format!("_FUNC_({}) RETURNS {result}{comment}", list(parameters))
}

impl Definition {
    fn new(
        name: &str,
        body: FunctionBody,
        owner: &str,
        resources: Vec<(HiveResource, String)>,
    ) -> Result<Self> {
        let owner = owner.to_owned();
        let python = match body {
            FunctionBody::Python(python) => python,
            FunctionBody::Java(class) => {
                return Ok(Self {
                    entry: Entry::Java { class },
                    signature: None,
                    owner,
                    comment: None,
                    resources,
                });
            }
        };
        let mut handler = python.handler.unwrap_or_else(|| name.to_owned());
        if python.source.is_none() && !handler.contains('.') {
            let module =
                resources.first().and_then(|(_, location)| location.rsplit('/').next()?.strip_suffix(".py"));
            let module = module.ok_or_else(|| {
                Error::semantic(format!("The function {name} has no code")).with_hint(
                    "Give it AS $$ ... $$, USING FILE 'module.py' or HANDLER 'module.name'".to_owned(),
                )
            })?;
            handler = format!("{module}.{handler}");
        }
        let kind = match (python.is_aggregate, python.is_table) {
            (true, _) => RoutineKind::Aggregate,
            (_, true) => RoutineKind::Table,
            _ => RoutineKind::Scalar,
        };
        if python.parameters.is_empty() && python.style != "row" {
            return Err(Error::semantic(
                "A vectorized function needs a parameter, to know how many rows there are",
            ));
        }
        let (parameters, result, is_deterministic) =
            (python.parameters, python.result, python.is_deterministic);
        Ok(Self {
            entry: Entry::Python { source: python.source.unwrap_or_default(), handler, style: python.style },
            signature: Some(Signature { kind, parameters, result, is_deterministic }),
            owner,
            comment: python.comment,
            resources,
        })
    }
}

impl SessionCode {
    /// Each takes the place of an earlier one of its name.
    fn add(&mut self, added: Vec<(String, Resource)>) {
        for (location, resource) in added {
            match self.resources.iter_mut().find(|(_, known)| known.name == resource.name) {
                Some(known) => *known = (location, resource),
                None => self.resources.push((location, resource)),
            }
        }
    }
}

fn change(context: &Context, change: impl FnOnce(&mut SessionCode)) {
    context.session.update(|state| change(Arc::make_mut(state.code.get_or_insert_default())));
}

fn read_afresh(context: &Context, kind: HiveResource, path: &str) -> Result<(String, Resource)> {
    let location = locate(path)?;
    context.engine().digests.forget(&location);
    Ok((location.to_string(), context.resource(kind, path)?))
}

/// Hive keeps a local path with all three slashes.
fn uri(location: &str) -> String {
    location.strip_prefix("file:").map_or_else(|| location.to_owned(), |path| format!("file://{path}"))
}

fn stored(kind: ResourceKind) -> HiveResource {
    if kind == ResourceKind::Jar { HiveResource::Jar } else { HiveResource::File }
}

/// Tests whether a session's resource is among `paths`, or of the kind if there are none.
fn chooser(kind: ResourceKind, paths: &[String]) -> Result<impl Fn(&(String, Resource)) -> bool + use<>> {
    let named = paths.iter().map(|path| Ok(locate(path)?.to_string())).collect::<Result<Vec<_>>>()?;
    Ok(move |(location, resource): &(String, Resource)| {
        resource.is_jar == (kind == ResourceKind::Jar) && (named.is_empty() || named.contains(location))
    })
}
