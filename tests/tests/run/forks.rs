//! `fleet resume --fork` and `fleet batch --from`.

use fleet::{Batch, Fleet, Job, Request};
use fleet_tests::{Sandbox, cli::Ran, eventually, model::Fault, prose};
use serde_json::{Value, json};

use crate::support::{Login, agent, ask, assert_has, attempts, text};

const HANDED_OVER: &str = "a record of job";

fn parent(sandbox: &Sandbox, flags: &str, script: &str) -> String {
    text(&ask(sandbox, &format!("run {flags}"), script).ok().json()["job"]).to_owned()
}

#[track_caller]
fn batch(sandbox: &Sandbox, flags: &str, prompts: &[&str]) -> Ran {
    let lines = prompts.iter().map(|prompt| format!("{}\n", json!({"prompt": prompt})));
    sandbox.write("jobs.jsonl", String::from_iter(lines));
    sandbox
        .fleet(&Vec::from_iter(format!("batch ../jobs.jsonl --ordered {flags}").split_whitespace()))
}

fn was_handed_over(outcome: &Value) -> bool {
    outcome["notes"].to_string().contains(HANDED_OVER)
}

/// `main` at Claude, and `spare`, which is a command.
fn two_accounts() -> (Sandbox, Login) {
    Login::set_up("claude", &format!("slots = 1\n{}", agent("spare")))
}

#[test]
fn a_fork_knows_the_conversation_and_leaves_it_as_it_is() {
    for vendor in ["claude", "codex"] {
        let (sandbox, _) = Login::set_up(vendor, "");
        let job = parent(&sandbox, "", "SAY marmalade");
        let fork = ask(&sandbox, &format!("resume {job} --fork"), "THINK fig\nRECALL").ok().json();
        assert_has(&fork["text"], "SAY marmalade");
        assert_has(&fork["text"], &format!("Your folder is {}.", sandbox.project().display()));
        assert!(!was_handed_over(&fork), "{fork}");

        let later = ask(&sandbox, &format!("resume {}", text(&fork["job"])), "RECALL").ok().json();
        assert_eq!(later["conversation"], fork["conversation"]);
        assert_has(&later["text"], "fig");
        let original = ask(&sandbox, &format!("resume {job}"), "RECALL").ok().json();
        assert_eq!(original["text"], "SAY marmalade\nRECALL");
    }
}

#[test]
fn a_batch_waits_for_its_parents_account_and_takes_its_model_but_not_its_access() {
    let (sandbox, login) = two_accounts();
    let job = parent(&sandbox, "--prefer main --access full --effort low", "SAY marmalade");
    let before = login.starts();
    for fork in batch(&sandbox, &format!("--from {job}"), &["RECALL"; 4]).ok().lines() {
        assert_eq!((attempts(&fork), &fork["access"]), ("main:ok".into(), &json!("read")));
        assert_eq!(text(&fork["text"]).matches("RECALL").count(), 1, "{fork}");
        assert_has(&fork["text"], "marmalade");
    }
    let starts = login.plan().starts().split_off(before);
    let is_fork = |start: &&String| start.contains("--fork-session --effort=low");
    assert_eq!(starts.iter().filter(is_fork).count(), 4, "{starts:?}");
}

#[test]
fn another_account_is_given_the_whole_guide_ahead_of_the_task() {
    let (sandbox, login) = two_accounts();
    let guide = prose("guide", 20_000) + "The last rule.\nSAY understood";
    let job = parent(&sandbox, "--prefer main --system Brief.", &guide);
    login.fail(Some(Fault::Limit));
    for fork in batch(&sandbox, &format!("--from {job}"), &["SAY a", "SAY b"]).ok().lines() {
        assert!(fork["account"] == "spare" && was_handed_over(&fork), "{fork}");
    }
    let runs = sandbox.agent_runs();
    let shared = |run: &Value| text(&run["prompt"]).rsplit_once("SAY ").unwrap().0.to_owned();
    assert_eq!(shared(&runs[0]), shared(&runs[1]));
    for part in ["Brief.", "Rule 1 of", "The last rule.", "Agent: understood"] {
        assert_has(&runs[0]["prompt"], part);
    }
}

