//! What a batch is known by, and what a later run keeps of it.

use fleet_tests::{
    Sandbox,
    batch::{BATCH, batch_with, command_account},
};
use serde_json::json;

use crate::{FRAGILE, HELD};

const JOBS: [(&str, &str); 3] = [("a", "SAY one"), ("b", FRAGILE), ("c", "SAY three")];
const HALTING: [&str; 4] = ["--halt", "1", "--retries", "0"];

/// A batch that was halted with `a` ok, `b` failed and `c` not started.
fn unfinished(flags: &[&str]) -> Sandbox {
    let sandbox = Sandbox::with_batch(1, &JOBS);
    let halted = sandbox.fleet(&batch_with(&[&HALTING, flags].concat())).exits(1);
    let halted = halted.says("unfinished: 1 job failed").says("1 ok, 1 failed, 1 not started");
    assert_eq!(halted.outcomes(), ["a ok", "b failed"]);
    sandbox.write("project/mended", "mended");
    sandbox
}

#[test]
fn the_same_command_continues_and_prints_every_outcome() {
    let sandbox = unfinished(&[]);
    let again = sandbox.fleet(&BATCH).exits(1).says("continuing the run begun at ");
    assert_eq!(again.outcomes(), ["a ok earlier", "b failed earlier", "c ok"]);
    assert_eq!(again.lines()[0]["text"], "one");
    again.says("2 ok, 1 failed (2 carried over)").says("--retry-failed");
    assert_eq!(sandbox.agent_runs().len(), 3);
}

#[test]
fn a_finished_batch_runs_anew() {
    let sandbox = Sandbox::with_batch(1, &[("a", "READ news")]);
    for news in ["Monday's", "Tuesday's"] {
        sandbox.write("project/news", news);
        let ran = sandbox.fleet(&BATCH).ok();
        assert_eq!((ran.outcomes(), &ran.json()["text"]), (vec!["a ok".into()], &json!(news)));
    }
}

#[test]
fn fresh_runs_an_unfinished_batch_anew() {
    let ran = unfinished(&[]).fleet(&batch_with(&["--fresh"])).ok();
    assert_eq!(ran.outcomes(), ["a ok", "b ok", "c ok"]);
}

#[test]
fn a_run_that_fresh_replaced_never_comes_back() {
    let sandbox = unfinished(&[]);
    sandbox.fleet(&batch_with(&["--fresh"])).ok();
    sandbox.fleet(&["prune", "--older-than", "0"]).ok();
    assert_eq!(sandbox.fleet(&["jobs", "--json"]).ok().json(), json!([]));
    assert_eq!(sandbox.fleet(&BATCH).ok().outcomes(), ["a ok", "b ok", "c ok"]);
}

#[test]
fn retry_failed_reopens_a_finished_batch() {
    let sandbox = Sandbox::with_batch(1, &JOBS);
    let retry = batch_with(&["--retry-failed", "--ordered"]);
    sandbox.fleet(&retry).exits(2).says("nothing to retry");
    sandbox.fleet(&batch_with(&["--retries", "0"])).exits(1);
    sandbox.write("project/mended", "mended");
    let retried = sandbox.fleet(&retry).ok().says("reopening the run begun at ");
    assert_eq!(retried.outcomes(), ["a ok earlier", "b ok", "c ok earlier"]);
    assert_eq!(sandbox.agent_runs().len(), 4);
}

#[test]
fn a_job_whose_content_changed_runs_again() {
    let changes = [
        json!({"id": "a", "prompt": "SAY other"}),
        json!({"id": "a", "prompt": "SAY one", "model": "other"}),
    ];
    for changed in changes {
        let sandbox = unfinished(&[]);
        sandbox.job_file([json!({"id": "b", "prompt": FRAGILE}), changed]);
        assert_eq!(sandbox.fleet(&BATCH).exits(1).outcomes(), ["b failed earlier", "a ok"]);
    }
}

#[test]
fn new_instructions_change_every_job_and_other_flags_change_none() {
    let instructed = unfinished(&[]).fleet(&batch_with(&["--system", "Be brief"])).ok();
    assert_eq!(instructed.outcomes(), ["a ok", "b ok", "c ok"]);
    let hurried = unfinished(&[]).fleet(&batch_with(&["--timeout", "5m", "-j", "3"])).exits(1);
    assert_eq!(hurried.outcomes(), ["a ok earlier", "b failed earlier", "c ok"]);
}

