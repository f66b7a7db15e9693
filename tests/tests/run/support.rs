//! Accounts on the stand-ins, and short ways to read what fleet did with them.

use std::time::Duration;

use fleet_tests::{
    Sandbox,
    cli::Ran,
    cursor::StandIn,
    model::{Account, Fault},
    plan::Plan,
};
use jiff::Timestamp;
use serde_json::{Value, json};

pub(crate) const VENDORS: [&str; 3] = ["cursor", "claude", "codex"];

/// An account at one of the [`VENDORS`].
pub(crate) enum Login {
    Cursor(StandIn),
    Plan(Plan),
}

impl Login {
    /// A machine with the account `main` at `vendor`, and `more` config after its table.
    pub(crate) fn set_up(vendor: &str, more: &str) -> (Sandbox, Self) {
        let sandbox = Sandbox::default();
        let (login, table) = Self::install(&sandbox, vendor, "main");
        sandbox.config(&format!("{table}{more}"));
        (sandbox, login)
    }

    /// The account, and its table in the config.
    pub(crate) fn install(sandbox: &Sandbox, vendor: &str, name: &str) -> (Self, String) {
        if vendor == "cursor" {
            let cursor = StandIn::install(sandbox, name);
            let table = cursor.config();
            return (Self::Cursor(cursor), table);
        }
        let plan = Plan::install(sandbox, vendor, name);
        let table = format!("[accounts.{name}]\nvendor = {vendor:?}\nhome = {:?}\n", plan.home());
        (Self::Plan(plan), table)
    }

    /// Makes every later turn fail, though the quota still reads as it did. `None` mends it.
    pub(crate) fn fail(&self, fault: Option<Fault>) {
        match self {
            Self::Plan(plan) => plan.set(Account { fault, ..plan.account() }),
            Self::Cursor(cursor) => cursor.fail_with(match fault {
                None => "",
                Some(Fault::Limit) => "limit",
                Some(Fault::Auth) => "auth",
                Some(Fault::Throttle) => "throttle",
                Some(Fault::Credit) => "payment",
                Some(Fault::Server | Fault::Overloaded) => "connection",
                Some(Fault::Model) => "named-model",
                Some(Fault::Context | Fault::Terms) => "no-prompt",
            }),
        }
    }

    /// How often its program has been started.
    pub(crate) fn starts(&self) -> usize {
        match self {
            Self::Cursor(cursor) => cursor.calls().len(),
            Self::Plan(plan) => plan.starts().len(),
        }
    }

    pub(crate) fn cursor(&self) -> &StandIn {
        let Self::Cursor(cursor) = self else { panic!("it is not at Cursor") };
        cursor
    }

    pub(crate) fn plan(&self) -> &Plan {
        let Self::Plan(plan) = self else { panic!("it is at Cursor") };
        plan
    }
}

/// Runs `check` for each of the [`VENDORS`], side by side and in a thread that is named after it.
pub(crate) fn for_each_vendor(check: impl Fn(&str) + Sync) {
    std::thread::scope(|scope| {
        for vendor in VENDORS {
            let name = format!("{} on {vendor}", std::thread::current().name().unwrap_or_default());
            let check = &check;
            std::thread::Builder::new()
                .name(name)
                .spawn_scoped(scope, move || check(vendor))
                .unwrap();
        }
    });
}

pub(crate) const CONFIG: &str = "home/.config/fleet/config.toml";

/// Writes a shell script that can be run.
pub(crate) fn program(sandbox: &Sandbox, path: &str, script: &str) {
    let file = sandbox.write(path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(file, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
}

/// The table of a `command` account.
pub(crate) fn agent(name: &str) -> String {
    format!("[accounts.{name}]\nvendor = \"command\"\ncommand = [\"{{agent}}\", \"{name}\"]\n")
}

/// The table of a `command` account whose quota is whatever [`reads`] last said.
pub(crate) fn gauged(name: &str) -> String {
    format!("{}quota_command = [\"cat\", \"{name}.quota\"]\n", agent(name))
}

pub(crate) fn reads(sandbox: &Sandbox, name: &str, quota: &Value) {
    let draft = sandbox.write("home/draft", quota.to_string());
    std::fs::rename(draft, sandbox.path(format!("home/{name}.quota"))).unwrap();
}

pub(crate) fn in_hours(hours: u64) -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap() + Duration::from_hours(hours)
}

/// A reading of one weekly window.
pub(crate) fn week(used: f64, hours_left: u64) -> Value {
    json!({"windows": [
        {"label": "7d", "used_percent": used, "resets_at": in_hours(hours_left), "length_s": 604_800},
    ]})
}

/// `fleet` with the words of `line`, and then `prompt`, printing JSON.
#[track_caller]
pub(crate) fn ask(sandbox: &Sandbox, line: &str, prompt: &str) -> Ran {
    sandbox.fleet(&Vec::from_iter(line.split_whitespace().chain(["--json", prompt])))
}

/// The account that `fleet route` chooses with these flags.
#[track_caller]
pub(crate) fn routed(sandbox: &Sandbox, flags: &str) -> Value {
    ask(sandbox, &format!("route {flags}"), "unused").json()["account"].clone()
}

/// An outcome's attempts, as in `main:quota spare:ok`.
pub(crate) fn attempts(outcome: &Value) -> String {
    let attempt = |attempt: &Value| {
        format!("{}:{}", text(&attempt["account"]), attempt["error"].as_str().unwrap_or("ok"))
    };
    Vec::from_iter(outcome["attempts"].as_array().unwrap().iter().map(attempt)).join(" ")
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

#[track_caller]
pub(crate) fn assert_has(value: &Value, part: &str) {
    assert!(text(value).contains(part), "{value} lacks {part:?}");
}

/// Asserts that `value` has each of the fields of `expected`, with that value.
#[track_caller]
pub(crate) fn assert_fields(value: &Value, expected: &Value) {
    for (key, field) in expected.as_object().unwrap() {
        assert_eq!(value.get(key), Some(field), "`{key}` of {value:#}");
    }
}