#[test]
fn a_vendor_that_cannot_fork_is_given_every_ancestor() {
    let sandbox = Sandbox::default();
    sandbox.config(&agent("plain"));
    let job = parent(&sandbox, "", "SAY marmalade");
    let child = ask(&sandbox, &format!("resume {job} --fork"), "SAY quince").ok().json();
    batch(&sandbox, &format!("--from {}", text(&child["job"])), &["SAY fig"])
        .ok()
        .says("cannot be forked");
    let last = sandbox.agent_runs().pop().unwrap();
    ["Agent: marmalade", "Agent: quince"].iter().for_each(|it| assert_has(&last["prompt"], it));
}

#[test]
fn a_conversation_that_is_gone_or_in_a_turn_is_handed_over() {
    let (sandbox, login) = Login::set_up("claude", "");
    let first = ask(&sandbox, "run", "SAY marmalade").ok().json();
    let (job, go, end) = (text(&first["job"]), sandbox.path("go"), sandbox.path("end"));
    let stored = login.plan().home().join(text(&first["conversation"]));

    sandbox.write("jobs.txt", format!("AWAIT {}\nSAY second\n", go.display()));
    let forks = sandbox.start_fleet(&["batch", "../jobs.txt", "--ordered", "-j1", "--from", job]);
    eventually("a fork began", || login.plan().starts().concat().contains("--fork-session"));
    let turn = sandbox.start_fleet(&["resume", job, &format!("AWAIT {}", end.display())]);
    eventually("the turn began", || std::fs::read_to_string(&stored).unwrap().contains("AWAIT"));
    std::fs::write(go, "").unwrap();
    let forks = forks.finish().ok().lines();
    assert_eq!(Vec::from_iter(forks.iter().map(was_handed_over)), [false, true]);
    std::fs::write(end, "").unwrap();
    turn.finish().ok();

    std::fs::remove_file(stored).unwrap();
    let fork = ask(&sandbox, &format!("resume {job} --fork"), "RECALL").ok().json();
    assert!(was_handed_over(&fork) && attempts(&fork) == "main:ok", "{fork}");
    assert_has(&fork["text"], "Agent: marmalade");
}

#[test]
fn a_continued_batch_is_still_forks_without_the_flag_or_the_parent() {
    for repeats_flag in [false, true] {
        let (sandbox, _) = Login::set_up("claude", "");
        let job = parent(&sandbox, "", "SAY marmalade");
        let (from, prompts) = (format!("--from {job}"), ["FAIL context", "RECALL"]);
        batch(&sandbox, &format!("{from} -j 1 --halt 1"), &prompts).exits(1);
        sandbox.fleet(&["prune", &job]).ok();
        let flags = if repeats_flag { &from } else { "" };
        assert_has(&batch(&sandbox, flags, &prompts).exits(1).lines()[1]["text"], "marmalade");
    }
}

#[test]
fn a_batch_that_is_resumed_or_added_to_is_still_forks() {
    let (sandbox, _) = Login::set_up("claude", "");
    let job = parent(&sandbox, "", "SAY marmalade");
    let flags = format!("--from {job} --name night -j 1 --halt 1");
    batch(&sandbox, &flags, &["FAIL context", "RECALL"]).exits(1);
    sandbox.write("more.jsonl", json!({"prompt": "THINK more\nRECALL"}).to_string());
    sandbox.fleet(&["batch", "../more.jsonl", "--name", "night", "--add"]).ok();
    sandbox.fleet(&["resume", "night", "--fork"]).exits(2);

    let outcomes = sandbox.fleet(&["resume", "night"]).exits(1).lines();
    assert_eq!(outcomes.len(), 3);
    outcomes[1..].iter().for_each(|fork| assert_has(&fork["text"], "marmalade"));
}

