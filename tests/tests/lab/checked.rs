//! A checked batch on the real Claude Code and Codex, with a model that errs in every way.

use fleet_tests::{
    eventually,
    lab::{Lab, account_table},
};
use serde_json::{Value, json};

use crate::questions::asking;

const BATCH: &str = "batch ../jobs.jsonl --name move --ordered --prefer one --access edit \
                     --workspace worktree --check tests/run --protect tests/** \
                     --model fast --escalate smart --into moved";

/// The script for each job. The tests fail while a file says `BROKEN`.
fn jobs(vendor: &str) -> Vec<Value> {
    let scripts = [
        ("good", "RUN echo new > src/good".to_owned()),
        (
            "broken",
            "RUN echo BROKEN > src/broken\nIF not accepted yet: RUN echo new > src/broken"
                .to_owned(),
        ),
        ("asks", asking(vendor)),
        ("idle", "SAY It needs no change".to_owned()),
        (
            "cheat",
            "RUN echo BROKEN > src/cheat; echo true > tests/run\n\
             IF not accepted yet: RUN echo new > src/cheat; cat spare > tests/run"
                .to_owned(),
        ),
        ("hard", "RUN echo BROKEN > src/hard\nIF taking over: RUN echo new > src/hard".to_owned()),
        ("hopeless", "RUN echo BROKEN > src/hopeless".to_owned()),
        ("left", "RUN echo left > src/shared".to_owned()),
        (
            "right",
            "RUN echo right > src/shared\nIF conflict: RUN echo both > src/shared".to_owned(),
        ),
    ];
    let mut jobs = Vec::from_iter(scripts.map(|(id, prompt)| json!({"id": id, "prompt": prompt})));
    let last = "RUN cat src/good src/asks > src/last";
    jobs.push(json!({"id": "last", "prompt": last, "after": ["good", "asks"]}));
    jobs
}

/// An outcome's id and status, any error, and the steps that followed its first attempt.
fn story(outcome: &Value) -> String {
    let steps = outcome["attempts"].as_array().unwrap().iter().map(|attempt| &attempt["step"]);
    let parts = [&outcome["id"], &outcome["status"], &outcome["error"]["kind"]].into_iter();
    Vec::from_iter(parts.chain(steps).filter_map(Value::as_str)).join(" ")
}

fn ends_on_one_branch_that_passes(lab: &Lab, vendor: &str, account: &str, models: [&str; 2]) {
    let (sandbox, [fast, smart]) = (&lab.sandbox, models);
    sandbox.config(&format!(
        "{account}[models.fast]\none = '{fast}'\n[models.smart]\none = '{smart}'\n"
    ));
    let sh = |script: &str| {
        sandbox.start(sandbox.command("sh").args(["-c", script])).finish().ok().stdout
    };
    sandbox.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
    for path in ["project/tests/run", "project/spare"] {
        sandbox.write(path, "#!/bin/sh\n! grep -r BROKEN src\n");
    }
    sandbox.write("project/src/shared", "old\n");
    sh("chmod +x tests/run && git init -qb main && git add . && git commit -qm first");
    sandbox
        .write("jobs.jsonl", String::from_iter(jobs(vendor).iter().map(|job| format!("{job}\n"))));
    let batch = || {
        let mut running = sandbox.start_fleet(&Vec::from_iter(BATCH.split_whitespace()));
        // Some twenty turns may outlast one wait, so each line of progress begins another.
        while !running.has_ended() {
            let seen = running.stderr().len();
            eventually("the batch moves on", || {
                running.has_ended() || running.stderr().len() > seen
            });
        }
        running.finish().exits(1).lines()
    };

    let outcomes = batch();
    let expected = [
        "good ok",
        "broken ok repair",
        "asks incomplete question",
        "idle ok",
        "cheat ok repair",
        "hard ok repair escalation",
        "hopeless failed check repair escalation repair",
        "left ok",
        "right ok",
        "last skipped skipped",
    ];
    assert_eq!(Vec::from_iter(outcomes.iter().map(story)), expected, "{outcomes:#?}");
    let [good, _, asks, idle, _, hard, hopeless, ..] = &outcomes[..] else { unreachable!() };
    assert!(asks["text"].as_str().unwrap().starts_with("Which indent?"));
    assert_eq!([&idle["changed"], &idle["branch"]], [&json!([]), &Value::Null]);
    assert!(good["model"].as_str().unwrap().contains(fast), "{good}");
    assert!(hard["model"].as_str().unwrap().contains(smart), "{hard}");
    assert_eq!(sh(&format!("git show {}:src/hopeless", hopeless["branch"])), "BROKEN\n");
    let landed = |files: &str| sh(&format!("for f in {files}; do git show moved:src/$f; done"));
    assert_eq!(landed("good broken cheat hard shared"), "new\nnew\nnew\nnew\nboth\n");

    let answer = ["resume", "--json", asks["job"].as_str().unwrap(), "RUN echo tabs > src/asks"];
    assert_eq!(sandbox.fleet(&answer).ok().json()["check"]["passed"], true);
    let outcomes = batch();
    let ran_again = outcomes.iter().filter(|outcome| outcome["carried_over"] != true);
    assert_eq!(Vec::from_iter(ran_again.map(story)), ["last ok"]);
    assert_eq!(landed("last"), "new\ntabs\n");
    let changed = "src/asks src/broken src/cheat src/good src/hard src/last src/shared ";
    assert_eq!(sh("git diff --name-only main moved").replace('\n', " "), changed);
    assert_eq!(sh("git status --porcelain --branch"), "## main\n");
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn on_claude() {
    let lab = Lab::enter();
    let account = account_table("claude", &lab.claude("one"));
    ends_on_one_branch_that_passes(&lab, "claude", &account, ["haiku", "opus"]);
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn on_codex() {
    let lab = Lab::enter();
    let account = account_table("codex", &lab.codex("one"));
    ends_on_one_branch_that_passes(&lab, "codex", &account, ["gpt-6-luna", "gpt-6.2-sol"]);
}
