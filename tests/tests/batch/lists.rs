//! Checklists, YAML and wrapped lists.

use fleet::{Format, Job, JobFile};
use fleet_tests::{Sandbox, batch::BATCH};
use serde_json::json;

use crate::files::{prompts, read, refused, template};

const CHECKLIST: &str = "\
---
title: Release
---
# Before Friday

Some words, which are no task.

- [ ] Fix the *build*
  - [ ] on Linux

  ```sh
  make clean
  ```
- [x] Write the notes
    - [ ] Check their links
- Later
\t* [ ] Tag it
- [ ]

---

```md
- [ ] An example
```

<!--
- [ ] Put off
-->

> 1. [ ] Announce it
>    to all
";

#[test]
fn a_checklist_gives_each_unticked_item_with_what_is_under_it() {
    let expected = [
        "Fix the *build*\n- [ ] on Linux\n\n```sh\nmake clean\n```",
        "Check their links",
        "Tag it",
        "Announce it\nto all",
    ];
    assert_eq!(prompts(&JobFile::default(), CHECKLIST), expected);
    assert_eq!(prompts(&JobFile::default(), &CHECKLIST.replace('\n', "\r\n")), expected);
    assert_eq!(prompts(&template("Do: {{ line }}"), "- [ ] a\n- [X] b\n"), ["Do: a"]);

    let sandbox = Sandbox::with_batch(1, &[]);
    sandbox.write("project/TODO.md", CHECKLIST);
    let outcomes = sandbox.fleet(&["batch", "TODO.md", "--ordered"]).ok().lines();
    assert_eq!(Vec::from_iter(outcomes.iter().map(|outcome| &outcome["line"])), [8, 15, 17, 30]);
}

#[test]
fn every_shape_of_yaml_gives_the_same_jobs() {
    let jobs = vec![Job::new("no").id("007").model("4.10"), Job::new("Two\n- [ ] lines").id("b")];
    let second = "- id: b\n  prompt: |-\n    Two\n    - [ ] lines\n";
    let texts = [
        format!("# Tonight\n- id: 007\n  prompt: no # short\n  model: 4.10\n{second}"),
        format!("name: x\ntasks:\n- {{id: 007, prompt: 'no', model: 4.10, effort: ~}}\n{second}"),
        format!("---\nid: 007\nprompt: no\nmodel: 4.10\n---\n{second}---\n"),
        format!(
            "base: &base\n  model: 4.10\n  id: a\njobs:\n- <<: *base\n  id: 007\n  prompt: no\n{second}"
        ),
    ];
    for text in texts {
        assert_eq!(read(&JobFile::default(), &text), Ok(jobs.clone()), "{text}");
    }
    assert_eq!(prompts(&JobFile::default(), "- a\n- \"b: #1\"\n"), ["a", "b: #1"]);
    let commits = "fix: the typo\ndocs: the guide";
    assert_eq!(prompts(&JobFile::default(), commits).join("\n"), commits);
}

#[test]
fn a_structured_list_that_cannot_be_read_is_never_taken_for_lines() {
    let faults = [
        ("# Plan\n\n* One\n* Two\n", "stdin:1: this Markdown has no checklist"),
        ("Run this:\n```\nmake clean\n```\n", "stdin:1: this Markdown has no checklist"),
        ("- [x] Done\n", "stdin holds no jobs: no task is unticked"),
        ("- [ ] a\n-[ ] b\n", "stdin:2: this looks like a task"),
        ("- [ ] a\n- [] b\n", "stdin:2: this looks like a task"),
        ("\u{1b}[32m- [ ] a\u{1b}[0m\n- [ ] b\n", "stdin:1: this looks like a task"),
        ("- [ ] a\n\n\u{feff}- [ ] b\n", "stdin:3: this looks like a task"),
        ("tasks:\n  - prompt: a\n - prompt: b\n", "stdin:3: not valid YAML"),
        ("---\nOne\nTwo\n", "stdin:2: this YAML is no list"),
        ("- a\n- Fix bug #12 today\n", "stdin:2: YAML would drop the `#`"),
        ("- a\n- Fix this: it crashes\n", "stdin:2: the job has no `prompt`; if `Fix this:`"),
        ("- prompt: !include a.txt\n", "stdin:1: fleet does not know the tag `!include`"),
        ("- prompt: a\n  prompt: b\n", "stdin:1: there are two `prompt` fields"),
        ("- &a [*a]\n", "stdin:1: an alias is inside its own anchor"),
        ("{prompt: \"a\"}\n", "stdin:1: not valid JSON"),
        ("[\n// first\n\"a\"\n]\n", "stdin:2: not valid JSON"),
        ("[[task]]\nprompt = \"a\"\n", "stdin looks like XML or TOML"),
        ("<tasks>\n<task>a</task>\n</tasks>\n", "stdin looks like XML or TOML"),
    ];
    for (content, start) in faults {
        refused(&JobFile::default(), content, start);
    }
    assert_eq!(prompts(&JobFile::default().format(Format::Lines), "- [x] a\n---").len(), 2);

    let sandbox = Sandbox::with_batch(1, &[]);
    for name in ["notes.md", "notes.YML", "notes.toml", "notes.xml"] {
        sandbox.write(format!("project/{name}"), "SAY one\nSAY two\n");
        sandbox.fleet(&["batch", name]).exits(2).says(name).says("--format");
    }
    assert!(sandbox.agent_runs().is_empty());
}

