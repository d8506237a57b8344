//! How the rows of a plan lie among tasks.

use llap_plan::{ColumnId, Expr};

#[derive(Clone, PartialEq)]
pub(super) enum Spread {
    Whole,
    /// If there are `keys`, their hash has chosen each row's task. Each key is any of several columns,
    /// which are equal in every row.
    Divided {
        tasks: u32,
        keys: Vec<Vec<ColumnId>>,
    },
}

impl Spread {
    pub fn anyhow(tasks: u32) -> Self {
        Self::Divided { tasks, keys: Vec::new() }
    }

    pub fn tasks(&self) -> u32 {
        if let Self::Divided { tasks, .. } = self { *tasks } else { 1 }
    }

    /// For each key that it is hashed by, its place among `exprs`, if all are there.
    pub fn places_in<'e>(&self, exprs: impl Iterator<Item = &'e Expr> + Clone) -> Option<Vec<usize>> {
        let Self::Divided { keys, .. } = self else { return None };
        let place = |key: &Vec<_>| {
            exprs.clone().position(|expr| expr.as_column().is_some_and(|it| key.contains(&it)))
        };
        keys.iter().map(place).collect::<Option<Vec<_>>>().filter(|places| !places.is_empty())
    }

    pub fn is_together_by<'e>(&self, exprs: impl Iterator<Item = &'e Expr> + Clone) -> bool {
        self.places_in(exprs).is_some()
    }

    /// The same rows, of which only the first column of each pair is left, as a copy of the second.
    pub fn renamed(self, pairs: impl Iterator<Item = (ColumnId, Option<ColumnId>)> + Clone) -> Self {
        let Self::Divided { tasks, keys } = self else { return self };
        let copies = |key: Vec<_>| -> Vec<_> {
            pairs
                .clone()
                .filter(|(_, old)| old.is_some_and(|old| key.contains(&old)))
                .map(|it| it.0)
                .collect()
        };
        let keys: Vec<_> = keys.into_iter().map(copies).collect();
        if keys.iter().any(Vec::is_empty) { Self::anyhow(tasks) } else { Self::Divided { tasks, keys } }
    }

    pub fn projected(self, exprs: &[(ColumnId, Expr)]) -> Self {
        self.renamed(exprs.iter().map(|(id, expr)| (*id, expr.as_column())))
    }

    /// Notes that two columns are equal in every row.
    pub fn equate(&mut self, columns: [ColumnId; 2]) {
        let Self::Divided { keys, .. } = self else { return };
        for key in keys.iter_mut().filter(|key| columns.iter().any(|column| key.contains(column))) {
            key.extend(columns);
        }
    }
}
