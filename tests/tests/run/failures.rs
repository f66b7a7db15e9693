//! What fleet does about each kind of failure, at each vendor.

use fleet_tests::{Sandbox, built, model::Fault};
use serde_json::json;

use crate::support::*;

const BOTH: &str = "run --prefer main,spare";

#[test]
fn a_limit_holds_the_account_and_moves_the_job_at_no_cost_in_retries() {
    for_each_vendor(|vendor| {
        let (sandbox, login) = Login::set_up(vendor, &agent("spare"));
        login.fail(Some(Fault::Limit));
        let moved = ask(&sandbox, &format!("{BOTH} --retries 0"), "SAY hi").ok().json();
        assert_eq!((&*attempts(&moved), text(&moved["text"])), ("main:quota spare:ok", "hi"));
        assert_eq!(attempts(&ask(&sandbox, BOTH, "SAY hi").ok().json()), "spare:ok");
        assert_eq!(sandbox.fleet(&["quota", "--json"]).json()[0]["state"], "exhausted");

        let waiting = ask(&sandbox, "run --prefer main", "SAY hi").exits(75).json();
        assert_fields(&waiting, &json!({"status": "waiting", "attempts": []}));
        assert!(waiting["error"]["retry_at"].is_string());
    });
}

#[test]
fn a_throttle_or_an_outage_moves_the_job() {
    for (fault, kind) in [(Fault::Throttle, "throttle"), (Fault::Server, "unavailable")] {
        for_each_vendor(|vendor| {
            let (sandbox, login) = Login::set_up(vendor, &agent("spare"));
            login.fail(Some(fault));
            let moved = attempts(&ask(&sandbox, BOTH, "SAY hi").ok().json());
            assert!(
                moved.starts_with(&format!("main:{kind}")) && moved.ends_with("spare:ok"),
                "{moved}"
            );
            // The hold lasts seconds, and not a window.
            login.fail(None);
            assert_eq!(attempts(&ask(&sandbox, "run --prefer main", "hi").ok().json()), "main:ok");
        });
    }
}

#[test]
fn a_throttle_that_goes_on_ends_the_job() {
    for_each_vendor(|vendor| {
        let (sandbox, login) = Login::set_up(vendor, "");
        login.fail(Some(Fault::Throttle));
        let outcome = ask(&sandbox, "run --retries 1", "SAY hi").exits(1).json();
        assert_eq!(attempts(&outcome), "main:throttle main:throttle");
    });
}

#[test]
fn what_needs_a_person_holds_the_account_until_it_is_mended() {
    for (fault, kind) in [(Fault::Auth, "auth"), (Fault::Credit, "billing")] {
        for_each_vendor(|vendor| {
            let (sandbox, login) = Login::set_up(vendor, &agent("spare"));
            login.fail(Some(fault));
            let moved = ask(&sandbox, BOTH, "SAY hi").ok().json();
            assert_eq!(attempts(&moved), format!("main:{kind} spare:ok"));
            assert_eq!(attempts(&ask(&sandbox, BOTH, "SAY hi").ok().json()), "spare:ok");
            let quota = sandbox.fleet(&["quota", "--json"]).json();
            assert_eq!(quota[0]["state"], "held");
            let route = sandbox.fleet(&["route", "--json"]).json();
            assert_has(&route["candidates"][0]["reason"], text(&quota[0]["reason"]));

            let refused = ask(&sandbox, "run --prefer main --wait 6h", "SAY hi").exits(69).json();
            assert_eq!(attempts(&refused), format!("main:{kind}"));
            login.fail(None);
            ask(&sandbox, "run --prefer main", "SAY hi").ok();
            assert_eq!(attempts(&ask(&sandbox, BOTH, "SAY hi").ok().json()), "main:ok");
        });
    }
}

#[test]
fn a_policy_is_for_a_person_to_change() {
    let (sandbox, login) = Login::set_up("cursor", &agent("spare"));
    login.cursor().fail_with("headless-banned");
    assert_eq!(attempts(&ask(&sandbox, BOTH, "SAY hi").ok().json()), "main:policy spare:ok");
    sandbox.fleet(&["run", "--prefer", "main", "hi"]).exits(69).says("administrator");
}

