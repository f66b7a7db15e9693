//! Which processes are started, and that each one ends.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use fleet_core::{
    Access,
    adapter::{Adapter, Turn},
};
use fleet_tests::{Sandbox, conformance::Rig, model::Account, plan::Plan};
use fleet_vendors::{Claude, Profile, Supervisor};

use crate::rig;

async fn started_in_all(rig: &Rig) -> usize {
    rig.adapter.close().await;
    rig.kept::<Plan>().starts().len()
}

#[tokio::test]
async fn a_batch_reuses_its_process_below_full() {
    for (access, processes) in [(Access::Read, 1), (Access::Edit, 1), (Access::Full, 3)] {
        let mut rig = rig(Account::default());
        (rig.template.access, rig.template.more_coming) = (access, true);
        for _ in 0..3 {
            rig.ask("WRITE a").await.answer();
        }
        assert_eq!(started_in_all(&rig).await, processes, "{access:?}");
    }
}

#[tokio::test]
async fn a_turn_with_other_system_text_gets_another_process() {
    let mut rig = rig(Account::default());
    rig.template.more_coming = true;
    for system in ["SAY apricot", "SAY banana", "SAY apricot"] {
        let run = rig.ask_with("RECALL", |turn| turn.system = Some(system.into())).await;
        assert_eq!(run.answer(), format!("{system}\nRECALL"));
    }
    assert_eq!(started_in_all(&rig).await, 2);
}

#[tokio::test]
async fn a_process_is_not_reused_once_the_instructions_change() {
    let rig = rig(Account::default());
    rig.sandbox.write("project/CLAUDE.md", "old");
    rig.ask_with("SAY one", |turn| turn.more_coming = true).await.answer();
    let file = std::fs::File::open(rig.sandbox.path("project/CLAUDE.md")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    rig.ask("SAY two").await.answer();
    assert_eq!(started_in_all(&rig).await, 2);
}

#[tokio::test]
async fn a_process_is_not_reused_once_its_folder_is_replaced() {
    let rig = rig(Account::default());
    rig.sandbox.write("project/file", "old");
    rig.ask_with("SAY one", |turn| turn.more_coming = true).await.answer();
    std::fs::rename(rig.sandbox.project(), rig.sandbox.path("replaced")).unwrap();
    rig.sandbox.write("project/file", "new");
    assert!(rig.ask("READ file").await.answer().contains("new"));
}

#[tokio::test]
async fn a_process_whose_turn_failed_is_not_reused() {
    let mut rig = rig(Account::default());
    rig.template.more_coming = true;
    assert!(rig.ask("FAIL server").await.failure.is_some());
    rig.ask("SAY hi").await.answer();
    assert_eq!(started_in_all(&rig).await, 2);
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

#[tokio::test]
async fn no_two_start_in_the_same_instant_whichever_fleet_starts_them() {
    let sandbox = Sandbox::default();
    let plan = Plan::install(&sandbox, "claude", "plan");
    let (mut host, starts) = (sandbox.host(), Arc::new(Mutex::new(Vec::new())));
    let log = starts.clone();
    host.launcher = Arc::new(move |launch| {
        log.lock().unwrap().push(Instant::now());
        launch.command()
    });
    let fleets = [(); 2].map(|()| Claude::new(Profile::new(plan.settings(), host.clone())));
    let turn = Turn::new("SAY hi", sandbox.project());
    let job = async |claude: &Claude| Supervisor::default().run(claude, &turn, &mut ()).await.text;
    let jobs = futures_util::future::join_all(fleets.iter().cycle().take(6).map(job));
    let (answers, reading) = tokio::join!(jobs, fleets[0].quota());
    assert!(answers == ["hi"; 6] && reading.is_ok());
    for claude in &fleets {
        claude.close().await;
    }

    let starts = starts.lock().unwrap();
    assert_eq!(starts.len(), 7);
    assert!(starts.windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_millis(15)));
}
