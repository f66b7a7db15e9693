//! `jobs`, `show`, stored events and `prune`.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn jobs_are_listed_newest_first_under_each_filter() {
    let sandbox = machine();
    sandbox.fleet(&["jobs"]).ok().says("no jobs yet");
    let ok = &*finished(&sandbox, &["SAY hi"]);
    let failed = &*finished(&sandbox, &["FAIL crash", "--prefer=two", "--retries=0"]);
    let outcome = sandbox.fleet_with_input(&["batch", "-", "--name=nightly"], "SAY hi").ok().json();
    let batched = &*text(&outcome["job"]);
    let cases: [(&[&str], &[&str]); 8] = [
        (&[], &[batched, failed, ok]),
        (&["--limit=2"], &[batched, failed]),
        (&["--status=ok"], &[batched, ok]),
        (&["--account=two"], &[failed]),
        (&["--batch=nightly"], &[batched]),
        (&["--status=ok", "--account=two"], &[]),
        (&["--since=1h"], &[batched, failed, ok]),
        (&["--since=0"], &[]),
    ];
    for (filters, jobs) in cases {
        assert_eq!(listed(&sandbox, filters), jobs, "{filters:?}");
    }
    sandbox.fleet(&["jobs", "-n1"]).ok().says("--all");
    sandbox.fleet(&["jobs", "--status=runing"]).exits(2).says("did you mean `running`");
}

#[test]
fn show_tells_each_attempt_and_why_it_went_there() {
    let sandbox = machine();
    sandbox.write("home/one.limit", "resets in 2h");
    let job = finished(&sandbox, &["SAY hello"]);
    let shown = sandbox.fleet(&["show", &job[..2].to_uppercase(), "--json"]).ok().json();
    let attempts = shown["attempts"].as_array().unwrap();
    let brief: Vec<_> = attempts.iter().map(|a| json!([a["account"], a["error"]])).collect();
    assert_eq!(brief, [json!(["one", "quota"]), json!(["two", null])]);
    assert_has(&text(&attempts[1]["reason"]), &["two", "one"]);
    assert_eq!((&shown["state"], &shown["outcome"]["text"]), (&json!("ok"), &json!("hello")));
    let began = |of: &Value| text(&of["started_at"]).parse::<Timestamp>().unwrap().as_millisecond();
    assert_eq!(began(&shown), began(&attempts[1]));
    let page = sandbox.fleet(&["show", &job]).ok().stdout;
    assert_has(&page, &["1. one: quota", "2. two: ok", "Answer\nhello"]);
}

#[test]
fn a_prefix_must_be_of_exactly_one_job() {
    let sandbox = machine();
    // There are 32 first characters.
    let prompts: String = (0..33).map(|n| format!("task {n}\n")).collect();
    sandbox.fleet_with_input(&["batch", "-"], prompts).ok();
    let mut jobs = listed(&sandbox, &["--all"]);
    jobs.sort();
    let pair = jobs.windows(2).find(|pair| pair[0][..1] == pair[1][..1]).unwrap();
    for command in ["show", "logs", "wait", "stop"] {
        sandbox
            .fleet(&[command, &pair[0][..1]])
            .exits(2)
            .says(&pair[0])
            .says("give more of the id");
        sandbox.fleet(&[command, "%"]).exits(2).says("`fleet jobs` lists them");
    }
}

#[test]
fn a_flood_of_events_is_stored_by_its_end() {
    let sandbox = machine();
    let job = finished(&sandbox, &["RUN yes abcdefghi | head -c 4000000\nSAY the end"]);
    let events = sandbox.fleet(&["logs", &job, "--json"]).ok().lines();
    let said: String =
        events.iter().filter(|e| e["type"] == "text").map(|e| text(&e["text"])).collect();
    assert!(said.len() < 600_000 && said.ends_with("the end"), "{} bytes", said.len());
    assert!(events.iter().any(|event| event["type"] == "note"));
}

#[test]
fn prune_deletes_only_what_is_old_and_finished() {
    let sandbox = machine();
    let done = finished(&sandbox, &["SAY hi"]);
    let waiting = finished(&sandbox, &["FAIL limit", "--prefer=one"]);
    let running = detach(&sandbox, &["run", "--prefer=two", HELD]);
    assert_eq!(sandbox.fleet(&["prune"]).ok().stdout, "Deleted 0 jobs.\n");
    assert_eq!(sandbox.fleet(&["prune", "--older-than=0", "--json"]).ok().json()["jobs"], 1);
    assert_eq!(listed(&sandbox, &[]), [&*running, &*waiting]);
    sandbox.fleet(&["logs", &done]).exits(2);
    release(&sandbox);
    sandbox.fleet(&["wait", &running]).ok();
}

