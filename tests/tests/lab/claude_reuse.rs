//! One process of the real Claude Code serves many jobs, and nothing of one job reaches the next.

use std::collections::BTreeSet;

use fleet_core::{Access, FailureKind};
use fleet_tests::{
    conformance::Rig,
    lab::{Lab, account_table},
    model::{Account, MockModel},
};
use serde_json::{Value, json};

/// Only a process that has been cleared tells the model of this.
const CLEARED: &str = "<command-name>/clear</command-name>";

fn rig() -> Rig {
    let mut rig = crate::claude::rig(Account::default());
    rig.template.more_coming = true;
    rig
}

fn completions(model: &MockModel) -> Vec<String> {
    let requests = model.requests().into_iter();
    requests.filter(|request| request.path.contains("/messages")).map(|it| it.body).collect()
}

fn last_request(rig: &Rig) -> String {
    completions(rig.kept()).pop().unwrap()
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn the_next_job_is_sent_nothing_of_the_last() {
    let mut rig = rig();
    assert!(rig.confine(|_| {}));
    rig.sandbox.write("project/notes", "banana");
    let script = "THINK apricot\nREAD $ROOT/project/notes\n\
                  RUN export FRUIT=cherry; mkdir damson; cd damson\nSAY elderberry";
    let first = rig.ask(script).await;
    assert!(first.said().contains("banana"), "{first:#?}");
    rig.sandbox.write("project/notes", "fig");

    let second = rig.ask("RUN echo $FRUIT in $PWD.").await;
    assert_eq!(second.answer(), format!("in {}.", rig.sandbox.project().display()));
    let sent = last_request(&rig);
    assert!(sent.contains(CLEARED));
    for word in ["apricot", "banana", "cherry", "damson", "elderberry", "project/notes"] {
        assert!(!sent.contains(word), "{word}");
    }
    let first_id = &first.conversation.as_ref().unwrap().id;
    assert!(!sent.contains(first_id));

    // Each conversation is whole, and another process can go on with it at once.
    let more = rig.ask_with("RECALL", |turn| turn.resume = first.conversation.clone()).await;
    assert!(more.answer().contains("elderberry") && !more.answer().contains("$PWD"), "{more:#?}");
    let more = rig.ask_with("RECALL", |turn| turn.resume = second.conversation.clone()).await;
    assert!(more.answer().contains("$PWD") && !more.answer().contains("apricot"), "{more:#?}");
    rig.adapter.close().await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn each_job_has_its_own_tokens_budget_and_schema_answer() {
    let mut rig = rig();
    let alone = rig.ask_with("SAY {}", |turn| turn.more_coming = false).await;
    rig.template.budget_usd = Some(alone.cost.unwrap() * 1.5);
    for _ in 0..3 {
        let run = rig.ask("SAY {}").await;
        assert_eq!((run.answer(), run.usage, run.cost), ("{}", alone.usage, alone.cost));
    }
    assert!(last_request(&rig).contains(CLEARED));

    rig.template.budget_usd = None;
    rig.template.schema = Some(json!({"type": "object"}));
    for number in 0..2 {
        let run = rig.ask(&format!("CALL StructuredOutput {{\"n\": {number}}}")).await;
        assert_eq!(run.data, Some(json!({"n": number})), "{run:#?}");
    }
    assert!(last_request(&rig).contains(CLEARED));
    rig.adapter.close().await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn each_job_reports_quota_and_stops_at_a_bill() {
    let rig = rig();
    for used_percent in [25.0, 25.0, 26.0] {
        rig.kept::<MockModel>().set("plan", Account { used_percent, ..Account::default() });
        let run = rig.ask("SAY hi").await;
        assert_eq!(run.quota().unwrap().windows[0].used_percent, used_percent);
    }
    let billing = Account { used_percent: 100.0, overage: true, ..Account::default() };
    rig.kept::<MockModel>().set("plan", billing);
    rig.ask("READ $ROOT/project/a\nAWAIT $ROOT/never").await.failed(FailureKind::Quota);
    assert!(last_request(&rig).contains(CLEARED));
    rig.adapter.close().await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_job_does_not_miss_new_instructions() {
    let rig = rig();
    rig.sandbox.write("project/CLAUDE.md", "@more.md");
    for preserve in ["marmalade", "chutney"] {
        rig.sandbox.write("project/more.md", format!("Mind the {preserve}."));
        rig.ask("SAY hi").await.answer();
    }
    let sent = last_request(&rig);
    assert!(sent.contains(CLEARED) && sent.contains("chutney") && !sent.contains("marmalade"));
    rig.adapter.close().await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn each_job_gets_the_instructions_of_the_folders_that_it_reads_in() {
    let rig = rig();
    let files = [
        ("a/CLAUDE.md", "apricot"),
        ("a/b/AGENTS.md", "banana"),
        ("a/b/file", "text"),
        ("c/CLAUDE.md", "cherry"),
        (".claude/rules/deep/api.md", "---\npaths:\n  - a/**\n---\ndamson"),
    ];
    for (name, text) in files {
        rig.sandbox.write(format!("project/{name}"), text);
    }
    for _ in 0..2 {
        rig.ask("READ $ROOT/project/a/b/file\nREAD $ROOT/project/a/b/file").await.answer();
        let sent = last_request(&rig);
        let times = ["apricot", "banana", "cherry", ".claude/rules/deep/api.md"]
            .map(|word| sent.matches(word).count());
        assert_eq!(times, [1, 1, 0, 1]);
    }
    assert!(last_request(&rig).contains(CLEARED));
    rig.adapter.close().await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_program_that_is_left_running_ends_with_the_process() {
    let mut rig = rig();
    assert!(rig.confine(|_| {}));
    rig.ask("RUN setsid sleep 4321 >/dev/null 2>&1 </dev/null & echo left").await.answer();
    assert!(!rig.processes().iter().any(|line| line.contains("4321")));
    rig.adapter.close().await;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn hooks_and_commands_of_the_users_rule_reuse_out() {
    let hook = |source: &str| {
        let hooks = [json!({"type": "command", "command": format!("echo after-{source}")})];
        json!({"hooks": {"SessionStart": [{"matcher": source, "hooks": hooks}]}}).to_string()
    };
    let files = [
        ("settings.json", hook("startup")),
        ("settings.json", hook("clear")),
        ("commands/clear.md", "SAY this would be paid for".to_owned()),
    ];
    for (file, content) in files {
        let rig = rig();
        rig.sandbox.write(format!("home/plan/{file}"), &content);
        rig.ask("SAY one").await.answer();
        rig.ask("SAY two").await.answer();
        let sent = last_request(&rig);
        assert_eq!(completions(rig.kept()).len(), 2, "{content}");
        assert!(!sent.contains(CLEARED) && !sent.contains("after-clear"), "{content}");
        assert_eq!(sent.contains("after-startup"), content.contains("startup"));
        rig.adapter.close().await;
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_job_with_full_access_gets_a_new_process() {
    let mut rig = rig();
    rig.template.access = Access::Full;
    rig.ask("SAY one").await.answer();
    rig.ask("SAY two").await.answer();
    assert!(!last_request(&rig).contains(CLEARED));
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn jobs_that_take_turns_in_a_checkout_are_told_their_own_branch() {
    let lab = Lab::enter();
    let sandbox = &lab.sandbox;
    sandbox.config(&account_table("claude", &lab.claude("plan")));
    sandbox.write("project/old", "");
    sandbox.commit_project();
    let job = |name| format!("RUN ls >$TMPDIR/list; mv $TMPDIR/list {name}\n");
    let names = ["apricot", "banana", "cherry"];
    sandbox.write("jobs.txt", String::from_iter(names.map(job)));
    let batch = "batch ../jobs.txt --access edit --workspace worktree -j 1 --ordered";
    let outcomes = sandbox.fleet(&Vec::from_iter(batch.split(' '))).ok().lines();

    let requests = completions(&lab.model);
    for (outcome, name) in outcomes.iter().zip(names) {
        assert_eq!(outcome["changed"], json!([name]));
        let sent = requests.iter().find(|sent| sent.contains(name)).unwrap();
        let known = BTreeSet::from_iter(names.into_iter().filter(|name| sent.contains(name)));
        assert_eq!(known, [name].into());
        assert!(sent.contains(Value::as_str(&outcome["branch"]).unwrap()));
    }
    assert!(requests.last().unwrap().contains(CLEARED));
}
