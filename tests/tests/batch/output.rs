//! Where outcomes go, and what is said beside them.

use std::{
    fs,
    process::{Child, Stdio},
};

use fleet_tests::{
    Sandbox,
    batch::{BATCH, batch_with, command_account},
    built, eventually,
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

const TWO: [(&str, &str); 2] = [("a", "SAY one"), ("b", "SAY two")];

fn start_on_a_pipe(sandbox: &Sandbox) -> Child {
    let mut fleet = sandbox.command(built("fleet"));
    fleet.args(BATCH).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
}

fn exit_code(mut child: Child) -> Option<i32> {
    eventually("fleet ends", || child.try_wait().unwrap().is_some());
    child.wait().unwrap().code()
}

#[test]
fn stderr_has_plain_lines_and_a_summary_by_account() {
    let sandbox = Sandbox::default();
    sandbox.config(&(command_account("work", 1) + &command_account("home", 1)));
    sandbox.job_file([
        json!({"id": "a\u{1b}[2J", "prompt": "SAY one", "prefer": "work"}),
        json!({"id": "b", "prompt": "FAIL crash", "prefer": "home"}),
    ]);
    let ran = sandbox.fleet(&batch_with(&["--ordered", "--retries", "0"])).exits(1);
    assert!(!ran.stderr.contains(['\u{1b}', '\r']), "{:?}", ran.stderr);
    ran.says("2 jobs with read access")
        .says("[2/2] failed b on home in ")
        .says("account  ok  not ok  tokens  cost\nhome     0   1       -       -\nwork     1   0 ");
}

#[test]
fn quiet_prints_only_outcomes() {
    let ran = Sandbox::with_batch(1, &TWO).fleet(&batch_with(&["--quiet"])).ok();
    assert_eq!((ran.stderr.as_str(), ran.lines().len()), ("", 2));
}

#[test]
fn an_output_file_is_replaced_only_once_the_batch_starts() {
    let sandbox = Sandbox::with_batch(1, &TWO);
    sandbox.write("project/out.jsonl", "old results\n".repeat(1000));
    sandbox.fleet(&batch_with(&["-o", "out.jsonl", "--prefer", "nobody"])).exits(2);
    assert!(sandbox.read("project/out.jsonl").starts_with("old results"));
    let mut ran = sandbox.fleet(&batch_with(&["-o", "out.jsonl"])).ok();
    assert_eq!(std::mem::replace(&mut ran.stdout, sandbox.read("project/out.jsonl")), "");
    assert_eq!(ran.outcomes(), ["a ok", "b ok"]);
}

#[test]
fn a_bad_output_is_refused_before_any_job_runs() {
    let sandbox = Sandbox::with_batch(1, &TWO);
    sandbox.fleet(&batch_with(&["-o", "no/such.csv"])).exits(2).says("cannot write no/such.csv");
    sandbox.fleet(&batch_with(&["-o", "./jobs.jsonl"])).exits(2).says("names the job file");
    #[cfg(target_os = "linux")]
    {
        let jobs = std::fs::File::open(sandbox.path("project/jobs.jsonl")).unwrap();
        let mut fleet = sandbox.command(built("fleet"));
        fleet.args(["batch", "-", "-o", "jobs.jsonl"]).stdin(jobs);
        sandbox.start(&mut fleet).finish().exits(2).says("names the job file");
    }
    assert!(sandbox.agent_runs().is_empty() && sandbox.read("project/jobs.jsonl").contains("SAY"));
}

#[test]
fn no_cell_is_a_formula() {
    let cells = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "＝1"];
    for (file, delimiter) in [("out.csv", ','), ("OUT.TSV", '\t')] {
        let sandbox = Sandbox::with_batch(1, &[]);
        let formulas = cells.map(|cell| json!({"id": cell, "prompt": format!("SAY {cell}")}));
        let plain = json!({"id": "plain", "prompt": "SAY a \"b\", c = d"});
        sandbox.job_file(formulas.into_iter().chain([plain]));
        sandbox.fleet(&batch_with(&["-o", file])).ok();

        let table = sandbox.read(format!("project/{file}"));
        let row =
            |id, status, text| format!("\"{id}\"{delimiter}\"{status}\"{delimiter}\"{text}\"");
        let mut expected = vec![row("id".to_owned(), "status", "text".to_owned())];
        expected.extend(cells.map(|cell| row(format!("'{cell}"), "ok", format!("'{cell}"))));
        expected.push(row("plain".into(), "ok", "a \"\"b\"\", c = d".into()));
        assert_eq!(table.lines().count(), expected.len(), "{table}");
        table
            .lines()
            .zip(expected)
            .for_each(|(row, start)| assert!(row.starts_with(&start), "{row}"));
    }
}

