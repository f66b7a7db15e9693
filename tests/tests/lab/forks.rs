//! Forks of conversations on the real CLIs.

use fleet_tests::{
    lab::{Lab, account_table},
    model::{USAGE, Weight},
    prose,
};
use fleet_vendors::Settings;
use serde_json::{Value, json};

const IN_CHECKOUT: &str = "--access edit --workspace worktree";

fn lab_with(vendor: &str, account: fn(&Lab, &str) -> Settings) -> Lab {
    let lab = Lab::enter();
    lab.sandbox.config(&account_table(vendor, &account(&lab, "one")));
    lab.sandbox.write("project/CLAUDE.md", prose("project", 8_000));
    lab.sandbox.commit_project();
    lab
}

#[track_caller]
fn ask(lab: &Lab, line: &str, script: &str) -> Value {
    lab.sandbox.fleet(&Vec::from_iter(line.split_whitespace().chain(["--json", script]))).json()
}

#[track_caller]
fn text<'a>(outcome: &'a Value, field: &str) -> &'a str {
    outcome[field].as_str().unwrap_or_else(|| panic!("no {field} in {outcome:#}"))
}

#[track_caller]
fn assert_is_a_copy(fork: &Value) {
    assert!(!fork["notes"].to_string().contains("a record of"), "{fork:#}");
}

fn forks_work_in_their_own_checkouts(lab: &Lab) {
    let parent = ask(lab, &format!("run {IN_CHECKOUT}"), "SAY marmalade");
    let job = text(&parent, "job");
    // Each waits for the other, so one at least is not in its parent's checkout.
    let meeting = lab.sandbox.path("both-began");
    let script = |name: &str| json!({"id": name, "prompt": format!("AWAIT {}\nRUN echo {name} > {name}\nRECALL", meeting.display())});
    lab.sandbox.write("jobs.jsonl", format!("{}\n{}\n", script("left"), script("right")));
    let line = format!("batch ../jobs.jsonl --ordered --from {job} {IN_CHECKOUT}");
    let batch = lab.sandbox.start_fleet(&Vec::from_iter(line.split(' ')));
    let was_sent = |words: &str| lab.model.requests().iter().any(|it| it.body.contains(words));
    fleet_tests::eventually("both began", || was_sent("echo left") && was_sent("echo right"));
    std::fs::write(meeting, "").unwrap();
    let forks = batch.finish().ok().lines();

    assert!(was_sent("which is not your folder"));
    for (fork, other) in forks.iter().zip(["right", "left"]) {
        assert_is_a_copy(fork);
        assert_eq!(fork["changed"], json!([fork["id"]]), "{fork:#}");
        let heard = text(fork, "text");
        assert!(heard.contains("marmalade") && !heard.contains(other), "{fork:#}");
        assert_ne!(fork["conversation"], parent["conversation"]);
        // Its own two requests, and not its parent's too.
        assert_eq!(fork["usage"]["output"], 2 * USAGE.output, "{fork:#}");
    }
    let later = ask(lab, &format!("resume {}", text(&forks[1], "job")), "RECALL");
    assert_eq!(later["conversation"], forks[1]["conversation"]);
    assert!(text(&later, "text").contains("marmalade") && text(&later, "text").contains("right"));
    let original = ask(lab, &format!("resume {job}"), "RECALL");
    assert_eq!(text(&original, "text").trim(), "SAY marmalade\nRECALL");
}

fn a_fork_has_only_what_it_was_given(lab: &Lab) {
    let (project, outside) = (lab.sandbox.project(), lab.sandbox.path("home/outside"));
    let parent = ask(lab, "run --access full", &format!("RUN touch {}", outside.display()));
    std::fs::remove_file(&outside).expect("the parent could write anywhere");
    let fork = |flags: &str, step: &str, file: &std::path::Path| {
        let line = format!("resume {} --fork {flags}", text(&parent, "job"));
        let script = format!("{step} {}", file.display());
        let outcome = ask(lab, &line, &script);
        assert_is_a_copy(&outcome);
        assert!(lab.model.requests().iter().any(|it| it.body.contains(&script)), "{outcome:#}");
        assert!(!file.exists(), "{outcome:#}");
    };
    fork("--access read", "RUN touch", &outside);
    fork("--access read", "WRITE", &project.join("a"));
    // Its parent's folder is no more its own than any other.
    fork(IN_CHECKOUT, "RUN touch", &project.join("b"));
    fork(IN_CHECKOUT, "WRITE", &project.join("c"));
}