#[test]
fn an_object_that_wraps_one_list_is_that_list() {
    let plain = JobFile::default();
    let prd = r#"{"description": "The app", "stack": ["rust"], "userStories": [
        {"id": "US-1", "description": "Log in", "criteria": ["a", "b"]},
        {"id": "US-2", "description": "Log out", "criteria": []}]}"#;
    let stories = read(&template("{{ description }}"), prd);
    let story = |id, text| Job::new(text).id(id).input("description", text);
    assert_eq!(stories, Ok(vec![story("US-1", "Log in"), story("US-2", "Log out")]));
    assert_eq!(prompts(&plain, r#"{"name": "x", "tasks": ["a", {"prompt": "b"}]}"#), ["a", "b"]);

    let several = "stdin:1: there are several lists that could be the jobs (`todo`, `done`)";
    refused(&plain, r#"{"todo": ["a"], "done": ["b"]}"#, several);
    refused(&plain, r#"{"todo": [], "done": ["b"]}"#, several);
    refused(&plain, r#"{"access": "read", "tasks": ["a"]}"#, "stdin:1: `access` is beside");
    refused(
        &plain,
        "{\"tasks\": [\n{\"title\": \"a\"}]}",
        "stdin:2: the job has no `prompt`. A template",
    );
}

#[test]
fn a_task_that_passes_is_done_already() {
    let prd =
        r#"{"userStories": [{"prompt": "a", "passes": true}, {"prompt": "b", "passes": false}]}"#;
    assert_eq!(prompts(&JobFile::default(), prd), ["b"]);
    assert_eq!(prompts(&template("{{ prompt }} {{ passes }}"), prd), ["a true", "b false"]);
    let all_done = "stdin holds no jobs: every task has `passes: true`";
    refused(&JobFile::default(), prd.replace("false", "true"), all_done);

    let sandbox = Sandbox::with_batch(1, &[]);
    sandbox.write("project/prd.json", prd);
    sandbox.fleet(&["batch", "prd.json"]).ok().says("1 task has `passes: true`, so it is not run");
    assert_eq!(sandbox.agent_runs().len(), 1);
}

#[test]
fn one_job_with_a_list_in_it_stays_one_job() {
    let job = r#"{"path": "a.rs", "bugs": [{"at": 1}, {"at": 2}]}"#;
    assert_eq!(prompts(&template("Fix {{ path }}"), job), ["Fix a.rs"]);
    assert_eq!(prompts(&template("{% for bug in bugs %}{{ bug.at }}{% endfor %}"), job), ["12"]);
    assert_eq!(prompts(&JobFile::default(), r#"{"prompt": "a", "tools": ["read"]}"#), ["a"]);
}

#[test]
fn a_priority_that_changes_the_order_is_pointed_out() {
    let sandbox = Sandbox::with_batch(1, &[]);
    let job = |id, priority| json!({"id": id, "prompt": "x", "priority": priority});
    sandbox.job_file([job("a", 1), job("b", 2)]);
    let notice = "jobs.jsonl:2 (priority 2) starts before jobs.jsonl:1 (priority 1)";
    sandbox.fleet(&["batch", "jobs.jsonl", "--plan"]).ok().says(notice);
    assert_eq!(sandbox.fleet(&BATCH).ok().says(notice).outcomes(), ["b ok", "a ok"]);

    sandbox.job_file([job("a", 2), job("b", 2), job("c", 1)]);
    assert!(!sandbox.fleet(&BATCH).ok().stderr.contains("priority"));
}

#[test]
fn a_template_can_be_in_a_file() {
    let sandbox = Sandbox::with_batch(1, &[]);
    sandbox.write("project/review.j2", "\u{feff}Look.\r\nReview {{ line }}\r\n");
    sandbox.fleet_with_input(&["batch", "-", "-t", "@review.j2"], "a.rs").ok();
    sandbox.fleet_with_input(&["batch", "-", "-t", "@bob see {{ line }}"], "a.rs").ok();
    let runs = sandbox.agent_runs();
    assert_eq!([&runs[0]["prompt"], &runs[1]["prompt"]], ["Look.\nReview a.rs", "@bob see a.rs"]);
    let missing = sandbox.fleet_with_input(&["batch", "-", "-t", "@absent.j2"], "a.rs");
    missing.exits(2).says("absent.j2 does not exist");
}

#[test]
fn a_task_that_html_would_swallow_is_not_lost() {
    let text = "- [ ] one\n\n<details><summary>More</summary>\n- [ ] two\n</details>\n";
    refused(&JobFile::default(), text, "stdin:4: this looks like a task");
}

#[test]
fn a_trackers_priority_is_passed_over_by_a_template() {
    let export = "Summary,Priority\nFix it,High\n";
    assert_eq!(prompts(&JobFile::default().template("{{ summary }}"), export), ["Fix it"]);
}
