//! Where each row goes in a report.

use fleet_tests::{Sandbox, batch::batch_with, built};
use serde_json::json;

use crate::support::{
    WORKTREE, assert_in_order, groups, names, night, report, repository_with, shell,
};

#[test]
fn what_needs_a_person_comes_first_by_cause() {
    let sandbox = repository_with(&[
        ("good", "WRITE a.txt"),
        ("idle", "SAY nothing to do"),
        ("bad", "FAIL crash"),
        ("worse", "FAIL crash"),
    ]);
    let ran = night(&sandbox, &WORKTREE).exits(1);
    ran.says("1 ok, 1 changed nothing, 2 failed").says(": it changed nothing");

    let report = report(&sandbox);
    assert_eq!(groups(&report), ["failed: bad worse"]);
    assert_eq!([names(&report["done"]), names(&report["unchanged"])], [["good"], ["idle"]]);
    assert_eq!(report["summary"], "night: 2 need you, 1 to merge, 1 changed nothing, of 4 jobs");
    assert_eq!(report["state"], "finished");

    let markdown = sandbox.fleet(&["report", "night"]).ok().stdout;
    assert_in_order(
        &markdown,
        &[
            "## Needs you\n\n### Failed (crash) (2)",
            "- `bad` (job ",
            "- `worse` (job ",
            "failed as told: crash",
            "```sh\nfor job in ",
            "## To merge (1)\n\n- `good`",
            "## Changed nothing (1)",
            "`nothing to do`",
            "## Pass rates",
            "## Quota and money",
        ],
    );
    assert_eq!(markdown.matches("failed as told").count(), 1, "{markdown}");
}

#[test]
fn a_groups_command_runs_and_a_follow_up_counts_for_its_row() {
    let sandbox = Sandbox::with_batch(1, &[("slow", "AWAIT go\nSAY done")]);
    sandbox.install("fleet", built("fleet"));
    night(&sandbox, &["--timeout", "2s"]).exits(1);
    let before = report(&sandbox);
    assert_eq!(groups(&before), ["cut_short: slow"]);
    sandbox.write("project/go", "");
    shell(&sandbox, before["needs_you"][0]["command"].as_str().unwrap());
    assert_eq!(names(&report(&sandbox)["done"]), ["slow"]);

    let job = before["needs_you"][0]["rows"][0]["job"].as_str().unwrap();
    let later = sandbox.fleet(&["resume", job, "SAY again", "--json"]).ok().json();
    let after = report(&sandbox);
    assert_eq!((&after["jobs"], &after["done"][0]["job"]), (&json!(1), &later["job"]));
    assert_eq!(after["accounts"][0]["attempts"].as_array().unwrap().len(), 3);
}

#[test]
fn a_running_batch_and_then_a_killed_one() {
    let sandbox = Sandbox::with_batch(1, &[("a", "SAY a"), ("b", "AWAIT go"), ("c", "SAY c")]);
    let running = sandbox.start_fleet(&batch_with(&["--name", "night"]));
    sandbox.until_started(2);
    let during = report(&sandbox);
    assert_eq!((&during["state"], names(&during["pending"])), (&json!("running"), vec!["b", "c"]));
    assert_eq!(during["needs_you"], json!([]));

    running.kill();
    fleet_tests::eventually("its lock is dropped", || report(&sandbox)["state"] == "unfinished");
    assert_eq!(groups(&report(&sandbox)), ["interrupted: b", "not_started: c"]);
}

#[test]
fn a_retry_keeps_the_files_order_and_is_charged_for_both_runs() {
    let sandbox = Sandbox::with_batch(1, &[("a", "READ mended"), ("b", "SAY b")]);
    night(&sandbox, &[]).exits(1);
    sandbox.write("project/mended", "yes");
    night(&sandbox, &["--retry-failed"]).ok();
    let report = report(&sandbox);
    assert_eq!(names(&report["done"]), ["a", "b"]);
    assert_eq!(report["accounts"][0]["attempts"].as_array().unwrap().len(), 3);
}

#[test]
fn markdown_keeps_text_as_text() {
    let sandbox =
        Sandbox::with_batch(1, &[("`a` <b>\n# c", "FAIL ``` [x](y)"), ("ok", "SAY *`loud`*")]);
    night(&sandbox, &[]).exits(1);
    let markdown = sandbox.fleet(&["report", "night"]).ok().stdout;
    let parts =
        ["- `` `a` <b> # c `` (job", "````text\n", "``` [x](y)", "\n````\n", "`` *`loud`* ``"];
    assert_in_order(&markdown, &parts);
}

#[test]
fn an_unknown_batch_is_refused() {
    Sandbox::with_batch(1, &[]).fleet(&["report", "night"]).exits(2).says("no batch `night`");
}
