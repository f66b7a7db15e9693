//! What a name in `prefer` means, and what `route` says of the accounts that are left out.

use fleet_tests::{Sandbox, model::Fault};
use serde_json::json;

use crate::support::*;

/// Two Claude plans, of which the first has the vendor's name, a key, another company's plan, and
/// an account at another vendor.
fn many_claudes() -> (Sandbox, Login) {
    let mut sandbox = Sandbox::default();
    sandbox.set("MY_KEY", "sk-ant-api03-made-up").set("OTHER_KEY", "made-up-0001");
    let (first, table) = Login::install(&sandbox, "claude", "claude");
    let side = Login::install(&sandbox, "claude", "side").1;
    let keyed = "[accounts.api]\nvendor = 'claude'\napi_key_env = 'MY_KEY'\n\
                 [accounts.other]\nvendor = 'claude'\napi_key_env = 'OTHER_KEY'\nbilling = 'plan'\n\
                 env.ANTHROPIC_BASE_URL = 'unused'\n";
    sandbox.config(&format!("{side}{table}{keyed}{}", agent("spare")));
    (sandbox, first)
}

/// Each account in `fleet route`, marked with `-` if `prefer` leaves it out.
fn considered(sandbox: &Sandbox, prefer: &str) -> String {
    let route = sandbox.fleet(&["route", "--json", "--prefer", prefer]).ok().json();
    let names = route["candidates"].as_array().unwrap().iter().map(|it| {
        let is_left_out = it["reason"] == "`prefer` leaves it out" && it["eligible"] == false;
        format!("{}{}", if is_left_out { "-" } else { "" }, text(&it["account"]))
    });
    Vec::from_iter(names).join(" ")
}

#[test]
fn a_vendors_name_means_its_plans_and_no_key_or_other_company() {
    let (sandbox, _) = many_claudes();
    assert_eq!(considered(&sandbox, "claude"), "claude side -api -other -spare");
    assert_eq!(considered(&sandbox, "claude,spare,side"), "claude spare side -api -other");
    assert_eq!(considered(&sandbox, "account:claude"), "claude -side -api -other -spare");
    assert_eq!(considered(&sandbox, "side"), "side -claude -api -other -spare");
    sandbox.fleet(&["route", "--prefer", "account:codexx"]).exits(2).says("unknown account");
}

#[test]
fn a_job_moves_to_the_second_login_and_a_follow_up_stays_on_the_first() {
    let (sandbox, first) = many_claudes();
    let began = ask(&sandbox, "run --prefer claude", "SAY hi").ok().json();
    assert_eq!(began["account"], "claude");
    first.fail(Some(Fault::Limit));
    let moved = ask(&sandbox, "run --prefer claude", "SAY hi").ok().json();
    assert_eq!(attempts(&moved), "claude:quota side:ok");
    ask(&sandbox, &format!("resume {}", text(&began["job"])), "RECALL").exits(75);
}

#[test]
fn route_says_when_a_project_leaves_an_account_out() {
    let sandbox = Sandbox::default();
    sandbox.config(&(agent("one") + &agent("two")));
    sandbox.write("project/.fleet.toml", "vendors = ['two']");
    let route = sandbox.fleet(&["route", "--json"]).ok().json();
    let reason = "the project's `vendors` leave it out";
    assert_eq!(
        route["candidates"][1],
        json!({"account": "one", "eligible": false, "reason": reason})
    );
    assert!(sandbox.fleet(&["route"]).ok().stdout.contains("✗ one"));
}
