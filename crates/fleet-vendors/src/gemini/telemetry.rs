//! Gemini's telemetry, written to a file. Under a Google login nothing else says why a reply ended.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use fleet_core::adapter::Launch;
use fleet_process::{
    Platform,
    suspension::{sleep, timeout},
};
use jiff::Timestamp;
use regex_lite::Regex;
use serde::Deserialize;

use super::account::Account;
use crate::transport::acp::{Cut, Replies};

const ENABLED: &str = "GEMINI_TELEMETRY_ENABLED";
/// The CLI writes its events once a second.
const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(100);

/// Whether the user or an administrator collects telemetry. It goes to one place only.
pub(super) fn is_in_use(account: &Account) -> bool {
    static TURNED_ON: LazyLock<Regex> = LazyLock::new(|| {
        let in_settings = r#""telemetry"\s*:\s*\{(?:[^{}]|\{[^{}]*\})*"enabled"\s*:\s*true"#;
        Regex::new(&format!(r"{in_settings}|{ENABLED}\W+(?:true|1)")).expect("a valid pattern")
    });
    if let Some(enabled) = account.profile.var(ENABLED) {
        return matches!(enabled, "true" | "1");
    }
    let mut texts = settings_files(account).into_iter().flat_map(fs::read_to_string);
    texts.any(|text| TURNED_ON.is_match(&text))
}

fn settings_files(account: &Account) -> [PathBuf; 4] {
    let profile = account.profile;
    let usual = match profile.host.platform {
        Platform::MacOs => "/Library/Application Support/GeminiCli/settings.json",
        Platform::Windows => r"C:\ProgramData\gemini-cli\settings.json",
        _ => "/etc/gemini-cli/settings.json",
    };
    let system = PathBuf::from(profile.var("GEMINI_CLI_SYSTEM_SETTINGS_PATH").unwrap_or(usual));
    let defaults = match profile.var("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") {
        Some(path) => path.into(),
        None => system.with_file_name("system-defaults.json"),
    };
    [account.folder().join("settings.json"), account.folder().join(".env"), system, defaults]
}

/// Has the CLI write its events to `file` and nowhere else, without prompts or replies.
pub(super) fn send_to(file: &Path, launch: &mut Launch) {
    launch.env(ENABLED, "true").env("GEMINI_TELEMETRY_OUTFILE", file);
    launch.env("GEMINI_TELEMETRY_TARGET", "local");
    for option in ["LOG_PROMPTS", "TRACES_ENABLED", "USE_CLI_AUTH"] {
        launch.env(format!("GEMINI_TELEMETRY_{option}"), "false");
    }
}

/// Why the last of a session's `replies` ended early, once all of them are in `file`.
pub(super) async fn cut(file: &Path, session: &str, replies: Replies<'_>) -> Option<Cut> {
    let written = async {
        loop {
            let reasons = finish_reasons(file, session, replies.since);
            if reasons.len() >= replies.count {
                return reasons;
            }
            sleep(POLL).await;
        }
    };
    let Ok(reasons) = timeout(PATIENCE, written).await else { return Some(Cut::Unknown) };
    Cut::from_finish_reason(reasons.last()?)
}

/// Why each of a session's replies ended.
fn finish_reasons(file: &Path, session: &str, since: Timestamp) -> Vec<String> {
    let text = fs::read(file).unwrap_or_default();
    let records = serde_json::Deserializer::from_slice(&text).into_iter::<Record>();
    let events = records.map_while(Result::ok).map(|record| record.attributes);
    events
        .filter(|event| event.name == "gemini_cli.api_response" && event.role == "main")
        .filter(|event| event.session == session && event.time >= since)
        .filter_map(|mut event| event.finish_reasons.pop())
        .collect()
}

/// An event, a span or a set of metrics.
#[derive(Deserialize)]
struct Record {
    #[serde(default)]
    attributes: Event,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    #[serde(rename = "event.name")]
    name: String,
    #[serde(rename = "event.timestamp")]
    time: Timestamp,
    #[serde(rename = "session.id")]
    session: String,
    /// It is `main` for the conversation itself, as against routing and subagents.
    role: String,
    finish_reasons: Vec<String>,
}
