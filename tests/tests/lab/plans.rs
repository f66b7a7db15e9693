//! What holds for both vendors whose plans have a five-hour and a weekly window.

use fleet_core::{Access, Billing, FailureKind, adapter::Conversation};
use fleet_tests::{
    conformance::{Rig, options::demo_server},
    lab::Lab,
    model::{Account, Fault, MockModel, USAGE},
};

use crate::{claude, codex};

fn both(account: Account) -> [Rig; 2] {
    [claude::rig(account), codex::rig(account)]
}

/// Everything that the mock model has been sent.
pub(crate) fn sent(rig: &Rig) -> String {
    format!("{:?}", rig.kept::<MockModel>().requests())
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_job_reports_its_tokens_and_both_windows() {
    let account = Account { used_percent: 1.0, ..Account::default() };
    for rig in both(account) {
        let run = rig.ask("READ $ROOT/project/absent").await;
        assert_eq!(run.usage, Some(USAGE + USAGE), "{run:#?}");
        let windows = run.quota().unwrap().windows.iter();
        let seen: Vec<_> = windows.map(|w| (&*w.label, w.used_percent, w.length_s)).collect();
        assert_eq!(seen, [("5h", 1.0, Some(18_000)), ("7d", 40.0, Some(604_800))]);
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn probes_call_no_model() {
    for rig in both(Account::default()) {
        let login = rig.adapter.login().await.unwrap();
        assert_eq!(login.billing, Some(Billing::Plan));
        assert!(login.version.unwrap().starts_with(char::is_numeric));
        assert!(rig.adapter.quota().await.unwrap().plan.is_some());
        let catalog = rig.adapter.models().await.unwrap();
        assert!(!sent(&rig).contains("POST"));
        let default = catalog.default_model().unwrap().clone();
        assert_eq!(rig.ask("SAY hi").await.model, default.resolves_to.or(Some(default.id)));
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn each_refusal_has_its_kind() {
    let account = Account::default();
    for rig in both(account) {
        let limit = rig.ask("FAIL limit").await;
        assert_eq!(
            limit.failed(FailureKind::Quota).retry_at.unwrap().as_second(),
            account.resets_at
        );
        tokio::join!(
            async { _ = rig.ask("FAIL throttle").await.failed(FailureKind::Throttle) },
            async { _ = rig.ask("FAIL credit").await.failed(FailureKind::Billing) },
            async { _ = rig.ask("FAIL server").await.failed(FailureKind::Unavailable) },
            async { _ = rig.ask("FAIL overloaded").await.failed(FailureKind::Unavailable) },
            async { _ = rig.ask("FAIL context").await.failed(FailureKind::Invalid) },
            async { _ = rig.ask("FAIL crash").await.failed(FailureKind::Unavailable) },
        );
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_passing_error_is_sat_through() {
    for rig in both(Account::default()) {
        rig.kept::<MockModel>().stumble(Fault::Server);
        assert_eq!(rig.ask("SAY made it").await.answer(), "made it");
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn crossing_into_overage_stops_the_turn_unless_it_is_allowed() {
    let account = Account { used_percent: 100.0, overage: true, ..Account::default() };
    for rig in both(account) {
        let stopped = rig.ask("READ $ROOT/project/absent\nSLEEP 600").await;
        assert_eq!(
            stopped.failed(FailureKind::Quota).retry_at.unwrap().as_second(),
            account.resets_at
        );
        assert_eq!(stopped.quota().unwrap().bills_overage, Some(true));
        let script = "READ $ROOT/project/absent\nSAY paid for";
        let allowed = (true, stopped.conversation.clone());
        let run = rig.ask_with(script, |turn| (turn.overage, turn.resume) = allowed).await;
        assert!(run.answer().ends_with("paid for"));
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn only_a_key_that_the_account_names_is_used() {
    for (vendor, variable) in [("claude", "ANTHROPIC_API_KEY"), ("codex", "CODEX_API_KEY")] {
        for named in [false, true] {
            let mut lab = Lab::enter();
            lab.sandbox.set(variable, "sk-ant-api03-ambient").set("OWN", "sk-ant-api03-named");
            let mut settings =
                if vendor == "claude" { lab.claude("plan") } else { lab.codex("plan") };
            settings.api_key_env = named.then(|| "OWN".to_owned());
            let rig = lab.rig(vendor, settings);
            let login = rig.sandbox.read("home/plan/auth.json");
            assert_eq!(rig.ask("SAY hi").await.answer(), "hi");
            assert!(!sent(&rig).contains("api03-ambient"));
            assert_eq!(sent(&rig).contains("api03-named"), named);
            let billing = if named { Billing::Metered } else { Billing::Plan };
            assert_eq!(rig.adapter.login().await.unwrap().billing, Some(billing));
            assert_eq!(rig.sandbox.read("home/plan/auth.json"), login);
        }
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn with_no_login_nothing_is_sent() {
    for (rig, file) in both(Account::default()).into_iter().zip([".credentials.json", "auth.json"])
    {
        std::fs::remove_file(rig.sandbox.path("home/plan").join(file)).unwrap();
        assert!(rig.ask("SAY hi").await.failed(FailureKind::Auth).message.contains(" login`"));
        assert_eq!(rig.adapter.login().await.unwrap_err().kind, FailureKind::Auth);
        assert!(!sent(&rig).contains("POST"));
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_resumed_turn_has_its_own_options() {
    for mut rig in both(Account::default()) {
        rig.template.more_coming = true;
        let first = rig.ask("SAY hi").await;
        rig.template.resume = first.conversation.clone();
        (rig.template.access, rig.template.effort) = (Access::Edit, Some("low".into()));
        rig.template.system = Some("SAY new orders".into());
        assert!(rig.ask("WRITE $ROOT/project/a\nRECALL").await.answer().contains("new orders"));
        assert_eq!(rig.sandbox.read("project/a"), "hello\n");
        assert!(sent(&rig).contains(r#"\"effort\":\"low\""#));
        assert_eq!(rig.ask("FAIL limit").await.usage, None);
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_missing_conversation_or_server_is_final() {
    for rig in both(Account::default()) {
        for id in ["1cef6baa-e6e4-47d8-9918-159cb4a62f16", "--help"] {
            let run =
                rig.ask_with("SAY hi", |turn| turn.resume = Some(Conversation::new(id))).await;
            run.failed(FailureKind::Invalid);
        }
        let mut servers = demo_server("");
        servers.get_mut("demo").unwrap().command = "absent".into();
        rig.ask_with("SAY hi", |turn| turn.mcp = Some(servers)).await.failed(FailureKind::Invalid);
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn the_projects_instructions_are_followed() {
    for rig in both(Account::default()) {
        rig.sandbox.write("project/AGENTS.md", "Mind the marmalade.");
        rig.ask_with("SAY hi", |turn| turn.access = Access::Edit).await.answer();
        assert!(sent(&rig).contains("marmalade"));
    }
}