#[test]
fn a_table_marks_what_was_carried_over() {
    let sandbox = Sandbox::with_batch(1, &TWO);
    sandbox.fleet(&BATCH).ok();
    sandbox.fleet(&batch_with(&["--retry-failed", "-o", "out.csv"])).ok();
    let table = sandbox.read("project/out.csv");
    let last: Vec<_> = table.lines().filter_map(|row| row.rsplit(',').next()).collect();
    assert_eq!(last, ["\"carried_over\"", "\"true\"", "\"true\""]);
}

#[test]
fn a_closed_stdout_stops_the_batch_and_loses_nothing() {
    let sandbox = Sandbox::with_batch(1, &[("a", "AWAIT closed"), ("b", crate::HELD)]);
    let mut fleet = start_on_a_pipe(&sandbox);
    drop(fleet.stdout.take());
    sandbox.until_started(1);
    sandbox.write("project/closed", "");
    assert_eq!(exit_code(fleet), Some(141));
    sandbox.write("project/go", "");
    assert_eq!(sandbox.fleet(&BATCH).ok().outcomes(), ["a ok earlier", "b ok"]);
}

#[test]
fn a_reader_that_takes_nothing_holds_up_neither_jobs_nor_signals() {
    let jobs = [("a", "READ large"), ("b", "SAY two"), ("c", "SAY three"), ("d", crate::HELD)];
    let sandbox = Sandbox::with_batch(1, &jobs);
    sandbox.write("project/large", "x".repeat(300_000));
    let fleet = start_on_a_pipe(&sandbox);
    sandbox.until_started(4);
    kill_process(Pid::from_child(&fleet), Signal::TERM).unwrap();
    assert_eq!(exit_code(fleet), Some(143));
    sandbox.write("project/go", "");
    let outcomes = sandbox.fleet(&BATCH).ok().outcomes();
    assert_eq!(outcomes, ["a ok earlier", "b ok earlier", "c ok earlier", "d ok"]);
}

#[test]
fn an_outcome_has_the_line_that_its_job_is_on_now() {
    let sandbox = Sandbox::with_batch(1, &[]);
    sandbox.write("project/jobs.txt", "SAY one\n\nSAY two\n");
    let ran = sandbox.fleet(&["batch", "jobs.txt"]).ok().says("[2/2] ok SAY two on ");
    let brief = Vec::from_iter(ran.lines().iter().map(|o| json!([o["id"], o["line"], o["text"]])));
    assert_eq!(brief, [json!([null, 1, "one"]), json!([null, 3, "two"])]);

    sandbox.write("project/jobs.txt", "SAY two\nSAY one\n");
    sandbox.fleet(&["batch", "jobs.txt", "--retry-failed", "--ordered", "-o", "out.csv"]).ok();
    let table = sandbox.read("project/out.csv");
    let column = |n| Vec::from_iter(table.lines().filter_map(|row| row.split(',').nth(n)));
    assert_eq!(column(2), ["\"text\"", "\"two\"", "\"one\""]);
    assert_eq!(column(7), ["\"line\"", "1", "2"]);
    assert_eq!(sandbox.fleet(&["run", "--json", "SAY hi"]).ok().json().get("line"), None);
}

