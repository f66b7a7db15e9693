//! When a batch's outcomes call for a halt.

use fleet_core::{
    Access, FailureKind, Hint, Outcome, Status,
    batch::{Halt, HaltCounter},
};

use crate::support::START;

fn outcome(word: &str) -> Outcome {
    let blocked = FailureKind::Blocked.because("a tool was refused");
    let (status, error) = match word.trim_start_matches("earlier-") {
        "blocked" => (Status::Incomplete, Some(blocked)),
        "needs-edit" => (Status::Incomplete, Some(blocked.hinting(Hint::Access(Access::Edit)))),
        "needs-tools" => (Status::Incomplete, Some(blocked.hinting(Hint::Tools))),
        status => (status.parse().unwrap(), None),
    };
    let mut outcome = Outcome::new("job", status, START);
    outcome.error = error;
    outcome.carried_over = word.starts_with("earlier-");
    outcome
}

#[test]
fn a_batch_halts_at_the_last_of_these_outcomes_or_not_at_all() {
    let table = [
        (None, "failed failed failed incomplete", None),
        (Some(1), "ok stopped waiting earlier-failed", None),
        (Some(1), "ok failed", Some(Halt::Failures(1))),
        (Some(3), "failed ok incomplete ok blocked", Some(Halt::Failures(3))),
        (None, "blocked blocked ok blocked blocked failed blocked", None),
        (None, "earlier-blocked earlier-blocked blocked blocked", None),
        (None, "blocked waiting blocked earlier-ok blocked", Some(Halt::Blocked(Access::Full))),
        (None, "blocked blocked needs-edit", Some(Halt::Blocked(Access::Edit))),
        (None, "needs-tools needs-tools needs-tools", Some(Halt::BlockedByTools)),
        // The reason that says what to do comes first.
        (Some(3), "needs-edit needs-edit needs-edit", Some(Halt::Blocked(Access::Edit))),
    ];
    for (most_failures, outcomes, last) in table {
        let mut counter = HaltCounter::new(most_failures);
        let mut halts = Vec::from_iter(outcomes.split(' ').map(|it| counter.count(&outcome(it))));
        assert_eq!(halts.pop(), Some(last), "{outcomes}");
        assert!(halts.iter().all(Option::is_none), "{outcomes}: {halts:?}");
    }
}
