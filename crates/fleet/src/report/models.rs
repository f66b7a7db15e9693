//! How often each model's work passed.

use std::collections::BTreeMap;

use fleet_core::{
    Failure, Status, Step,
    batch::{FirstTries, Outlay},
};
use serde::Serialize;

use crate::store::LedgerRow;

/// How often one model's work ended `ok` with no help from a person.
///
/// A job counts for the model that finished its task, and again for one that took it over. One that
/// was stopped, or that no account could serve, counts for none.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ModelRates {
    /// The model, where it is known.
    pub model: Option<String>,
    /// The jobs that it had first.
    pub tried: usize,
    /// Those of them that passed with no repair.
    pub passed_first_time: usize,
    /// Those that it got to pass by repairing them.
    pub passed_after_repair: usize,
    /// The jobs that were escalated to it.
    pub escalated: usize,
    /// Those of them that passed.
    pub passed_escalated: usize,
}

#[derive(Default)]
pub(super) struct Rates {
    models: BTreeMap<Option<String>, ModelRates>,
    pub(super) first_tries: FirstTries,
}

impl Rates {
    /// Counts a row's first job, which made these `attempts` and ended so.
    pub(super) fn count(
        &mut self,
        status: Status,
        error: Option<&Failure>,
        attempts: &[LedgerRow],
    ) {
        let was_not_served = error
            .is_some_and(|it| it.kind.is_temporary() || it.kind.needs_person() || it.is_of_setup());
        if was_not_served || matches!(status, Status::Waiting | Status::Stopped) {
            return;
        }
        let last = |step| attempts.iter().rfind(|attempt| attempt.step == step);
        let Some(task) = last(Step::Task) else { return };
        match attempts.iter().position(|attempt| attempt.step == Step::Escalation) {
            Some(place) => {
                let (before, after) = attempts.split_at(place);
                self.first_tries.escalated(
                    outlay(before),
                    outlay(after),
                    after[0].model != task.model,
                );
            }
            None if status == Status::Ok => self.first_tries.passed(outlay(attempts)),
            None => {}
        }
        let passed = usize::from(status == Status::Ok);
        let first = self.of(task);
        first.tried += 1;
        match (last(Step::Escalation), last(Step::Repair)) {
            (None, None) => first.passed_first_time += passed,
            (None, Some(_)) => first.passed_after_repair += passed,
            (Some(escalation), _) => {
                let second = self.of(escalation);
                second.escalated += 1;
                second.passed_escalated += passed;
            }
        }
    }

    fn of(&mut self, attempt: &LedgerRow) -> &mut ModelRates {
        let blank = || ModelRates { model: attempt.model.clone(), ..ModelRates::default() };
        self.models.entry(attempt.model.clone()).or_insert_with(blank)
    }

    /// The models, with the one that had the most jobs first.
    pub(super) fn into_list(self) -> Vec<ModelRates> {
        let mut list = Vec::from_iter(self.models.into_values());
        list.sort_by_key(|rates| std::cmp::Reverse(rates.tried));
        list
    }
}

/// What `attempts` cost, leaving out those that an account turned away.
fn outlay(attempts: &[LedgerRow]) -> Outlay {
    let ran = attempts.iter().filter(|attempt| attempt.error.is_none() || attempt.usage.is_some());
    let cost = |attempt: &LedgerRow| Outlay {
        usd: attempt.usd,
        tokens: attempt.usage.map(|usage| usage.weighted(None)),
    };
    ran.map(cost).fold(Outlay::NOTHING, Outlay::and)
}