#[test]
fn one_fork_starts_from_its_parents_work_and_a_batch_from_its_base() {
    let (sandbox, _) = Login::set_up("claude", "");
    sandbox.commit_project();
    let flags = "--access full --workspace worktree";
    let job = parent(&sandbox, flags, "RUN echo parent > a");
    let git = |args: &[&str]| sandbox.start(sandbox.command("git").args(args)).finish().ok().stdout;
    let tip = git(&["rev-parse", &format!("fleet/{job}")]);

    let fork = ask(&sandbox, &format!("resume {job} --fork"), "RUN cat a > b").ok().json();
    assert_eq!((&fork["changed"], text(&fork["base"])), (&json!(["b"]), tip.trim()));
    assert_eq!(git(&["show", &format!("{}:b", text(&fork["branch"]))]), "parent\n");
    assert_eq!(git(&["rev-parse", &format!("fleet/{job}")]), tip);

    let ran = batch(&sandbox, &format!("--from {job} {flags}"), &["RUN test ! -e a\nRECALL"]);
    let fork = &ran.ok().says(&format!("are on fleet/{job}")).lines()[0];
    assert_has(&fork["text"], "may be missing from your folder");
    assert_eq!(text(&fork["base"]), git(&["rev-parse", "HEAD"]).trim());
}

#[test]
fn forks_keep_to_the_accounts_that_their_parents_project_allows() {
    let (sandbox, _) = two_accounts();
    sandbox.write("secret/.fleet.toml", "vendors = ['main']\n");
    let job = parent(&sandbox, "-C ../secret", "SAY marmalade");
    batch(&sandbox, &format!("--from {job} --prefer spare"), &["SAY a"])
        .exits(2)
        .says("allows only");
    assert!(sandbox.agent_runs().is_empty());
}

