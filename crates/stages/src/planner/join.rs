//! A join with divided rows on either side: one side goes to every task of the other, or both are hashed
//! by their keys, whichever sends fewer bytes.
//!
//! A side whose unmatched rows are kept is never sent to every task, since each would keep them.
//! Broadcasting the right side lets the left rows stream from their scans, so small ones nearly always are.

use llap_core::Result;
use llap_functions::is_deterministic;
use llap_plan::{Expr, Join, JoinKind, Node, Plan, walk};

use super::repeatable::is_repeatable;
use super::{Placed, Planner, Spread, whole, with_inputs};

/// How to hash both sides: by which of the join's keys, and into how many tasks.
struct Hashing {
    keys: Vec<usize>,
    tasks: u32,
    /// For each side, whether it is hashed in this way already.
    is_done: [bool; 2],
}

impl Planner<'_> {
    pub(super) fn join(&mut self, plan: &Plan, join: &Join, is_streamed: bool) -> Result<Placed> {
        use JoinKind::{Anti, Inner, Left, Mark, Right, RightAnti, RightSemi, Semi, Single};
        let right = self.place(&plan.inputs[1], false)?;
        let streams_left = matches!(join.kind, Inner | Left | Semi | Anti | Mark(_) | Single);
        let streams_right = matches!(join.kind, Inner | Right | RightSemi | RightAnti);
        let left = self.place(&plan.inputs[0], is_streamed && right.spread == Spread::Whole)?;

        let is_divided = |side: &Placed| side.spread != Spread::Whole;
        let has_random_key =
            !join.keys.iter().all(|key| is_deterministic(&key.left) && is_deterministic(&key.right));
        let (left_bytes, right_bytes) = (self.bytes(&left.plan), self.bytes(&right.plan));
        let sent = |side: &Placed, bytes: f64| if is_divided(side) { bytes } else { 0.0 };
        let hashing = self.hashing(plan, join, &left, &right);

        // Once the left rows are hashed, each task needs only its part of the right ones.
        let is_left_hashed = hashing.as_ref().is_some_and(|hashing| hashing.is_done[0]);
        let is_small =
            right_bytes <= self.limits.broadcast_bytes as f64 && !(is_left_hashed && is_divided(&right));
        let of_right = (streams_left && is_divided(&left))
            .then(|| if is_small { 0.0 } else { self.bytes_of_copies(&right, &left) });
        let of_left = (streams_right && is_divided(&right)).then(|| self.bytes_of_copies(&left, &right));
        let of_hashing = match &hashing {
            Some(Hashing { is_done: [left, right], .. }) => {
                f64::from(!left) * left_bytes + f64::from(!right) * right_bytes
            }
            // One place then does all the work, as if it got every byte once for each daemon.
            None => (sent(&left, left_bytes) + sent(&right, right_bytes)) * f64::from(self.daemons),
        };
        let is_best = |cost: Option<f64>| {
            cost.is_some_and(|cost| {
                [of_right, of_left, Some(of_hashing)].iter().flatten().all(|it| cost <= *it)
            })
        };

        let (left, right, mut spread) = match hashing {
            _ if has_random_key || !(is_divided(&left) || is_divided(&right)) => {
                (whole(self.gather(left)), whole(self.gather(right)), Spread::Whole)
            }
            _ if is_best(of_right) => {
                let spread = left.spread.clone();
                (left, whole(self.broadcast(right)), spread)
            }
            _ if is_best(of_left) => {
                let spread = right.spread.clone();
                (whole(self.broadcast(left)), right, spread)
            }
            None => (whole(self.gather(left)), whole(self.gather(right)), Spread::Whole),
            Some(Hashing { keys, tasks, is_done }) => {
                let (left_keys, right_keys): (Vec<Expr>, Vec<Expr>) = keys
                    .iter()
                    .map(|key| (join.keys[*key].left.clone(), join.keys[*key].right.clone()))
                    .unzip();
                let left = if is_done[0] { left } else { self.shuffle(left, left_keys, tasks) };
                let right = if is_done[1] { right } else { self.shuffle(right, right_keys, tasks) };
                // The NULLs that an outer join adds lie in any task.
                let spread = match (streams_left, streams_right) {
                    (true, _) => left.spread.clone(),
                    (false, true) => right.spread.clone(),
                    (false, false) => Spread::anyhow(tasks),
                };
                (left, right, spread)
            }
        };
        for key in join.keys.iter().filter(|_| join.kind == Inner) {
            key.left.as_column().zip(key.right.as_column()).inspect(|&pair| spread.equate(pair.into()));
        }
        self.filter_earlier_stages(plan, join, [&left, &right]);
        Ok(Placed { plan: with_inputs(plan, vec![left.plan, right.plan]), spread })
    }

    /// What is sent to give `side` to each task of `other`: nothing, if they make it from small tables.
    fn bytes_of_copies(&self, side: &Placed, other: &Placed) -> f64 {
        let mut is_sent = !is_repeatable(&side.plan);
        walk::nodes(&side.plan, &mut |plan| {
            is_sent |= matches!(&plan.node, Node::Scan(scan) if self.sources.contains_key(&scan.table.id));
        });
        if is_sent { self.bytes(&side.plan) * f64::from(other.spread.tasks()) } else { 0.0 }
    }

    /// `None` if the join has no key to hash, or too few rows for two tasks.
    fn hashing(&self, plan: &Plan, join: &Join, left: &Placed, right: &Placed) -> Option<Hashing> {
        let of_left = left.spread.places_in(join.keys.iter().map(|key| &key.left));
        let of_right = right.spread.places_in(join.keys.iter().map(|key| &key.right));
        let (left_tasks, right_tasks) = (left.spread.tasks(), right.spread.tasks());
        let hashing = match (of_left, of_right) {
            (Some(keys), other) => {
                let is_alike = other.as_ref() == Some(&keys) && left_tasks == right_tasks;
                Hashing { keys, tasks: left_tasks, is_done: [true, is_alike] }
            }
            (None, Some(keys)) => Hashing { keys, tasks: right_tasks, is_done: [false, true] },
            (None, None) => Hashing {
                keys: self.keys_to_hash(&plan.inputs[0], join.keys.iter().map(|key| &key.left)),
                tasks: self.reducers(&left.plan).max(self.reducers(&right.plan)),
                is_done: [false; 2],
            },
        };
        (hashing.tasks > 1 && !hashing.keys.is_empty()).then_some(hashing)
    }
}