#[test]
fn prune_keeps_a_branch_until_it_is_merged() {
    let sandbox = machine();
    sandbox.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
    let git = |args: &[&str]| sandbox.start(sandbox.command("git").args(args)).finish().ok().stdout;
    git(&["init"]);
    git(&["commit", "--allow-empty", "-m", "Begin"]);
    let args = ["run", "--json", "--access=full", "--workspace=worktree", "WRITE new.txt"];
    let branch = text(&sandbox.fleet(&args).ok().json()["branch"]);
    let prune = || sandbox.fleet(&["prune", "--older-than=0", "--json"]).ok().json();
    assert_eq!(prune(), json!({"jobs": 0, "unmerged": [branch]}));
    git(&["merge", &branch]);
    assert_eq!(prune(), json!({"jobs": 1, "unmerged": []}));
    assert_eq!(git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn prune_keeps_what_can_be_resumed_until_it_is_done_or_given_up() {
    let sandbox = claude_machine();
    let prune =
        || sandbox.fleet(&["prune", "--older-than=0", "--json"]).ok().json()["jobs"].clone();
    let blocked = sandbox.fleet(&["run", "WRITE a.txt"]).exits(1);
    let job = &listed(&sandbox, &[])[0];
    blocked.says(&format!("`fleet resume {job} --access edit` continues it"));
    let stopped = detach(&sandbox, &["run", HELD]);
    sandbox.fleet(&["stop", &stopped]).ok().says("is stopped");
    assert_eq!(prune(), 0);
    sandbox.fleet(&["resume", job, "SAY done"]).ok();
    assert_eq!(prune(), 2);
    sandbox.fleet(&["stop", &stopped]).ok().says("is given up");
    assert_eq!(prune(), 1);
}

#[test]
fn prune_deletes_an_abandoned_batch_only_when_asked_and_never_a_running_one() {
    let sandbox = machine();
    let prune = |flags: &[&str]| {
        sandbox.fleet(&[&["prune", "--json"], flags].concat()).ok().json()["jobs"].clone()
    };
    sandbox.write("project/abandoned.txt", "SAY hi\nFAIL limit\nSAY never");
    sandbox.fleet(&["batch", "abandoned.txt", "--prefer=one", "-j1", "--wait=0"]).exits(75);
    sandbox.write("project/live.txt", "SAY hi\nAWAIT go");
    let live = detach(&sandbox, &["batch", "live.txt", "--prefer=two"]);
    assert_eq!([prune(&["--older-than=0"]), prune(&["--unfinished"])], [0, 0]);
    assert_eq!(prune(&["--unfinished", "--older-than=0"]), 3);
    release(&sandbox);
    assert_eq!(sandbox.fleet(&["wait", &live]).ok().lines().len(), 2);
}

#[test]
fn prune_leaves_no_part_of_a_batch_to_pass_for_the_whole() {
    let sandbox = claude_machine();
    sandbox.write("project/jobs.txt", "SAY one\nFAIL context\nSAY three");
    let outcomes =
        sandbox.fleet(&["batch", "jobs.txt", "--name=night", "--ordered"]).exits(1).lines();
    let reply = detach(&sandbox, &["resume", &text(&outcomes[0]["job"]), HELD]);
    assert_eq!(sandbox.fleet(&["prune", "--older-than=0"]).ok().stdout, "Deleted 0 jobs.\n");
    let waiting = sandbox.start_fleet(&["wait", "night"]);
    release(&sandbox);
    let rows = waiting.finish().exits(1).lines();
    assert_eq!((rows.len(), text(&rows[0]["job"])), (3, reply));
    assert_eq!(sandbox.fleet(&["prune", "--older-than=0"]).ok().stdout, "Deleted 4 jobs.\n");
}

#[test]
fn stop_gives_up_a_waiting_job() {
    let sandbox = machine();
    let job = finished(&sandbox, &["FAIL limit", "--prefer=one"]);
    sandbox.fleet(&["stop", &job]).ok().says("is given up");
    assert_eq!(state_of(&sandbox, &job), "stopped");
    assert_eq!(sandbox.fleet(&["prune", "--older-than=0"]).ok().stdout, "Deleted 1 job.\n");
}

#[test]
fn the_last_job_is_never_one_of_another_folder() {
    let sandbox = claude_machine();
    sandbox.write("other/file", "");
    sandbox.write("project/inner/file", "");
    let elsewhere = ["-C", "../other", "--access=edit", "SAY there"];
    finished(&sandbox, &elsewhere);
    sandbox.fleet(&["resume", "--last", "SAY hi"]).exits(2).says("`fleet resume JOB`");
    let here = sandbox.fleet(&["run", "--json", "-C", "inner", "SAY here"]).ok().json();
    finished(&sandbox, &elsewhere);
    let next = sandbox.fleet(&["resume", "--last", "--json", "SAY hi"]).ok().json();
    assert_eq!((&next["conversation"], &next["access"]), (&here["conversation"], &json!("read")));
}

#[test]
fn a_prompt_without_quotes_is_shown_with_them() {
    machine().fleet(&["run", "fix", "the", "bug"]).exits(2).says("quotes, as in \"fix the bug\"");
}

#[test]
fn uncommitted_changes_are_not_said_to_be_on_the_branch() {
    let sandbox = machine();
    sandbox.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
    for args in [&["init"][..], &["commit", "--allow-empty", "-m", "Begin"]] {
        sandbox.start(sandbox.command("git").args(args)).finish().ok();
    }
    let run = |task| sandbox.fleet(&["run", "--access=full", "--workspace=worktree", task]).ok();
    run("WRITE new.txt").says("the changes are on the branch");
    let loose = run("RUN git init -q inner && touch inner/file").says("not all that is in");
    assert!(!loose.stderr.contains("are on the branch"), "{}", loose.stderr);
}

#[test]
fn doctor_calls_a_metered_account_so() {
    let sandbox = machine();
    sandbox
        .config("[accounts.api]\nvendor = 'command'\ncommand = ['{agent}']\nbilling = 'metered'");
    assert_has(&sandbox.fleet(&["doctor"]).ok().stdout, &["metered"]);
}