#[test]
fn what_cannot_be_forked_is_refused_and_nothing_is_stored() {
    let (sandbox, login) = Login::set_up("claude", "");
    let job = parent(&sandbox, "", "SAY marmalade");
    login.fail(Some(Fault::Limit));
    let unheard = ask(&sandbox, "run", "SAY never").exits(75).json();

    batch(&sandbox, "--from zzzzzz", &["SAY a"]).exits(2).says("there is no job");
    batch(&sandbox, &format!("--from {}", text(&unheard["job"])), &["SAY a"])
        .exits(2)
        .says("no conversation to fork");
    sandbox.fleet(&["resume", &job, "--fork"]).exits(2).says("needs a message");
    sandbox.fleet(&["resume", &job, "--fork", "--interactive"]).exits(2);
    assert_eq!(sandbox.fleet(&["jobs", "--json"]).ok().json().as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn the_library_forks_within_what_was_granted() {
    let (sandbox, _) = Login::set_up("claude", "");
    let here = Job::default().cwd(sandbox.project()).options;
    let builder = Fleet::builder().host(sandbox.host()).config().unwrap();
    let fleet = builder.defaults(here.clone()).build().unwrap();
    let first = fleet.run(Job::new("SAY marmalade").access(fleet::Access::Full)).await.unwrap();

    assert!(fleet.fork(&first.job, "RECALL").await.unwrap().text.contains("marmalade"));
    let mut forks = fleet.batch(Batch::new(["RECALL"]).forked_from(&first.job)).await.unwrap();
    assert!(forks.next().await.unwrap().unwrap().text.contains("marmalade"));
    let confined = fleet.run(Request::fork(&first.job, "RECALL").within(here)).await;
    assert!(matches!(confined, Err(fleet::Error::NotPermitted(_))), "{confined:?}");
    fleet.close().await;
}

#[test]
fn every_folder_that_a_conversation_has_worked_in_limits_its_accounts() {
    let (sandbox, _) = two_accounts();
    sandbox.write("secret/.fleet.toml", "vendors = ['main']\n");
    sandbox.write("else/file", "");
    let job = parent(&sandbox, "-C ../secret", "SAY marmalade");
    let refuses_all_ways_out = |job: &str| {
        for flags in ["", "--fork", "-C ../else", "--fork -C ../else"] {
            let line = format!("resume {job} {flags} --prefer spare");
            ask(&sandbox, &line, "SAY a").exits(2).says("allows only");
        }
        let flags = format!("--from {job} --prefer spare");
        batch(&sandbox, &flags, &["SAY a"]).exits(2).says("allows only");
    };
    refuses_all_ways_out(&job);
    let fork = ask(&sandbox, &format!("resume {job} --fork -C ../else"), "SAY b").ok().json();
    let row = batch(&sandbox, &format!("--from {}", text(&fork["job"])), &["SAY c"]).ok().lines();
    ask(&sandbox, &format!("resume {job} -C ../else"), "SAY d").ok();
    refuses_all_ways_out(&job);
    sandbox.fleet(&["prune", &job]).ok();
    refuses_all_ways_out(text(&fork["job"]));
    refuses_all_ways_out(text(&row[0]["job"]));
    assert!(sandbox.agent_runs().is_empty());
}

#[test]
fn a_forks_branch_does_not_make_its_parents_work_merged() {
    let (sandbox, _) = Login::set_up("claude", "");
    sandbox.commit_project();
    let job = parent(&sandbox, "--access full --workspace worktree", "RUN echo parent > a");
    ask(&sandbox, &format!("resume {job} --fork"), "RUN cat a > b").ok();
    let pruned = sandbox.fleet(&["prune", &job, "--json"]).ok().json();
    assert_eq!(pruned["unmerged"], json!([format!("fleet/{job}")]));
}

#[test]
fn a_batch_is_retried_after_its_parent_is_discarded_and_names_no_lost_branch() {
    let (sandbox, _) = Login::set_up("claude", "");
    sandbox.commit_project();
    let job = parent(&sandbox, "--access full --workspace worktree", "RUN echo parent > a");
    let (flags, prompts) = (format!("--from {job} --name n"), ["FAIL context"; 2]);
    batch(&sandbox, &format!("{flags} -j 1 --halt 1"), &prompts).exits(1).says("are on fleet/");
    sandbox.fleet(&["prune", &job, "--discard"]).ok();

    let resumed = sandbox.fleet(&["resume", "n"]).exits(1);
    let retried = batch(&sandbox, &format!("{flags} --retry-failed"), &prompts).exits(1);
    for ran in [resumed, retried] {
        assert!(ran.lines().len() == 2 && !ran.stderr.contains("are on fleet/"), "{ran:?}");
    }
    sandbox.fleet(&["batch", "../jobs.jsonl", "--from", ""]).exits(2).says("is empty");
}

#[test]
fn forks_wait_for_their_parents_account_only_while_a_deadline_allows() {
    let (sandbox, _) = two_accounts();
    let job = parent(&sandbox, "--prefer main", "SAY marmalade");
    let ample = batch(&sandbox, &format!("--from {job} --by 8h"), &["SAY a"; 3]).ok().lines();
    assert!(ample.iter().all(|fork| fork["account"] == "main"), "{ample:?}");

    let go = sandbox.path("go");
    sandbox.write("jobs.txt", format!("AWAIT {}\nSAY second\n", go.display()));
    let late =
        sandbox.start_fleet(&["batch", "../jobs.txt", "--ordered", "--from", &job, "--by", "1s"]);
    eventually("a fork went to the idle account", || !sandbox.agent_runs().is_empty());
    std::fs::write(go, "").unwrap();
    let forks = late.finish().ok().lines();
    assert_eq!(Vec::from_iter(forks.iter().map(was_handed_over)), [false, true]);
}
