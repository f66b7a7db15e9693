//! Cursor's adapters, against the stand-in CLI and the mock services.
#![cfg(unix)]

mod accounts;
mod acp;
mod catalog;
mod chats;
mod cloud;
mod failures;
mod permissions;
mod platforms;
mod quota;
mod quota_alone;
mod stream;
mod teams;
mod tokens;

use std::sync::Arc;

use fleet_tests::{
    Sandbox,
    conformance::Rig,
    cursor::{Call, StandIn},
    model::{Account, Fault},
};
use fleet_vendors::{Cursor, Profile, Settings};

fleet_tests::conformance!(conforming);

const DENIED_UNDER_EDIT: [&str; 5] = [
    "Mcp(*:*)",
    "Shell(*)",
    "Write(**/.claude/settings*.json)",
    "Write(**/.cursor/hooks.json)",
    "Write(**/.fleet.toml)",
];

fn conforming(account: Account) -> Rig {
    let rig = rig();
    stand_in(&rig).fail_with(match account.fault {
        Some(Fault::Limit) => "limit",
        Some(_) => "auth",
        None => "",
    });
    rig
}

/// The default login at the stand-in.
fn rig() -> Rig {
    rig_with(|_, _| {})
}

fn rig_with(adjust: impl FnOnce(&mut Sandbox, &mut Settings)) -> Rig {
    let mut sandbox = Sandbox::default();
    let stand_in = StandIn::install(&sandbox, "test");
    let mut settings = stand_in.settings();
    adjust(&mut sandbox, &mut settings);
    let profile = Profile::new(settings, sandbox.host());
    Rig::new(sandbox, Arc::new(Cursor::new(profile.clone()))).keeping(stand_in).keeping(profile)
}

fn stand_in(rig: &Rig) -> &StandIn {
    rig.kept()
}

/// Replaces the adapter with a new one for the same account, as a later process would have.
fn restart(rig: &mut Rig) {
    rig.adapter = Arc::new(Cursor::new(rig.kept::<Profile>().clone()));
}

fn last_call(rig: &Rig) -> Call {
    stand_in(rig).calls().pop().expect("the stand-in was started")
}

/// How many times the stand-in was started with `arg`.
fn calls_with(rig: &Rig, arg: &str) -> usize {
    stand_in(rig).calls().iter().filter(|call| call.has(arg)).count()
}

/// A program that runs `script`, unless it is asked for its version.
fn program(script: &str) -> Vec<String> {
    let version = fleet_tests::cursor::VERSION;
    let script = format!(r#"if [ "$0" = --version ]; then echo {version}; else {script}; fi"#);
    vec!["sh".to_owned(), "-c".to_owned(), script]
}

/// A recording of the real program or service, where those are at hand.
fn recording(name: &str) -> Option<Vec<u8>> {
    let repository = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).parent()?;
    let folder = repository.parent()?.join("shared/captures/cursor");
    folder.is_dir().then(|| std::fs::read(folder.join(name)).expect(name))
}

#[track_caller]
fn assert_mentions(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}