#[test]
fn a_batch_is_known_by_its_file_and_folder() {
    let sandbox = unfinished(&[]);
    sandbox.write("project/copy.jsonl", sandbox.read("project/jobs.jsonl"));
    sandbox.write("project/elsewhere/mended", "mended");
    for other in [&["batch", "copy.jsonl"], &batch_with(&["--cwd", "elsewhere"])[..]] {
        assert_eq!(sandbox.fleet(other).ok().outcomes(), ["a ok", "b ok", "c ok"]);
    }
    let same = sandbox.fleet(&["batch", "elsewhere/../jobs.jsonl"]);
    assert_eq!(same.outcomes()[0], "a ok earlier");
}

#[test]
fn a_name_outranks_the_file() {
    let sandbox = unfinished(&["--name", "nightly"]);
    assert_eq!(sandbox.fleet(&BATCH).ok().outcomes()[0], "a ok");
    let jobs = sandbox.read("project/jobs.jsonl");
    let named = sandbox.fleet_with_input(&["batch", "-", "--name", "nightly"], jobs);
    assert_eq!(named.outcomes(), ["a ok earlier", "b failed earlier", "c ok"]);
    sandbox.fleet(&batch_with(&["--name", ""])).exits(2).says("name is empty");
}

#[test]
fn a_batch_from_stdin_is_known_by_the_jobs_that_it_shares() {
    let sandbox = Sandbox::with_batch(1, &[]);
    let args = [&["batch", "-"], &HALTING[..]].concat();
    let run = |jobs| sandbox.fleet_with_input(&args, jobs).outcomes();
    assert_eq!(run("SAY x\nFAIL crash\nSAY x"), ["x ok", " failed"]);
    assert_eq!(run("SAY x\nSAY y"), ["x ok", "y ok"]);
    assert_eq!(run("SAY x\nFAIL crash\nSAY x"), ["x ok earlier", " failed earlier", "x ok"]);
}

#[test]
fn a_pipe_that_gained_a_line_continues_only_with_its_template_and_folder() {
    let sandbox = Sandbox::with_batch(1, &[]);
    sandbox.write("project/other/.keep", "");
    let run = |flags: &[&str], jobs| {
        let args = [&["batch", "-", "--ordered"], &HALTING[..], flags].concat();
        sandbox.fleet_with_input(&args, jobs).outcomes()
    };
    let template = ["-t", "{{ line }}"];
    assert_eq!(run(&template, "SAY a\nFAIL crash\nSAY b"), ["a ok", " failed"]);
    assert_eq!(run(&["-t", "{{line}}"], "SAY a"), ["a ok"]);
    assert_eq!(run(&["-t", "{{ line }}", "-C", "other"], "SAY a"), ["a ok"]);
    assert_eq!(run(&template, "SAY unrelated"), ["unrelated ok"]);
    let grown = run(&template, "SAY new\nSAY a\nFAIL crash\nSAY b");
    assert_eq!(grown, ["new ok", "a ok earlier", " failed earlier", "b ok"]);
}

#[test]
fn trying_one_of_its_lines_does_not_lose_a_long_run() {
    let sandbox = Sandbox::with_batch(1, &[]);
    let args = [&["batch", "-", "--ordered"], &HALTING[..]].concat();
    let run = |jobs| sandbox.fleet_with_input(&args, jobs).outcomes();
    let all = "SAY a\nFAIL crash\nSAY b\nSAY c";
    assert_eq!(run(all), ["a ok", " failed"]);
    assert_eq!(run("SAY b"), ["b ok"]);
    assert_eq!(run("SAY b"), ["b ok"]);
    assert_eq!(run(all), ["a ok earlier", " failed earlier", "b ok earlier", "c ok"]);
}

#[test]
fn rows_that_were_cut_and_restored_keep_their_outcomes() {
    let sandbox = unfinished(&[]);
    let whole = sandbox.read("project/jobs.jsonl");

    sandbox.job_file([
        json!({"id": "x", "prompt": "FAIL crash"}),
        json!({"id": "y", "prompt": "SAY y"}),
    ]);
    assert_eq!(sandbox.fleet(&batch_with(&HALTING)).exits(1).outcomes(), ["x failed"]);
    sandbox.fleet(&["prune", "--older-than", "0"]).ok();
    sandbox.write("project/jobs.jsonl", whole);
    assert_eq!(
        sandbox.fleet(&BATCH).exits(1).outcomes(),
        ["a ok earlier", "b failed earlier", "c ok"]
    );
}

