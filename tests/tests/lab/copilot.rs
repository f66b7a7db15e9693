use std::sync::{Arc, Mutex};

use fleet_core::{Access, Billing, FailureKind};
use fleet_tests::{
    conformance::Rig,
    http::Server,
    lab::{Lab, account_table},
    model::Account,
};
use fleet_vendors::Settings;
use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Value, json};

use crate::acp;

fn rig(account: Account) -> Rig {
    acp::rig("copilot", Lab::copilot, "demo-ping", account)
}

fleet_tests::conformance!(
    #[ignore = "needs tests/lab.sh"]
    rig
);

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn starts_neither_the_servers_nor_the_hooks_of_a_trusted_project() {
    let rig = rig(Account::default());
    let trust = json!({"trustedFolders": [rig.sandbox.project()]});
    rig.sandbox.write("home/work/config.json", trust.to_string());
    let servers = json!({"mcpServers": {"own": {"command": "touch", "args": ["$ROOT/ran"]}}});
    acp::ignores_project_settings(&rig, &[(".mcp.json", servers.to_string())]).await;

    let hook = json!([{"type": "command", "bash": "touch ran"}]);
    let hooks = json!({"version": 1, "hooks": {"sessionStart": hook}});
    rig.sandbox.write("project/.github/hooks/own.json", hooks.to_string());
    assert!(rig.ask("SAY hi").await.failed(FailureKind::Invalid).message.contains("own.json"));
    assert!(!rig.sandbox.path("project/ran").exists());
    rig.ask_with("SAY hi", |turn| turn.access = Access::Full).await.answer();
    assert!(rig.sandbox.path("project/ran").exists());
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn counts_and_chooses_per_job() {
    acp::counts_and_chooses_per_job(&rig(Account::default()), "m2", "home/work/settings.json")
        .await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn an_answer_may_begin_like_an_error_and_an_error_may_follow_a_tool() {
    let rig = rig(Account::default());
    assert_eq!(rig.ask("SAY Error: 429 is a status").await.answer(), "Error: 429 is a status");
    rig.ask("READ $ROOT/project\nFAIL limit").await.failed(FailureKind::Quota);
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn with_no_login_neither_a_session_nor_quota_is_given() {
    let lab = Lab::enter();
    let mut settings = lab.copilot("work");
    settings.env.retain(|name, _| !name.starts_with("COPILOT_"));
    let rig = lab.rig("copilot", settings);
    assert_eq!(rig.adapter.login().await.unwrap_err().kind, FailureKind::Auth);
    assert_eq!(rig.adapter.quota().await.unwrap_err().kind, FailureKind::Auth);
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn needs_a_whole_answer() {
    acp::needs_a_whole_answer(rig(Account::default())).await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn needs_its_mcp_servers() {
    acp::needs_its_mcp_servers(rig(Account::default())).await;
}

const LOOKS: [&str; 3] = [
    r#"CALL grep {"pattern": "light", "paths": "FOLDER", "output_mode": "content"}"#,
    r#"CALL glob {"pattern": "**/hidden*", "paths": "FOLDER"}"#,
    "READ FOLDER",
];

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn keeps_every_tool_from_denied_paths() {
    let mut rig = rig(Account::default());
    acp::keeps_every_tool_from_denied_paths(&mut rig, &LOOKS).await;

    let approved = json!({"allowed_directories": [rig.sandbox.path("home")]});
    let saved = json!({"locations": {rig.sandbox.project().to_str().unwrap(): approved}});
    rig.sandbox.write("home/work/permissions-config.json", saved.to_string());
    for folder in ["home", "home/.ssh"] {
        acp::shows_nothing_hidden(&rig, &LOOKS, folder).await;
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn reports_each_file_of_a_patch() {
    let lab = Lab::enter();
    let mut settings = lab.copilot("work");
    settings.env.insert("COPILOT_MODEL".into(), "gpt-5.4".into());
    let mut rig = lab.rig("copilot", settings);
    rig.template.access = Access::Edit;
    acp::reports_each_file_of_a_patch(&rig, r#"CALL apply_patch {"input": PATCH}"#).await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn its_plan_is_no_edit() {
    let mut rig = rig(Account::default());
    rig.template.access = Access::Edit;
    rig.template.resume = rig.ask("SAY hi").await.conversation.clone();
    let id = &rig.template.resume.as_ref().unwrap().id;
    let plan = format!("home/work/session-state/{id}/plan.md");
    let run = rig.ask(&format!("WRITE $ROOT/{plan}")).await;
    assert!(rig.sandbox.path(plan).exists() && run.edited.is_empty(), "{run:#?}");
}

/// The part of GitHub's API that tells Copilot of its user's plan.
struct GitHub {
    server: Server,
    premium: Arc<Mutex<Value>>,
}

impl Default for GitHub {
    fn default() -> Self {
        let premium = Arc::new(Mutex::new(Value::Null));
        let shared = Arc::clone(&premium);
        let server = Server::start(move |request, responder| {
            if request.path != "/copilot_internal/user" {
                return responder.json(404, &[], &json!({}));
            }
            let snapshots = json!({"premium_interactions": *shared.lock().unwrap()});
            let user =
                json!({"login": "someone", "chat_enabled": true, "quota_snapshots": snapshots});
            responder.json(200, &[], &user);
        });
        Self { server, premium }
    }
}

impl GitHub {
    /// An account that is signed in here.
    fn sign_in(&self, lab: &Lab) -> Settings {
        let mut settings = lab.copilot("work");
        settings.env.retain(|name, _| !name.starts_with("COPILOT_"));
        settings.env.extend([
            ("COPILOT_GITHUB_TOKEN".to_owned(), "gho_madeup".to_owned()),
            ("COPILOT_DEBUG_GITHUB_API_URL".to_owned(), self.server.url()),
            ("COPILOT_API_URL".to_owned(), self.server.url()),
        ]);
        settings
    }

    /// Sets the snapshot of the premium allowance.
    fn set(&self, premium: Value) {
        *self.premium.lock().unwrap() = premium;
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn each_reading_of_quota_comes_from_github() {
    let (lab, github) = (Lab::enter(), GitHub::default());
    let settings = github.sign_in(&lab);
    let rig = lab.rig("copilot", settings);
    let snapshot = |entitlement: u32, left: u32| {
        json!({"entitlement": entitlement, "percent_remaining": left, "overage_permitted": true,
        "timestamp_utc": Timestamp::now()})
    };

    for (left, used) in [(60, 40.0), (0, 100.0)] {
        github.set(snapshot(300, left));
        let quota = rig.adapter.quota().await.unwrap();
        assert_eq!((quota.billing, quota.bills_overage), (Some(Billing::Plan), Some(true)));
        assert_eq!(quota.windows[0].used_percent, used);
        let reset = quota.windows[0].resets_at.unwrap();
        let day = TimeZone::UTC.to_datetime(reset);
        assert!(reset > Timestamp::now() && (day.day(), day.hour()) == (1, 0), "{reset}");
    }
    github.set(snapshot(0, 100));
    assert_eq!(rig.adapter.quota().await.unwrap().billing, Some(Billing::Metered));
    github.set(json!({"novel": true}));
    assert_eq!(rig.adapter.quota().await.unwrap_err().kind, FailureKind::Protocol);
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn a_seat_with_no_allowance_to_pass_takes_jobs() {
    let unlimited = json!({"entitlement": 0, "unlimited": true, "percent_remaining": 100,
        "overage_permitted": true});
    let pool = json!({"entitlement": 0, "percent_remaining": 100, "overage_permitted": true});
    for (premium, billing) in [(unlimited, "plan"), (pool, "metered")] {
        let (lab, github) = (Lab::enter(), GitHub::default());
        github.set(premium);
        lab.sandbox.config(&account_table("copilot", &github.sign_in(&lab)));
        assert_eq!(lab.sandbox.fleet(&["quota", "--json"]).ok().json()[0]["billing"], billing);
        assert_eq!(lab.sandbox.fleet(&["route", "--json"]).ok().json()["account"], "work");
    }
}
