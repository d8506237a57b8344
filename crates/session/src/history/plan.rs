//! Turns the plans that a statement ran, here and on daemons, into one graph of operators and a timeline.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use llap_exec::{Measures, Profile};
use llap_plan::{Node, Plan, Query};
use llap_stages::{StageTally, Tally};

use super::{Operator, Stage};

/// What a stage on the daemons counts for in an estimate of progress. A scan counts for its rows.
const REMOTE_WEIGHT: f64 = 1e9;
/// The part of an estimate that is left for what follows the scans.
const AFTER_SCANS: f64 = 0.05;

#[derive(Clone)]
pub enum Part {
    /// The local part that follows reads their rows.
    Stages(Arc<Tally>),
    Local(Arc<Query>, Profile),
}

#[derive(Default)]
pub struct Described {
    pub stages: Vec<Stage>,
    pub operators: Vec<Operator>,
    pub part_done: f32,
}

struct Builder {
    began: Instant,
    stages: Vec<Stage>,
    operators: Vec<Operator>,
    /// One for each operator.
    sketches: Vec<Sketch>,
}

/// What is needed of an operator only to find the stages.
struct Sketch {
    /// The name of the stage that it begins, if it begins one.
    source: Option<String>,
    began: Option<u64>,
    ended: Option<u64>,
    part_scanned: f32,
    has_stage: bool,
}

impl Part {
    pub fn spilled_here(&self) -> u64 {
        if let Self::Local(_, profile) = self { profile.spilled_bytes() } else { 0 }
    }
}

impl Described {
    /// Times count from `began`.
    pub fn of(parts: &[Part], began: Instant) -> Self {
        let mut builder = Builder { began, stages: Vec::new(), operators: Vec::new(), sketches: Vec::new() };
        let mut exchanges = BTreeMap::new();
        for part in parts {
            match part {
                Part::Stages(tally) => exchanges = builder.add_job(tally),
                Part::Local(query, profile) => {
                    builder.add(query, profile.measures(query), &std::mem::take(&mut exchanges));
                }
            }
        }
        (0..builder.operators.len()).for_each(|index| builder.place(index));
        builder.finish()
    }
}

impl Builder {
    /// Returns, for each exchange of the coordinator's query, the operator whose rows it reads.
    fn add_job(&mut self, tally: &Tally) -> BTreeMap<u64, usize> {
        let mut roots: Vec<Option<usize>> = Vec::new();
        let resolve = |exchanges: &BTreeMap<u64, usize>, roots: &[Option<usize>]| {
            exchanges.iter().filter_map(|(id, stage)| Some((*id, roots[*stage]?))).collect()
        };
        for (number, stage) in tally.stages.iter().enumerate() {
            let root = self.add_remote(number, stage, &resolve(&stage.exchanges, &roots));
            roots.push(root);
        }
        resolve(&tally.exchanges, &roots)
    }

    fn add_remote(
        &mut self,
        number: usize,
        tally: &StageTally,
        inputs: &BTreeMap<u64, usize>,
    ) -> Option<usize> {
        let (query, launches, root) = (tally.query().ok()?, tally.launches(), self.operators.len());
        let ends: Vec<_> = launches.iter().flat_map(|launch| &launch.end).collect();
        let mut sums = Vec::new();
        for (_, measures) in &ends {
            sums.resize_with(measures.len(), Measures::default);
            sums.iter_mut().zip(measures).for_each(|(sum, more)| add(sum, more));
        }
        self.add(&query, sums, inputs);
        let is_whole = ends.len() == tally.tasks as usize;
        let end_us = ends.iter().map(|(end, _)| self.micros(*end)).max().filter(|_| is_whole);
        for (operator, sketch) in self.operators[root..].iter_mut().zip(&mut self.sketches[root..]) {
            (operator.stage, sketch.has_stage, sketch.ended) = (self.stages.len(), true, end_us);
        }
        self.stages.push(Stage {
            name: format!("Stage {}", number + 1),
            is_on_daemons: true,
            start_us: launches.iter().map(|launch| self.micros(launch.began)).min(),
            end_us,
            tasks: tally.tasks,
            running_tasks: (launches.len() - ends.len()) as u32,
            finished_tasks: ends.len() as u32,
            part_done: ends.len() as f32 / tally.tasks.max(1) as f32,
            rows: self.operators[root].rows,
            time_us: 0,
        });
        Some(root)
    }

    fn add(&mut self, query: &Query, measures: Vec<Measures>, exchanges: &BTreeMap<u64, usize>) {
        let measures = measures.into_iter().chain(std::iter::repeat_with(Measures::default));
        let mut facts = llap_optimizer::describe_nodes(query).into_iter().zip(measures);
        let mut readers = Vec::new();
        let plans = [&query.root].into_iter().chain(&query.shared);
        let roots: Vec<_> =
            plans.map(|plan| self.add_node(plan, &mut facts, exchanges, &mut readers)).collect();
        readers
            .into_iter()
            .for_each(|(reader, shared)| self.operators[reader].inputs.push(roots[shared + 1]));
    }