#[test]
fn a_name_gives_no_other_folders_answers() {
    let sandbox = unfinished(&["--name", "nightly"]);
    sandbox.write("project/other/mended", "mended");
    let elsewhere = sandbox.fleet(&batch_with(&["--name", "nightly", "--cwd", "other"])).ok();
    assert_eq!(elsewhere.outcomes(), ["a ok", "b ok", "c ok"]);
    let here = sandbox.fleet(&batch_with(&["--name", "nightly"]));
    assert_eq!(here.outcomes(), ["a ok earlier", "b failed earlier", "c ok"]);
}

#[test]
fn a_row_whose_folder_is_gone_blocks_the_rest_only_if_it_has_to_run() {
    let sandbox = Sandbox::with_batch(1, &[]);
    sandbox.write("project/one/.keep", "");
    sandbox.job_file([
        json!({"id": "a", "prompt": "SAY a", "cwd": "one"}),
        json!({"id": "b", "prompt": "FAIL crash"}),
        json!({"id": "c", "prompt": "SAY c"}),
    ]);
    sandbox.fleet(&batch_with(&HALTING)).exits(1);
    std::fs::remove_dir_all(sandbox.path("project/one")).unwrap();

    sandbox.fleet(&batch_with(&["--access", "edit"])).exits(2).says("jobs.jsonl:1: cannot work in");
    // Being refused, this must leave the earlier run as it was.
    sandbox.fleet(&batch_with(&["--fresh"])).exits(2).says("jobs.jsonl:1: cannot work in");
    assert_eq!(sandbox.fleet(&["jobs", "--json"]).ok().json().as_array().unwrap().len(), 3);
    assert_eq!(
        sandbox.fleet(&BATCH).exits(1).outcomes(),
        ["a ok earlier", "b failed earlier", "c ok"]
    );
}

#[test]
fn options_that_are_left_out_are_remembered_and_shown() {
    let sandbox = Sandbox::with_batch(1, &[]);
    sandbox.config(&(command_account("a", 1) + &command_account("b", 1)));
    let jobs = "SAY one\nFAIL crash\nSAY three";
    let first = [&["batch", "-", "--prefer", "b", "--system", "Be brief"], &HALTING[..]].concat();
    sandbox.fleet_with_input(&first, jobs).exits(1);
    let again = sandbox.fleet_with_input(&["batch", "-"], jobs).exits(1);
    let again = again.says("keeping that run's --prefer b --system 'Be brief'");
    assert_eq!(again.outcomes(), ["one ok earlier", " failed earlier", "three ok"]);
    let last = sandbox.agent_runs().pop().unwrap();
    assert_eq!(last["account"], "b");
    assert!(last["prompt"].as_str().unwrap().contains("Be brief"));

    // A run that begins anew has only what it is given.
    let anew = sandbox.fleet_with_input(&["batch", "-", "--retries", "0"], jobs);
    assert!(!anew.stderr.contains("keeping"), "{}", anew.stderr);
}

#[test]
fn a_grant_that_is_left_out_is_asked_for() {
    let sandbox = unfinished(&["--access", "edit", "--grant", "commit"]);
    let refused = sandbox.fleet(&batch_with(&["--model", "a b"])).exits(2);
    refused.says("\n  fleet batch jobs.jsonl --model 'a b' --access edit --grant commit\n");
    assert_eq!(sandbox.agent_runs().len(), 2);
    let narrower = sandbox.fleet(&batch_with(&["--access", "read", "--grant", "commit"]));
    assert_eq!(narrower.outcomes(), ["a ok earlier", "b failed earlier", "c ok"]);
}

#[test]
fn a_template_that_is_left_out_is_asked_for() {
    let sandbox = Sandbox::with_batch(1, &[]);
    sandbox.write("project/list.txt", "SAY a\nFAIL crash\nSAY b");
    sandbox
        .fleet(&[&["batch", "list.txt", "-t", "Do:\n{{ line }}"], &HALTING[..]].concat())
        .exits(1);
    sandbox.fleet(&["batch", "list.txt"]).exits(2).says("list.txt --template 'Do:\n{{ line }}'");
    assert_eq!(sandbox.agent_runs().len(), 2);
}

