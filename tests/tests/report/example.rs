//! The README's first command.

use fleet_tests::{Sandbox, built};
use serde_json::{Value, json};

use crate::support::{assert_in_order, groups, names, shell};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/migration.sh");

#[test]
fn it_takes_a_list_of_files_to_one_branch_and_a_report() {
    let mut sandbox = Sandbox::default();
    sandbox.set("FLEET", sandbox.install("fleet", built("fleet")).display().to_string());
    let ran = sandbox.start(sandbox.command(EXAMPLE).arg("night")).finish().ok();
    let parts = ["## Needs you", "Should card numbers", "## Landed on `migrate/logging` (9)"];
    assert_in_order(&ran.stdout, &parts);
    assert!(sandbox.read("project/night/report.html").contains("<ins>+log_info"));

    let told: Value = serde_json::from_str(&sandbox.read("project/night/report.json")).unwrap();
    assert_eq!(groups(&told), ["question: src/payments.sh", "check: src/legacy.sh"]);
    assert_eq!(names(&told["unchanged"]), ["src/version.sh"]);
    let repaired = told["landed"].as_array().unwrap().iter().filter(|row| row["repairs"] != 0);
    assert_eq!(
        Value::from_iter(repaired.map(|row| json!([row["name"], row["escalated"]]))),
        json!([
            ["src/cleanup.sh", false],
            ["src/deploy.sh", true],
            ["src/metrics.sh", false],
            ["src/users.sh", false]
        ])
    );
    assert_eq!(
        told["models"],
        json!([
            {"model": "fast", "tried": 12, "passed_first_time": 7, "passed_after_repair": 2,
             "escalated": 0, "passed_escalated": 0},
            {"model": "smart", "tried": 0, "passed_first_time": 0, "passed_after_repair": 0,
             "escalated": 2, "passed_escalated": 1},
        ])
    );
    let accounts = told["accounts"].as_array().unwrap();
    let attempts = accounts.iter().flat_map(|account| account["attempts"].as_array().unwrap());
    let reviews = attempts.filter(|it| it["step"] == "review" && it["error"].is_null());
    assert_eq!(reviews.count(), 12);
    assert!(!sandbox.path("state").exists());

    // The report's own command answers the question, and another merge lands that row.
    let simulation = sandbox.path("project/night/simulation").display().to_string();
    sandbox.set("FLEET_SIMULATION_DIR", simulation);
    shell(&sandbox, &format!("{} --wait 1m", told["needs_you"][0]["command"].as_str().unwrap()));
    let report = || sandbox.fleet(&["--simulate", "report", "logging", "--json"]).ok().json();
    assert_eq!(names(&report()["done"]), ["src/payments.sh"]);
    sandbox.fleet(&["--simulate", "merge", "logging", "--into", "migrate/logging"]).exits(1);
    assert_eq!(
        report()["summary"],
        "logging: 1 needs you, 10 landed, 1 changed nothing, of 12 jobs"
    );
}
