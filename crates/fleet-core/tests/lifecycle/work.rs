//! How far a task has got, and so whether it is sent again or continued.

use fleet_core::{
    FailureKind::{Auth, Budget, Crash, Invalid, Quota, Schema, Timeout},
    adapter::{Capabilities, Conversation},
    lifecycle::{
        AttemptEnd, Input, Life, Reach, Running, Thread,
        Work::{Begun, NotBegun, Unknown},
    },
};

use crate::support::*;

fn running_unseen(writes_unseen: bool) -> Job {
    let mut job = Job::queued(ALONE);
    job.take(Input::Start(Running { account: "a".into(), writes_unseen, ..Running::default() }));
    job
}

#[test]
fn what_an_attempt_leaves() {
    let spoke = |kind| AttemptEnd { reach: Reach::Worked, ..refusal(kind) };
    let remote = Capabilities { remote: true, ..Capabilities::default() };
    // Where its edits would be seen, and where they would not.
    let table = [
        (refusal(Auth), [NotBegun, NotBegun]),
        (AttemptEnd { reach: Reach::Nowhere, ..refusal(Invalid) }, [NotBegun, NotBegun]),
        (refusal(Timeout), [NotBegun, Unknown]),
        (spoke(Crash), [NotBegun, Unknown]),
        (spoke(Timeout), [Begun, Begun]),
        (refusal(Budget), [Begun, Begun]),
        (cut_off(Quota), [Begun, Begun]),
        (AttemptEnd { has_changed_files: true, ..refusal(Crash) }, [Begun, Begun]),
        (AttemptEnd { answered: true, ..spoke(Schema) }, [Begun, Begun]),
        (AttemptEnd { capabilities: remote, ..refusal(Crash) }, [Begun, Begun]),
    ];
    for (end, expected) in table {
        let work = [false, true].map(|writes_unseen| {
            let mut job = running_unseen(writes_unseen);
            job.take(named("c1"));
            job.end(end.clone());
            job.life.work
        });
        assert_eq!(work, expected, "{end:#?}");
    }
}

#[test]
fn an_attempt_whose_process_died_is_taken_to_have_done_all_that_it_could() {
    let table = [(None, false, NotBegun), (None, true, Unknown), (Some("c1"), false, Begun)];
    for (conversation, writes_unseen, work) in table {
        let mut job = running_unseen(writes_unseen);
        if let Some(conversation) = conversation {
            job.take(named(conversation));
        }
        job.take(Input::Reopen);
        assert_eq!(job.life.work, work);
    }
}

#[test]
fn a_follow_up_is_a_reply_until_it_has_begun_and_only_where_its_conversation_is() {
    let thread =
        Thread { account: "a".into(), conversation: Conversation::new("c0"), primed: true };
    let mut job = Job { life: Life::follow_up(Some(thread)), ..Job::queued(ALONE) };
    for (end, next) in
        [(refusal(Crash), "replying in c0 on a"), (cut_off(Crash), "continuing c0 on a")]
    {
        job.start("a");
        job.end(end);
        let states = ["a", "b"].map(|account| {
            let mut job = job.clone();
            job.start(account);
            job.state()
        });
        assert_eq!(states, [next, "new on b"]);
    }
}
