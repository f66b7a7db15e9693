//! One process for many jobs, and what it tells of the account.

use fleet_core::{Access, Billing, FailureKind, adapter::Conversation};
use fleet_tests::{
    model::{Account, Fault},
    plan::Plan,
};

use crate::rig;

#[tokio::test]
async fn probes_and_jobs_share_one_process() {
    let rig = rig(Account::default());
    let (quota, catalog, first, second) = tokio::join!(
        rig.adapter.quota(),
        rig.adapter.models(),
        rig.ask("SAY one"),
        rig.ask("SAY two")
    );
    assert_eq!((first.answer(), second.answer()), ("one", "two"));
    assert_eq!(quota.unwrap().plan.as_deref(), Some("plus"));
    assert_eq!(catalog.unwrap().default_model().map(|model| &model.id), first.model.as_ref());
    assert_eq!(rig.kept::<Plan>().starts().len(), 1);
}

#[tokio::test]
async fn a_dead_process_or_a_stale_login_is_replaced() {
    let rig = rig(Account::default());
    rig.ask("FAIL crash").await.failed(FailureKind::Crash);
    assert_eq!(rig.ask("SAY again").await.answer(), "again");
    rig.sandbox.write("home/.plan/auth.json", "a new login");
    assert_eq!(rig.ask("SAY and again").await.answer(), "and again");
    assert_eq!(rig.kept::<Plan>().starts().len(), 3);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_dropped_turn_takes_its_commands_and_spares_its_neighbour() {
    let rig = rig(Account::default());
    let dropped = async {
        let sleeping = || rig.processes().iter().any(|line| line.starts_with("sleep 619"));
        tokio::select! {
            _ = rig.ask_with("RUN sleep 619", |turn| turn.access = Access::Full) => unreachable!(),
            () = fleet_tests::eventually_async("the command runs", sleeping) => {}
        }
        rig.until_gone("sleep 619").await;
        rig.sandbox.write("dropped", "");
    };
    let (neighbour, ()) = tokio::join!(rig.ask("AWAIT $ROOT/dropped\nSAY still here"), dropped);
    assert_eq!(neighbour.answer(), "still here");
}

#[tokio::test]
async fn credits_are_not_spent_unasked() {
    let rig = rig(Account { used_percent: 100.0, overage: true, ..Account::default() });
    assert_eq!(rig.adapter.quota().await.unwrap().bills_overage, Some(true));
    rig.ask("READ absent\nSLEEP 600").await.failed(FailureKind::Quota);
    assert!(
        rig.ask_with("READ absent\nSAY paid", |turn| turn.overage = true)
            .await
            .answer()
            .ends_with("paid")
    );
}

#[tokio::test]
async fn a_key_is_metered_and_stays_out_of_the_environment() {
    let rig = Plan::rig("codex", Account::default(), |sandbox, settings| {
        sandbox.set("OWN", "sk-made-up-for-tests").set("CODEX_API_KEY", "ambient");
        settings.api_key_env = Some("OWN".into());
    });
    assert_eq!(rig.can().billing, Some(Billing::Metered));
    assert_eq!(rig.adapter.login().await.unwrap().billing, Some(Billing::Metered));
    let run = rig.ask_with("RUN env", |turn| turn.access = Access::Full).await;
    assert!(
        run.answer().contains("CODEX_HOME")
            && !run.text.contains("[redacted]")
            && !run.text.contains("ambient")
    );
}

#[tokio::test]
async fn an_expired_login_is_noticed_without_a_job() {
    let failure = rig(Account::failing(Fault::Auth)).adapter.login().await.unwrap_err();
    assert!(
        failure.kind == FailureKind::Auth && failure.message.contains("codex login"),
        "{failure}"
    );
}

#[tokio::test]
async fn the_interface_opens_on_the_same_conversation_and_access() {
    let rig = rig(Account::default());
    let mut turn = rig.turn("");
    turn.resume = Some(Conversation::new("01a2d6ca"));
    let project = rig.sandbox.project().display().to_string();
    let launch = rig.adapter.interactive(&turn).await.unwrap();
    assert_eq!(launch.args, ["resume", "--sandbox", "read-only", "--cd", &project, "01a2d6ca"]);
    turn.resume = Some(Conversation::new("--yolo"));
    assert!(rig.adapter.interactive(&turn).await.is_err());
}

#[tokio::test]
async fn an_old_release_gets_no_prompt() {
    let rig = rig(Account::default());
    rig.sandbox.write("home/.plan/version.json", r#""0.152.0""#);
    let run = rig.ask("SAY hi").await;
    assert!(run.failed(FailureKind::NotInstalled).message.contains("0.160.0"));
    assert_eq!(run.conversation, None);
    assert_eq!(rig.adapter.login().await.unwrap_err().kind, FailureKind::NotInstalled);
}

#[tokio::test]
async fn a_release_that_cannot_deny_a_path_is_not_trusted_with_it() {
    let mut rig = rig(Account::default());
    rig.sandbox.write("home/.plan/version.json", r#""0.160.0""#);
    rig.template.deny = vec![rig.sandbox.write("home/keys", "")];
    assert_eq!(rig.ask("SAY hi").await.answer(), "hi");
    rig.template.deny = vec![rig.sandbox.write("home/keys [old]", "")];
    assert!(rig.ask("SAY hi").await.failed(FailureKind::NotInstalled).message.contains("0.172.0"));
}

#[tokio::test]
async fn a_token_login_draws_on_the_plan_and_an_unfamiliar_one_is_metered() {
    for (method, billing) in [
        ("personalAccessToken", Billing::Plan),
        ("agentIdentity", Billing::Plan),
        ("somethingNew", Billing::Metered),
    ] {
        let rig = rig(Account::default());
        rig.sandbox.write("home/.plan/method.json", format!("{method:?}"));
        assert_eq!(rig.adapter.quota().await.unwrap().billing, Some(billing), "{method}");
    }
}