#[test]
fn finished_rows_that_come_back_reopen_a_run_that_finished_without_them() {
    let sandbox = unfinished(&[]);
    let whole = sandbox.read("project/jobs.jsonl");
    sandbox.job_file([json!({"id": "c", "prompt": "SAY three"})]);
    for _ in 0..2 {
        assert_eq!(sandbox.fleet(&BATCH).ok().outcomes(), ["c ok"]);
    }
    sandbox.write("project/jobs.jsonl", whole);
    assert_eq!(
        sandbox.fleet(&BATCH).outcomes(),
        ["a ok earlier", "b failed earlier", "c ok earlier"]
    );
}

#[test]
fn last_nights_run_is_not_reopened() {
    let sandbox = unfinished(&[]);
    let whole = sandbox.read("project/jobs.jsonl");
    sandbox.job_file([json!({"id": "c", "prompt": "SAY three"})]);
    sandbox.fleet(&BATCH).ok();
    sandbox
        .store()
        .execute("UPDATE batches SET finished_at = finished_at - 24 * 3600000", [])
        .unwrap();
    sandbox.write("project/jobs.jsonl", whole);
    assert_eq!(sandbox.fleet(&BATCH).outcomes(), ["a ok", "b ok", "c ok"]);
}

#[test]
fn a_name_in_two_folders_means_the_one_that_the_command_is_in() {
    let sandbox = Sandbox::with_batch(1, &[("a", "READ name")]);
    for (folder, name) in [("project", "here"), ("other", "there")] {
        sandbox.write(format!("{folder}/name"), name);
        sandbox.fleet(&batch_with(&["--name", "night", "--cwd", &format!("../{folder}")])).ok();
    }
    assert_eq!(sandbox.fleet(&["wait", "night"]).ok().json()["text"], "here");
    let mut from_home = sandbox.command(fleet_tests::built("fleet"));
    from_home.args(["stop", "night"]).current_dir(sandbox.path("home"));
    sandbox.start(&mut from_home).finish().exits(2).says("`night` could be b-");
}

#[test]
fn more_access_runs_the_answers_again() {
    let sandbox = unfinished(&[]);
    let ran = sandbox.fleet(&batch_with(&["--access", "edit", "--ordered"])).ok();
    assert_eq!(ran.outcomes(), ["a ok", "b ok", "c ok"]);
    assert_eq!(sandbox.agent_runs().iter().filter(|run| run["prompt"] == "SAY one").count(), 2);
}

#[test]
fn a_job_with_no_id_is_known_by_its_content_wherever_it_moves() {
    let sandbox = Sandbox::with_batch(1, &[]);
    sandbox.job_file(["SAY x", "FAIL crash", "SAY y"].map(Into::into));
    sandbox.fleet(&batch_with(&HALTING)).exits(1);
    sandbox.job_file(["SAY new", "SAY y", "SAY x"].map(Into::into));
    let ran = sandbox.fleet(&batch_with(&["--ordered"])).ok();
    assert_eq!(ran.outcomes(), ["new ok", "y ok", "x ok earlier"]);
}

#[test]
fn a_second_process_waits_and_runs_nothing_twice() {
    let sandbox = Sandbox::with_batch(1, &[("a", HELD), ("b", "SAY two")]);
    let args = batch_with(&["-o", "results.jsonl"]);
    let first = sandbox.start_fleet(&args);
    sandbox.until_started(1);
    let second = sandbox.start_fleet(&args);
    second.until_it_says(&format!("process {} is running this batch", first.id()));
    sandbox.write("project/go", "");
    first.finish().ok();
    let mut second = second.finish().ok();
    second.stdout = sandbox.read("project/results.jsonl");
    assert_eq!(second.outcomes(), ["a ok earlier", "b ok earlier"]);
    assert_eq!(sandbox.agent_runs().len(), 2);
}

#[test]
fn a_second_process_takes_over_from_one_that_is_killed() {
    let sandbox = Sandbox::with_batch(1, &[("a", "SAY one"), ("b", HELD)]);
    let first = sandbox.start_fleet(&BATCH);
    sandbox.until_started(2);
    let second = sandbox.start_fleet(&BATCH);
    second.until_it_says("waiting for it");
    first.kill();
    sandbox.until_started(3);
    sandbox.write("project/go", "");
    assert_eq!(second.finish().ok().outcomes(), ["a ok earlier", "b ok"]);
}