#[test]
fn a_missing_program_is_passed_over() {
    for_each_vendor(|vendor| {
        let more = format!("command = \"not-there\"\n{}", agent("spare"));
        let (sandbox, _login) = Login::set_up(vendor, &more);
        assert_eq!(ask(&sandbox, BOTH, "SAY hi").ok().json()["account"], "spare");
        let refused = ask(&sandbox, "run --prefer main", "SAY hi").exits(69).json();
        assert_eq!(refused["error"]["kind"], "not_installed");
        assert_has(&refused["error"]["message"], "not-there");
        ask(&sandbox, "route --prefer main", "hi").exits(69);
        sandbox.install("not-there", built(&format!("stand-in-{vendor}")));
        assert_eq!(routed(&sandbox, "--prefer main,spare"), "main");
    });
}

#[test]
fn a_model_that_one_account_refuses_is_tried_on_another() {
    for_each_vendor(|vendor| {
        let (sandbox, login) = Login::set_up(vendor, &agent("spare"));
        login.fail(Some(Fault::Model));
        let moved = ask(&sandbox, &format!("{BOTH} --model novel"), "SAY hi").ok().json();
        assert_eq!(attempts(&moved), "main:model spare:ok");
        let failed = ask(&sandbox, "run --prefer main --model novel", "SAY hi").exits(1).json();
        assert_eq!(attempts(&failed), "main:model");
    });
}

#[test]
fn a_crash_is_retried_twice_unless_told_otherwise() {
    for_each_vendor(|vendor| {
        let (sandbox, _login) = Login::set_up(vendor, "");
        let failed = ask(&sandbox, "run", "SAY so far\nFAIL crash").exits(1).json();
        assert_eq!(attempts(&failed), "main:crash main:crash main:crash");
        let ran = sandbox.fleet(&["run", "--retries", "0", "SAY so far\nFAIL crash"]).exits(1);
        assert_eq!(ran.says("failed (crash)").stdout, "");
    });
}

#[test]
fn a_silent_agent_has_stalled() {
    for_each_vendor(|vendor| {
        let (sandbox, _login) = Login::set_up(vendor, "idle_timeout = \"200ms\"");
        let failed = ask(&sandbox, "run --retries 1", "SLEEP 600").exits(1).json();
        assert_eq!(attempts(&failed), "main:stalled main:stalled");
    });
}

#[test]
fn a_timeout_is_incomplete_and_is_not_retried() {
    for_each_vendor(|vendor| {
        let (sandbox, _login) = Login::set_up(vendor, &agent("spare"));
        let late = ask(&sandbox, &format!("{BOTH} --timeout 300ms"), "SLEEP 600").exits(124).json();
        assert_eq!((text(&late["status"]), &*attempts(&late)), ("incomplete", "main:timeout"));
    });
}

#[test]
fn a_job_that_lacked_access_is_incomplete_and_says_what_it_needed() {
    for_each_vendor(|vendor| {
        let (sandbox, _login) = Login::set_up(vendor, "");
        let blocked = ask(&sandbox, "run", "WRITE a.txt\nSAY I could not").exits(1).json();
        assert_eq!(blocked["status"], "incomplete");
        assert_has(&blocked["text"], "I could not");
        assert_eq!(attempts(&blocked), "main:blocked");
        assert_has(&blocked["error"]["message"], "--access");
        assert!(!sandbox.path("project/a.txt").exists());
    });
}

#[test]
fn a_job_that_is_refused_before_any_work_tries_another_account() {
    for_each_vendor(|vendor| {
        let (sandbox, login) = Login::set_up(vendor, &agent("spare"));
        login.fail(Some(Fault::Context));
        assert_eq!(attempts(&ask(&sandbox, BOTH, "SAY hi").ok().json()), "main:invalid spare:ok");
        let failed = ask(&sandbox, "run --prefer main", "SAY hi").exits(1).json();
        assert_eq!((text(&failed["status"]), &*attempts(&failed)), ("failed", "main:invalid"));
    });
}

#[test]
fn the_agents_own_words_are_no_limit() {
    for_each_vendor(|vendor| {
        let (sandbox, _login) = Login::set_up(vendor, "");
        ask(&sandbox, "run", "SAY You've hit your usage limit (429)").ok();
        assert_eq!(sandbox.fleet(&["quota", "--json"]).json()[0]["state"], "ok");
    });
}

#[test]
fn the_config_can_teach_new_wording() {
    let sandbox = Sandbox::default();
    sandbox.config(&(agent("local") + "[patterns]\nquota = [\"TIME FOR TEA\"]"));
    let waiting = ask(&sandbox, "run", "FAIL time for tea, resets in 2h").exits(75).json();
    assert_eq!(attempts(&waiting), "local:quota");
    assert_has(&waiting["error"]["message"], "time for tea");
}
