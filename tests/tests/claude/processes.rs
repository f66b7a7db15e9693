//! Which processes are started, and that each one ends.

use fleet_core::Access;
use fleet_tests::{conformance::Rig, model::Account, plan::Plan};

use crate::rig;

async fn started_in_all(rig: &Rig) -> usize {
    rig.adapter.close().await;
    rig.kept::<Plan>().starts().len()
}

#[tokio::test]
async fn a_batch_starts_one_process_for_each_job() {
    for (jobs, access) in [(1, Access::Read), (4, Access::Read), (4, Access::Edit)] {
        let rig = rig(Account::default());
        for left in (0..jobs).rev() {
            let options = (access, left > 0);
            rig.ask_with("WRITE a", |turn| (turn.access, turn.more_coming) = options)
                .await
                .answer();
        }
        assert_eq!(started_in_all(&rig).await, jobs);
    }
}

#[tokio::test]
async fn the_next_process_is_started_ahead_and_dropped_if_the_instructions_change() {
    let rig = rig(Account::default());
    rig.sandbox.write("project/CLAUDE.md", "old");
    rig.ask_with("SAY one", |turn| turn.more_coming = true).await.answer();
    let file = std::fs::File::open(rig.sandbox.path("project/CLAUDE.md")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    rig.ask("SAY two").await.answer();
    assert_eq!(started_in_all(&rig).await, 3);
}

#[tokio::test]
async fn jobs_in_folders_of_their_own_waste_one_process_at_most() {
    let mut rig = rig(Account::default());
    rig.template.more_coming = true;
    for folder in ["project", "home", "tmp", "bin"] {
        rig.ask_with("SAY hi", |turn| turn.cwd = rig.sandbox.path(folder)).await.answer();
    }
    assert_eq!(started_in_all(&rig).await, 5);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_process_that_lingers_after_its_result_is_ended() {
    let rig = Plan::rig("claude", Account::default(), |sandbox, _| {
        _ = sandbox.set("STAND_IN_LINGERS", "1")
    });
    assert_eq!(rig.ask("SAY done").await.answer(), "done");
    rig.until_gone("claude").await;
}