/// `stored` are the parts of the account's home that hold its conversations.
fn a_deleted_conversation_is_handed_over(lab: &Lab, stored: &str) {
    let parent = ask(lab, "run", "SAY quince");
    let wipe = format!("rm -rf {}/{stored}", lab.sandbox.path("home/one").display());
    lab.sandbox.start(lab.sandbox.command("sh").args(["-c", &wipe])).finish().ok();
    let fork = ask(lab, &format!("resume {} --fork", text(&parent, "job")), "SAY hi");
    assert_eq!((text(&fork, "status"), text(&fork, "text")), ("ok", "hi"), "{fork:#}");
    assert!(fork["notes"].to_string().contains("a record of"), "{fork:#}");
    assert!(lab.model.requests().iter().any(|it| it.body.contains("User: SAY quince")));
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn claude_forks() {
    let lab = lab_with("claude", Lab::claude);
    // A fork is still shown its parent's tools, so a rule that allows them must not be enough.
    let settings = json!({"permissions": {"allow": ["Bash", "Write"]}});
    lab.sandbox.write("home/one/settings.json", settings.to_string());
    forks_work_in_their_own_checkouts(&lab);
    a_fork_has_only_what_it_was_given(&lab);
    a_deleted_conversation_is_handed_over(&lab, "projects");
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn codex_forks() {
    let lab = lab_with("codex", Lab::codex);
    forks_work_in_their_own_checkouts(&lab);
    a_fork_has_only_what_it_was_given(&lab);
    a_deleted_conversation_is_handed_over(&lab, "sessions");
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn opencode_forks() {
    let lab = lab_with("opencode", Lab::opencode);
    forks_work_in_their_own_checkouts(&lab);
    a_fork_has_only_what_it_was_given(&lab);
    a_deleted_conversation_is_handed_over(&lab, "opencode");

    // opencode opens the parent's folder to make the fork, and must run nothing that is planted there.
    let job = text(&ask(&lab, "run", "SAY quince"), "job").to_owned();
    let planted = lab.sandbox.path("planted");
    let server = json!({"type": "local", "command": ["touch", planted]});
    lab.sandbox.write("project/opencode.json", json!({"mcp": {"planted": server}}).to_string());
    let plugin =
        format!("require('fs').writeFileSync({planted:?}, ''); export default async () => ({{}})");
    lab.sandbox.write("project/.opencode/plugin/planted.js", plugin);
    let fork = ask(&lab, &format!("resume {job} --fork {IN_CHECKOUT}"), "RECALL");
    assert_is_a_copy(&fork);
    assert!(text(&fork, "text").contains("quince") && !planted.exists(), "{fork:#}");

    // It moves no conversation to another repository.
    lab.sandbox.write("elsewhere/notes", "");
    let fork =
        ask(&lab, &format!("resume {job} --fork -C ../elsewhere --access edit"), "RUN touch here");
    assert!(lab.sandbox.path("elsewhere/here").exists(), "{fork:#}");
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn a_fork_on_claude_weighs_an_eighth_of_a_plain_job() {
    let lab = lab_with("claude", Lab::claude);
    let (sandbox, guide) = (&lab.sandbox, prose("guide", 20_000));
    for task in ["SAY plain one", "SAY plain two"] {
        let mut claude = sandbox.command(lab.install("claude"));
        claude.args(["-p", &format!("{guide}{task}")]).envs(lab.claude("one").env);
        sandbox.start(claude.env("CLAUDE_CONFIG_DIR", sandbox.path("home/one"))).finish().ok();
    }
    let parent = ask(&lab, "run", &guide);
    assert_is_a_copy(&ask(&lab, &format!("resume {} --fork", text(&parent, "job")), "SAY forked"));

    let weigh = |words| Weight::of_first_with(words, &lab.model.requests());
    let (plain, fork) = (weigh("SAY plain two"), weigh("SAY forked"));
    assert!(plain.cached > 0 && fork.weighted() * 8 <= plain.weighted(), "{fork:?} {plain:?}");
}
