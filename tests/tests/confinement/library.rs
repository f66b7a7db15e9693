//! `edit` jobs in a program that uses the library, as this test's own does.

use fleet::{Access, Fleet, Job, Outcome, confine};
use fleet_tests::{Sandbox, plan::Plan};
use fleet_vendors::Host;

async fn touch(sandbox: &Sandbox, host: Host) -> Outcome {
    Plan::install(sandbox, "claude", "claude");
    sandbox.config("[accounts.claude]\n");
    let fleet = Fleet::builder().host(host).config().unwrap().build().unwrap();
    let job = Job::new("RUN touch inside ~/outside").access(Access::Edit).cwd(sandbox.project());
    let outcome = fleet.run(job).await.unwrap();
    fleet.close().await;
    assert!(!sandbox.path("home/outside").exists());
    outcome
}

#[tokio::test]
async fn a_program_with_no_helper_gives_no_shell() {
    let sandbox = Sandbox::default();
    let outcome = touch(&sandbox, sandbox.host()).await;
    assert!(!sandbox.path("project/inside").exists());
    assert!(outcome.notes.iter().any(|note| note.contains("confine::init")), "{outcome:#?}");
}

#[tokio::test]
async fn a_program_can_name_another_as_its_helper() {
    let sandbox = Sandbox::default();
    let host = sandbox.confining_host();
    let has_shell = confine::probe(&host).is_ok_and(|confiner| confiner.shortfall().is_none());
    let outcome = touch(&sandbox, host).await;
    assert_eq!(sandbox.path("project/inside").exists(), has_shell, "{outcome:#?}");
}