#[test]
fn a_simulation_replaces_no_results() {
    let sandbox = Sandbox::with_batch(1, &TWO);
    sandbox.write("project/out.csv", "real");
    sandbox.fleet(&batch_with(&["--simulate", "-o", "out.csv"])).exits(2).says("made-up outcomes");
    assert_eq!(sandbox.read("project/out.csv"), "real");
}

#[test]
fn a_json_file_is_one_array_even_if_fleet_is_killed() {
    let sandbox = Sandbox::with_batch(1, &[("a", "SAY one"), ("b", crate::HELD)]);
    let args = batch_with(&["-o", "out.JSON"]);
    let ids = || {
        let array: Vec<Value> = serde_json::from_str(&sandbox.read("project/out.JSON")).ok()?;
        Some(Vec::from_iter(array.iter().map(|outcome| outcome["id"].clone())))
    };
    let fleet = sandbox.start_fleet(&args);
    eventually("the first outcome is written", || ids() == Some(vec![json!("a")]));
    fleet.kill();
    assert_eq!(ids(), Some(vec![json!("a")]));
    sandbox.write("project/go", "");
    sandbox.fleet(&args).ok();
    assert_eq!(ids(), Some(vec![json!("a"), json!("b")]));
}

#[test]
fn an_ending_that_names_another_format_is_refused() {
    let sandbox = Sandbox::with_batch(1, &TWO);
    for name in ["out.md", "out.YAML", "out.yml", "out.toml", "out.html", "out.jsonl.gz"] {
        sandbox.fleet(&batch_with(&["-o", name])).exits(2).says("name a .jsonl, .json, .csv");
        assert!(!sandbox.project().join(name).exists());
    }
    assert!(sandbox.agent_runs().is_empty());
    sandbox.fleet(&batch_with(&["-o", "out.txt"])).ok();
    assert_eq!(sandbox.read("project/out.txt").lines().count(), 2);
}

#[test]
fn no_input_is_emptied_under_any_name() {
    let sandbox = Sandbox::with_batch(1, &[]);
    sandbox.job_file([json!({"prompt": "SAY {}", "system": "@./own.txt"}), json!({"prompt": "b"})]);
    sandbox.write("project/template.txt", "{{ prompt }}");
    sandbox.write("project/own.txt", "Be brief.");
    sandbox.write("project/skill/SKILL.md", "Be kind.");
    sandbox.write("project/schema.json", "{}");
    sandbox.write("project/.fleet.toml", "access = 'read'");
    let inputs = "jobs.jsonl template.txt own.txt skill/SKILL.md schema.json .fleet.toml ../home/.config/fleet/config.toml";
    let flags = ["-t", "@template.txt", "--system", "@./skill", "--schema", "schema.json", "-o"];
    for (number, input) in inputs.split(' ').enumerate() {
        let input = sandbox.project().join(input);
        let before = fs::read(&input).unwrap();
        let (hard, soft) = (format!("hard{number}.json"), format!("soft{number}.csv"));
        fs::hard_link(&input, sandbox.project().join(&hard)).unwrap();
        std::os::unix::fs::symlink(&input, sandbox.project().join(&soft)).unwrap();
        for name in [input.to_str().unwrap(), &hard, &soft] {
            sandbox.fleet(&[&BATCH[..], &flags, &[name]].concat()).exits(2).says("would be lost");
        }
        assert_eq!(fs::read(&input).unwrap(), before);
    }
    let jobs = sandbox.read("project/jobs.jsonl");
    sandbox.fleet_with_input(&["batch", "-", "-o", "jobs.jsonl"], &jobs).exits(2).says("job file");
    assert!(sandbox.agent_runs().is_empty() && sandbox.read("project/jobs.jsonl") == jobs);
}
