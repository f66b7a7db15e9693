//! Reading the quota through the library, with no fleet.

use std::{sync::Mutex, time::Duration};

use fleet::vendors::cursor::QuotaReport;
use fleet_core::FailureKind;
use fleet_tests::{
    cursor::API_KEY,
    cursor_quota::{EXCHANGE, USAGE},
    http::Server,
};
use serde_json::{Value, json};

use crate::*;

const LONG: Duration = Duration::from_mins(2);

fn cursor(rig: &Rig) -> Cursor {
    Cursor::new(rig.kept::<Profile>().clone())
}

async fn read(usage: Value, plan: &str) -> QuotaReport {
    let rig = rig();
    let dashboard = &stand_in(&rig).dashboard;
    dashboard.answer(USAGE, 200, usage);
    dashboard.answer("GetPlanInfo", 200, json!({"planInfo": {"planName": plan}}));
    cursor(&rig).read_quota(LONG).await.unwrap()
}

fn used(auto: u8, api: u8, total: u8) -> Value {
    json!({"planUsage": {"autoPercentUsed": auto, "apiPercentUsed": api, "totalPercentUsed": total}})
}

#[tokio::test]
async fn a_model_has_room_while_its_own_pools_do_and_the_plan_covers_it() {
    let cases = [
        (used(10, 99, 50), "Pro", [true, true]),
        (used(10, 100, 50), "Pro", [true, false]),
        (used(100, 10, 50), "Pro", [false, true]),
        (used(10, 10, 100), "Pro", [false, false]),
        (used(0, 0, 0), "Hobby", [true, false]),
        (json!({}), "Enterprise", [false, false]),
    ];
    for (usage, plan, expected) in cases {
        let report = read(usage, plan).await;
        let room = ["composer-2.5", "gpt-5.2"].map(|model| report.has_room(model));
        assert_eq!(room, expected, "{report:?}");
    }
}

#[tokio::test]
async fn the_raw_replies_are_whole_and_hold_no_token() {
    let rig = rig_with(|_, settings| {
        settings.env.insert("CURSOR_API_KEY".into(), API_KEY.into());
    });
    let dashboard = &stand_in(&rig).dashboard;
    let usage = json!({"planUsage": {"totalPercentUsed": 7}, "displayMessage": "Nearly all left"});
    dashboard.answer(USAGE, 200, usage.clone());
    dashboard.answer("GetHardLimit", 500, json!({}));

    let report = cursor(&rig).read_quota(LONG).await.unwrap();
    assert_eq!(report.raw[USAGE], usage);
    assert_eq!(report.raw.len(), 3);
    assert!(!report.raw.contains_key("GetHardLimit") && !report.raw.contains_key(EXCHANGE));
    assert_eq!(dashboard.requests(EXCHANGE).len(), 1);
    assert!(stand_in(&rig).calls().is_empty(), "the CLI was started");
}

#[tokio::test]
async fn a_silent_service_fails_at_the_callers_deadline() {
    let unanswered = Mutex::new(Vec::new());
    let silent = Server::start(move |_, responder| unanswered.lock().unwrap().push(responder));
    let rig = rig_with(|_, settings| settings.quota_url = Some(silent.url()));
    let failure = cursor(&rig).read_quota(Duration::from_secs(1)).await.unwrap_err();
    assert_eq!(failure.kind, FailureKind::Unavailable);
    assert_mentions(&failure.message, "in 1s");
}

#[test]
fn the_manual_shows_the_compiled_example() {
    let example = include_str!("../../../crates/fleet/examples/cursor_quota.rs");
    let (_, code) = example.split_once("\n\n").unwrap();
    assert!(include_str!("../../../docs/vendors/cursor.md").contains(code));
}
