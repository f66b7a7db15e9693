//! What a build with few features says when it is asked for the rest. `.ci/features` runs it.
#![cfg(all(unix, feature = "command", feature = "cursor"))]
#![cfg(not(any(feature = "claude", feature = "http", feature = "schema")))]

use fleet::{Fleet, Job, Result, vendors::Host};
use tempfile::TempDir;

/// Prints Claude's key, if it is given that.
const ECHO: &str =
    "[accounts.echo]\nvendor = 'command'\ncommand = ['sh', '-c', 'echo \"[$ANTHROPIC_API_KEY]\"']";

fn fleet_with(config: &str) -> (TempDir, Result<Fleet>) {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("config.toml");
    std::fs::write(&file, config).unwrap();
    let env = [
        ("FLEET_CONFIG", file.to_str().unwrap()),
        ("PATH", "/usr/bin:/bin"),
        ("FLEET_KEEP_AWAKE", "false"),
        ("ANTHROPIC_API_KEY", "short"),
    ];
    let builder = Fleet::builder().host(Host::isolated(home.path(), env));
    let fleet = builder.config().and_then(|builder| builder.build());
    (home, fleet)
}

#[track_caller]
fn assert_names(message: impl ToString, feature: &str) {
    let message = message.to_string();
    assert!(message.contains(&format!("`{feature}` feature")), "{message}");
}

#[tokio::test]
async fn a_job_runs_and_still_gets_no_other_vendors_key() {
    let (home, fleet) = fleet_with(ECHO);
    let outcome = fleet.unwrap().run(Job::new("hi").cwd(home.path())).await.unwrap();
    assert_eq!(outcome.text, "[]");
}

#[tokio::test]
async fn an_account_at_a_vendor_that_was_left_out_is_refused() {
    let (_home, fleet) = fleet_with("[accounts.claude]");
    let Err(error) = fleet else { panic!("the config was accepted") };
    assert_names(error, "claude");
}

#[tokio::test]
async fn so_is_a_job_that_prefers_such_a_vendor() {
    let (home, fleet) = fleet_with(ECHO);
    let job = Job::new("hi").cwd(home.path()).prefer(["claude"]);
    assert_names(fleet.unwrap().run(job).await.unwrap_err(), "claude");
}

#[tokio::test]
async fn a_schema_is_refused_and_never_passed_over() {
    let (home, fleet) = fleet_with(ECHO);
    let job = Job::new("hi").cwd(home.path()).schema(serde_json::json!({"type": "array"}));
    assert_names(fleet.unwrap().run(job).await.unwrap_err(), "schema");
}

#[tokio::test]
async fn cursor_runs_nothing_on_a_quota_that_it_cannot_read() {
    let config = "[accounts.cursor]\ncommand = ['false']\nquota_url = 'http://127.0.0.1:9'";
    let (home, fleet) = fleet_with(config);
    let refusal = match fleet.unwrap().run(Job::new("hi").cwd(home.path())).await {
        Ok(outcome) => format!("{outcome:?}"),
        Err(error) => error.to_string(),
    };
    assert_names(refusal, "http");
}