    /// `readers` gets the operators that read a shared plan, each with that plan's index.
    fn add_node(
        &mut self,
        plan: &Plan,
        facts: &mut dyn Iterator<Item = (String, Measures)>,
        exchanges: &BTreeMap<u64, usize>,
        readers: &mut Vec<(usize, usize)>,
    ) -> usize {
        let (index, (text, measures)) = (self.operators.len(), facts.next().unwrap_or_default());
        let (kind, detail) = text.split_once(": ").unwrap_or((&text, ""));
        let mut operator = Operator {
            kind: kind.to_owned(),
            detail: detail.to_owned(),
            has_run: measures.has_run,
            estimated_rows: plan.estimated_rows.round() as u64,
            rows: measures.rows,
            time_us: measures.nanoseconds / 1000,
            spilled_bytes: measures.spilled_bytes,
            scan: measures.scan,
            notes: measures.notes,
            ..Operator::default()
        };
        let source = match &plan.node {
            Node::Scan(scan) if let Some(input) = exchanges.get(&scan.table.id) => {
                // Its counters are those of the stages before it.
                (operator.kind, operator.inputs, operator.scan) = ("Exchange".to_owned(), vec![*input], None);
                Some(format!("Rows of {}", self.stages[self.operators[*input].stage].name.to_lowercase()))
            }
            Node::Scan(scan) => Some(format!("Scan {}", scan.table.name)),
            Node::Shared { index: shared, .. } => {
                readers.push((index, *shared));
                Some(format!("Shared plan {shared}"))
            }
            Node::Aggregate(_) | Node::Sort(_) | Node::Window(_) => Some(kind.to_owned()),
            _ => plan.inputs.is_empty().then(|| kind.to_owned()),
        };
        let [began, ended] = [measures.began, measures.ended].map(|time| time.map(|time| self.micros(time)));
        self.operators.push(operator);
        self.sketches.push(Sketch {
            source,
            began,
            ended,
            part_scanned: measures.part_scanned,
            has_stage: false,
        });
        for input in &plan.inputs {
            let input = self.add_node(input, facts, exchanges, readers);
            self.operators[index].inputs.push(input);
        }
        index
    }

    /// Gives an operator the stage that it begins, or else that of its streaming input.
    fn place(&mut self, index: usize) {
        if std::mem::replace(&mut self.sketches[index].has_stage, true) {
            return;
        }
        let inputs = self.operators[index].inputs.clone();
        inputs.iter().for_each(|input| self.place(*input));
        let Sketch { source, began, ended, part_scanned, .. } = &self.sketches[index];
        let stage = match source {
            None => self.operators[inputs[0]].stage,
            Some(name) => {
                // An aggregate that statistics answer ends without its input.
                let inputs_end = inputs.first().map_or(*began, |input| self.sketches[*input].ended);
                let start_us = inputs_end.or(ended.and(*began)).and_then(|end| Some(end.max((*began)?)));
                self.stages.push(Stage {
                    name: name.clone(),
                    start_us,
                    end_us: *ended,
                    tasks: 1,
                    running_tasks: (start_us.is_some() && ended.is_none()).into(),
                    finished_tasks: ended.is_some().into(),
                    part_done: if ended.is_some() { 1.0 } else { part_scanned.clamp(0.0, 1.0) },
                    ..Stage::default()
                });
                self.stages.len() - 1
            }
        };
        self.operators[index].stage = stage;
        self.stages[stage].rows = self.operators[index].rows;
    }

    fn finish(mut self) -> Described {
        let mut weights: Vec<_> =
            self.stages.iter().map(|stage| if stage.is_on_daemons { REMOTE_WEIGHT } else { 0.0 }).collect();
        for operator in &self.operators {
            self.stages[operator.stage].time_us += operator.time_us;
            weights[operator.stage] +=
                if operator.inputs.is_empty() { operator.estimated_rows as f64 + 1.0 } else { 0.0 };
        }
        let done =
            self.stages.iter().zip(&weights).map(|(stage, weight)| f64::from(stage.part_done) * weight);
        let part_done = done.sum::<f64>() / weights.iter().sum::<f64>().max(1.0) * (1.0 - AFTER_SCANS);

        let mut stages: Vec<_> = self.stages.into_iter().enumerate().collect();
        stages.sort_by_key(|(_, stage)| stage.start_us.unwrap_or(u64::MAX));
        let mut places = vec![0; stages.len()];
        stages.iter().enumerate().for_each(|(place, (index, _))| places[*index] = place);
        self.operators.iter_mut().for_each(|operator| operator.stage = places[operator.stage]);
        let stages = stages.into_iter().map(|(_, stage)| stage).collect();
        Described { stages, operators: self.operators, part_done: part_done as f32 }
    }

    fn micros(&self, time: Instant) -> u64 {
        time.saturating_duration_since(self.began).as_micros() as u64
    }
}

/// Notes hold counts of one task, so they are left out.
fn add(sum: &mut Measures, more: &Measures) {
    sum.has_run |= more.has_run;
    sum.rows += more.rows;
    sum.nanoseconds += more.nanoseconds;
    sum.spilled_bytes += more.spilled_bytes;
    more.scan.into_iter().for_each(|scan| *sum.scan.get_or_insert_default() += scan);
}
