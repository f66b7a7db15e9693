//! What vendors say about quota, from their words to what fleet shows and waits for.

use fleet_tests::Sandbox;
use jiff::{Timestamp, ToSpan, tz::TimeZone};
use serde_json::{Value, json};

use crate::support::*;

/// Each window that `fleet quota` shows, as `[label, percent]`, and when they were read.
fn shown(sandbox: &Sandbox) -> (Value, Value) {
    let account = &sandbox.fleet(&["quota", "--json"]).ok().json()[0];
    let windows = account["windows"].as_array().unwrap().iter();
    (windows.map(|w| json!([w["label"], w["used_percent"]])).collect(), account["read_at"].clone())
}

/// The reset that fleet takes from `message`, on a machine in Taipei.
fn reset_from(message: &str, settings: &str) -> Timestamp {
    let mut sandbox = Sandbox::default();
    sandbox.set("TZ", "Asia/Taipei").config(&(agent("main") + settings));
    sandbox.write("home/main.limit", message);
    text(&ask(&sandbox, "run", "hi").exits(75).json()["error"]["retry_at"]).parse().unwrap()
}

fn in_zone(name: &str, at: Timestamp) -> jiff::ZonedDateTime {
    at.to_zoned_datetime(TimeZone::get(name).unwrap())
}

#[test]
fn a_weekly_reset_keeps_its_date_and_is_in_the_programs_zone() {
    let day = in_zone("America/Lima", Timestamp::now()).date() + 6.days();
    let message = format!("try again at {} 12:27 AM", day.strftime("%b %-dth, %Y"));
    let reset = reset_from(&message, "env = { TZ = 'America/Lima' }");
    assert_eq!(in_zone("America/Lima", reset).datetime(), day.at(0, 27, 0, 0));
}

#[test]
fn a_time_of_day_is_the_next_such_in_the_zone_that_is_stated() {
    for zone in ["America/Bogota", "Etc/GMT+5"] {
        for hours in [3, 22] {
            let reset = in_hours(hours);
            let clock = jiff::tz::offset(-5).to_datetime(reset).strftime("%-I:%M%P").to_string();
            let taken = reset_from(&format!("limit reached, resets {clock} ({zone})"), "");
            assert_eq!(taken.as_second(), reset.as_second() / 60 * 60, "{clock} in {zone}");
        }
    }
}

#[test]
fn a_window_is_named_by_its_length_and_not_by_its_place() {
    let (sandbox, _) = Login::set_up("codex", "");
    let weekly = json!({"usedPercent": 30, "windowDurationMins": 10_080, "resetsAt": in_hours(50).as_second()});
    let reading = json!({"rateLimits": {"limitId": "codex", "primary": weekly, "secondary": null}});
    sandbox.write("home/.main/usage.json", reading.to_string());
    assert_eq!(shown(&sandbox).0, json!([["7d", 30.0]]));
}

/// A Claude account whose probe gives `percent`, and whose jobs report `event` of the same window.
fn claude_saying(percent: u8, mut event: Value) -> Sandbox {
    let (sandbox, _) = Login::set_up("claude", "");
    let resets_at = in_hours(3);
    let probe = json!({"five_hour": {"utilization": percent, "resets_at": resets_at}});
    sandbox.write("home/.main/usage.json", probe.to_string());
    (event["rateLimitType"], event["resetsAt"]) =
        (json!("five_hour"), json!(resets_at.as_second()));
    sandbox.write("home/.main/event.json", event.to_string());
    sandbox
}

#[test]
fn one_is_a_percent_from_a_probe_and_the_whole_from_a_job() {
    let sandbox = claude_saying(1, json!({"status": "allowed", "utilization": 1.0}));
    assert_eq!(shown(&sandbox).0, json!([["5h", 1.0]]));
    ask(&sandbox, "run", "hi").ok();
    assert_eq!(shown(&sandbox).0, json!([["5h", 100.0]]));
}

#[test]
fn an_event_with_no_figure_leaves_the_reading_and_its_age() {
    let sandbox = claude_saying(80, json!({"status": "allowed", "overageStatus": "rejected"}));
    let before = shown(&sandbox);
    assert_eq!(before.0, json!([["5h", 80.0]]));
    assert_eq!(attempts(&ask(&sandbox, "run", "hi").ok().json()), "main:ok");
    assert_eq!(shown(&sandbox), before);
}

#[test]
fn a_config_that_was_caught_half_written_is_no_limit_and_no_logout() {
    // Only the first process that is started in the project stumbles.
    let script = "if rm stumble 2>/dev/null; then echo Claude configuration file is corrupted >&2; \
                  exit 1; fi; exec claude \"$@\"";
    let (sandbox, _) =
        Login::set_up("claude", &format!("command = ['sh', '-c', '{script}', 'sh']"));
    sandbox.write("project/stumble", "");
    assert_eq!(attempts(&ask(&sandbox, "run", "hi").ok().json()), "main:crash main:ok");
    assert_eq!(sandbox.fleet(&["quota", "--json"]).ok().json()[0]["state"], "ok");
}
