//! Makes the planner's drafts into stages that can travel: each a query of its own, after those it reads.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use llap_core::{DataType, Table};
use llap_plan::{Column, Node, Plan, Query, Scan, build, walk};

use super::filters::Filter;
use super::{Placed, Planner, Shared, Spread, repeatable};
use crate::exchange;
use crate::stage::{self, Source, Sources, Stage, Stages};

/// A stage that later joins may still filter.
pub(super) struct Draft {
    pub rows: Placed,
    /// Those that it sends, and then its keys.
    pub output: Vec<Column>,
    pub types: Vec<DataType>,
    /// The estimated size of what it sends.
    pub bytes: f64,
    pub hashed_into: Option<u32>,
    pub filters: Vec<Filter>,
    pub is_shared: bool,
    pub writes: bool,
}

impl Planner<'_> {
    /// `root` is what the coordinator does.
    pub(super) fn finish(mut self, root: Plan, output: Vec<Column>) -> Stages {
        let drafts = std::mem::take(&mut self.stages);
        let most_bytes = drafts.iter().map(|draft| draft.bytes).fold(0.0, f64::max) as u64;
        let estimates: Vec<_> = drafts.iter().map(|draft| draft.hashed_into.map(|_| draft.bytes)).collect();
        let stages: Vec<_> = drafts.into_iter().map(|draft| self.stage_of(draft, &estimates)).collect();
        let (mut rest, mut rest_sources) = self.query_of(root, output);

        let mut order = Vec::new();
        add_inputs(&rest_sources, &stages, &mut order);
        let mut numbers = vec![usize::MAX; stages.len()];
        order.iter().enumerate().for_each(|(number, old)| numbers[*old] = number);
        let mut stages: Vec<_> = stages.into_iter().zip(&numbers).filter(|it| *it.1 != usize::MAX).collect();
        stages.sort_by_key(|(_, number)| **number);
        let mut stages: Vec<_> = stages.into_iter().map(|(stage, _)| stage).collect();
        stages.iter_mut().for_each(|(stage, query)| renumber(query, &mut stage.sources, &numbers));
        renumber(&mut rest, &mut rest_sources, &numbers);
        Stages { stages, rest, rest_sources, most_bytes }
    }

    /// `hashed_bytes` has the estimate of each draft that is hashed.
    fn stage_of(&self, draft: Draft, hashed_bytes: &[Option<f64>]) -> (Stage, Query) {
        let Draft { rows: Placed { plan, spread }, output, types, hashed_into, filters, .. } = draft;
        let is_repeatable = repeatable::is_repeatable(&plan);
        let root = filters.into_iter().fold(plan, |rows, filter| filter.apply(rows));
        let (query, sources) = self.query_of(root, output);

        // Any task can take any partition, unless it also has rows that are its own, or readers that
        // expect a key in the task that the hash chose.
        let mut is_flexible = !draft.is_shared && spread != Spread::Whole;
        let mut bytes = 0.0_f64;
        for source in sources.values() {
            match source {
                Source::Share(_) => is_flexible = false,
                Source::Exchange(input) if !input.is_whole => {
                    is_flexible &= hashed_bytes[input.stage].is_some();
                    bytes = bytes.max(hashed_bytes[input.stage].unwrap_or_default());
                }
                Source::Exchange(_) | Source::Table(_) => {}
            }
        }
        let tasks = spread.tasks();
        let least_tasks =
            is_flexible.then(|| self.limits.tasks_for(bytes * self.limits.least_factor).min(tasks));
        (
            Stage { tasks, is_repeatable, types, writes: draft.writes, least_tasks, hashed_into, sources },
            query,
        )
    }

    /// The plan with the shared plans that it reads, and what all of them scan.
    fn query_of(&self, root: Plan, output: Vec<Column>) -> (Query, Sources) {
        let mut shared = vec![build::empty(Vec::new()); self.shared.len()];
        let (mut sources, mut seen, mut pending) = (Sources::new(), BTreeSet::new(), vec![&root]);
        while let Some(plan) = pending.pop() {
            pending.extend(&plan.inputs);
            if let Node::Scan(Scan { table, .. }) = &plan.node {
                sources.insert(
                    table.id,
                    self.sources.get(&table.id).copied().unwrap_or(Source::Table(table.id)),
                );
            } else if let Node::Shared { index, .. } = plan.node
                && let Shared::Kept(plan) = &self.shared[index]
                && seen.insert(index)
            {
                shared[index] = plan.clone();
                pending.push(plan);
            }
        }
        let places: HashMap<_, _> = seen.iter().copied().zip(0..).collect();
        let mut shared: Vec<_> = seen.iter().map(|index| build::take(&mut shared[*index])).collect();
        let mut root = root;
        for plan in shared.iter_mut().chain([&mut root]) {
            walk::nodes_mut(plan, &mut |node| {
                if let Node::Shared { index, .. } = node {
                    *index = places[index];
                }
            });
        }
        (Query { root, output, shared, column_names: self.column_names.clone() }, sources)
    }
}

/// Adds the stages that `sources` read, each after its own inputs.
fn add_inputs(sources: &Sources, stages: &[(Stage, Query)], order: &mut Vec<usize>) {
    for input in stage::inputs(sources).map(|input| input.stage).collect::<BTreeSet<_>>() {
        if !order.contains(&input) {
            add_inputs(&stages[input].0.sources, stages, order);
            order.push(input);
        }
    }
}

fn renumber(query: &mut Query, sources: &mut Sources, numbers: &[usize]) {
    let mut names = HashMap::new();
    for (id, source) in sources {
        if let Source::Exchange(input) = source
            && numbers[input.stage] != input.stage
        {
            input.stage = numbers[input.stage];
            names.insert(*id, exchange::name(*input));
        }
    }
    for plan in query.shared.iter_mut().chain([&mut query.root]) {
        walk::nodes_mut(plan, &mut |node| {
            if let Node::Scan(Scan { table, .. }) = node
                && let Some(name) = names.get(&table.id)
            {
                *table = Arc::new(Table { name: name.clone(), ..Table::clone(table) });
            }
        });
    }
}
