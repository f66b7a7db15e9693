//! Which team a reading is for, and what is said of a team's plan that cannot be read.

use std::time::Duration;

use fleet_core::{
    FailureKind, Quota,
    adapter::{Adapter, async_trait},
};
use fleet_tests::{
    cursor::{AUTH_FILE, auth_json, jwt},
    cursor_cloud::{Cloud, Mishap},
    cursor_quota::{EXCHANGE, USAGE},
};
use fleet_vendors::{
    CursorAcp, CursorCloud, Host, Platform,
    cursor::{Keychain, Lookup},
};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::*;

const TEAM_HEADER: &str = "x-cursor-team-id";

fn set_auth_info(sandbox: &Sandbox, auth_info: Value) {
    sandbox.write("home/.cursor/cli-config.json", json!({"authInfo": auth_info}).to_string());
}

/// Leaves the login where recent builds keep it, which fleet does not read.
fn hide_token(rig: &Rig) {
    rig.sandbox.write(format!("home/{AUTH_FILE}"), r#"{"storedIn": "os-secret-store"}"#);
}

fn profile(rig: &Rig) -> Profile {
    rig.kept::<Profile>().clone()
}

#[track_caller]
fn assert_bills_unread(quota: &Quota, why: &str) {
    assert_eq!((quota.windows.len(), quota.bills_overage), (0, Some(true)), "{quota:?}");
    assert_mentions(quota.problem.as_deref().unwrap(), why);
}

#[tokio::test]
async fn every_request_is_for_the_team_that_jobs_run_under() {
    for (auth_info, expected) in [
        (json!({"authId": "auth0|user_1", "teamId": 7, "activeTeamId": 42}), "42"),
        (json!({"authId": "auth0|user_1", "teamId": 7}), ""),
        (json!({"authId": "auth0|user_1", "activeTeamId": 0}), ""),
        (json!({"authId": "auth0|somebody_else", "activeTeamId": 42}), ""),
    ] {
        let rig = rig();
        set_auth_info(&rig.sandbox, auth_info);
        rig.adapter.quota().await.unwrap();
        CursorAcp::new(profile(&rig)).quota().await.unwrap();
        let requests = stand_in(&rig).dashboard.requests("");
        let teams: Vec<_> = requests.iter().map(|request| request.header(TEAM_HEADER)).collect();
        assert_eq!(teams, [expected; 8]);
    }
}

#[tokio::test]
async fn with_no_token_the_cli_tells_a_plan_that_bills() {
    let rig = rig();
    hide_token(&rig);
    let over_acp = CursorAcp::new(profile(&rig));
    let adapters = [&*rig.adapter, &over_acp];
    for plan in ["Pro", "Ultra", ""] {
        stand_in(&rig).set_plan(plan);
        for adapter in adapters {
            assert_eq!(adapter.quota().await.unwrap_err().kind, FailureKind::Auth);
        }
    }
    for plan in ["Team", "Teams", "Enterprise"] {
        stand_in(&rig).set_plan(plan);
        for adapter in adapters {
            let quota = adapter.quota().await.unwrap();
            assert_bills_unread(&quota, "holds no token");
            assert_eq!(quota.plan.as_deref(), Some(plan));
        }
    }
}

#[tokio::test]
async fn someone_who_has_left_a_team_is_no_longer_said_to_bill() {
    let rig = rig();
    hide_token(&rig);
    stand_in(&rig).set_plan("Team");
    assert_bills_unread(&rig.adapter.quota().await.unwrap(), "holds no token");
    // Silence about the plan is no sign of having left.
    stand_in(&rig).set_plan("");
    rig.adapter.quota().await.unwrap_err();
    stand_in(&rig).set_plan("Pro");
    let quota = rig.adapter.quota().await.unwrap();
    assert_eq!((quota.bills_overage, quota.plan.as_deref()), (Some(false), Some("Pro")));
    assert_mentions(quota.problem.as_deref().unwrap(), "holds no token");
}

#[tokio::test]
async fn an_individuals_own_spending_limit_is_not_forgotten_with_the_token() {
    let rig = rig();
    stand_in(&rig).set_plan("Pro");
    stand_in(&rig).dashboard.answer("GetHardLimit", 200, json!({"hardLimit": 50}));
    assert_eq!(rig.adapter.quota().await.unwrap().bills_overage, Some(true));
    hide_token(&rig);
    assert_eq!(rig.adapter.quota().await.unwrap_err().kind, FailureKind::Auth);
}

#[tokio::test]
async fn a_team_bills_whatever_keeps_it_from_being_read() {
    let rig = rig();
    stand_in(&rig).set_plan("Team");
    for (status, why) in [(401, "401"), (503, "503"), (200, "states no usage")] {
        stand_in(&rig).dashboard.answer(USAGE, status, json!({}));
        stand_in(&rig).dashboard.answer(
            "GetPlanInfo",
            200,
            json!({"planInfo": {"planName": "Team"}}),
        );
        assert_bills_unread(&rig.adapter.quota().await.unwrap(), why);
    }
    rig.sandbox.write(format!("home/{AUTH_FILE}"), auth_json(&jwt("user_1", 1000)));
    assert_bills_unread(&rig.adapter.quota().await.unwrap(), "expired");
}

#[tokio::test]
async fn where_the_cli_names_no_plan_its_config_tells_a_team() {
    let rig = rig();
    hide_token(&rig);
    for in_a_team in [json!({"teamId": 7}), json!({"activeTeamId": 42})] {
        set_auth_info(&rig.sandbox, in_a_team);
        assert_bills_unread(&rig.adapter.quota().await.unwrap(), "holds no token");
    }
    set_auth_info(&rig.sandbox, json!({"teamId": 7, "activeTeamId": 0}));
    rig.adapter.quota().await.unwrap_err();
}

#[tokio::test]
async fn a_team_that_was_seen_unable_to_bill_is_believed_for_a_day() {
    let rig = rig();
    let dashboard = &stand_in(&rig).dashboard;
    dashboard.answer("GetPlanInfo", 200, json!({"planInfo": {"planName": "Team"}}));
    dashboard.answer("GetHardLimit", 200, json!({"noUsageBasedAllowed": true}));
    assert_eq!(rig.adapter.quota().await.unwrap().bills_overage, Some(false));
    dashboard.answer(USAGE, 503, json!({}));
    assert_eq!(rig.adapter.quota().await.unwrap_err().kind, FailureKind::Unavailable);

    let mut tomorrow = profile(&rig);
    tomorrow.host.clock = Arc::new(|| Timestamp::now() + Duration::from_hours(25));
    assert_bills_unread(&Cursor::new(tomorrow).quota().await.unwrap(), "503");
    set_auth_info(&rig.sandbox, json!({"activeTeamId": 42}));
    assert_bills_unread(&rig.adapter.quota().await.unwrap(), "503");
}

#[tokio::test]
async fn a_service_that_asks_for_a_pause_gets_it_until_a_refresh() {
    let rig = rig();
    stand_in(&rig).set_plan("Team");
    stand_in(&rig).dashboard.answer(USAGE, 429, json!({}));
    for _ in 0..2 {
        assert_bills_unread(&rig.adapter.quota().await.unwrap(), "429");
    }
    assert_eq!(stand_in(&rig).dashboard.requests(USAGE).len(), 1);
    rig.adapter.refresh_quota().await.unwrap();
    assert_eq!(stand_in(&rig).dashboard.requests(USAGE).len(), 2);
}

struct Denying;

#[async_trait]
impl Keychain for Denying {
    async fn read_silently(&self) -> Lookup {
        Lookup::Refused
    }

    async fn read_with_prompt(&self, _: &Host) -> Lookup {
        Lookup::Refused
    }
}

#[tokio::test]
async fn after_a_denial_the_cli_is_asked_once_since_it_may_show_the_dialog_too() {
    let rig = rig_with(|_, settings| _ = settings.env.remove("AGENT_CLI_CREDENTIAL_STORE"));
    hide_token(&rig);
    stand_in(&rig).set_plan("Team");
    let mut on_a_mac = profile(&rig);
    on_a_mac.host.platform = Platform::MacOs;
    let cursor = Cursor::new(on_a_mac).keychain(Denying);
    for _ in 0..2 {
        assert_bills_unread(&cursor.quota().await.unwrap(), "keychain");
    }
    assert_eq!(calls_with(&rig, "about"), 1);
}

#[tokio::test]
async fn a_cloud_account_goes_by_its_key_and_not_by_the_cli() {
    let (sandbox, cloud) = (Sandbox::default(), Cloud::default());
    let adapter = CursorCloud::new(Profile::new(cloud.settings(), sandbox.host()));
    set_auth_info(&sandbox, json!({"authId": "auth0|key_owner", "activeTeamId": 42}));

    cloud.dashboard.answer(USAGE, 503, json!({}));
    adapter.quota().await.unwrap_err();
    assert_eq!(cloud.dashboard.requests(USAGE)[0].header(TEAM_HEADER), "");

    cloud.dashboard.set_used(10.0, 10.0, Timestamp::now() + Duration::from_hours(240));
    cloud.dashboard.answer("GetPlanInfo", 200, json!({"planInfo": {"planName": "Team"}}));
    assert_eq!(adapter.quota().await.unwrap().problem, None);
    cloud.dashboard.answer(USAGE, 503, json!({}));
    assert_bills_unread(&adapter.quota().await.unwrap(), "503");
}

#[tokio::test]
async fn a_service_accounts_key_is_a_teams() {
    let (sandbox, cloud) = (Sandbox::default(), Cloud::default());
    let adapter = CursorCloud::new(Profile::new(cloud.settings(), sandbox.host()));
    cloud.dashboard.answer(EXCHANGE, 401, json!({}));
    cloud.suffer("/me", Mishap::Refuse(200, json!({"apiKeyName": "ci"})));
    assert_bills_unread(&adapter.quota().await.unwrap(), "401");
}
