//! Runs the manual's commands, and loads its config.

use std::{fs, path::Path};

use fleet_tests::{Sandbox, built, cursor::StandIn, cursor_cloud::Cloud, plan::Plan};

use crate::{pages, repository};

/// Lets the examples run as written: `init` gets an answer and no config to overwrite, and the stand-ins
/// are told to answer in JSON, as a model would when it is given a schema.
const PRELUDE: &str = r#"
set -eo pipefail
fleet() {
  case $1 in
    init) echo y | FLEET_CONFIG=$HOME/new.toml command fleet "$@" ;;
    run) echo 'SAY {}' | command fleet "$@" ;;
    *) command fleet "$@" ;;
  esac
}
jq() { cat; }
"#;

/// The text of each fenced block in `language`.
fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// The lines of a block that run `fleet`, as opposed to cargo or a vendor's CLI.
fn fleet_commands(block: &str) -> String {
    let block = block.replace("cargo run --bin fleet --", "fleet").replace("\\\n", "");
    let runs_fleet = |line: &&str| {
        line.starts_with("fleet ") || line.contains("| fleet ") || line.contains("$(fleet ")
    };
    block.lines().filter(runs_fleet).map(|line| format!("{line}\n")).collect()
}

/// A repository with the files that the examples name, and stand-ins for the accounts.
fn machine_of_a_reader() -> (Sandbox, StandIn, Cloud) {
    let sandbox = Sandbox::default();
    sandbox.install("fleet", built("fleet"));
    let (cursor, cloud) = (StandIn::install(&sandbox, "cursor"), Cloud::default());
    let plans = ["claude", "codex"].map(|name| {
        Plan::install(&sandbox, name, name);
        format!("[accounts.{name}]\n")
    });
    sandbox.config(&[cursor.config(), plans.concat(), cloud.config("cloud")].concat());

    for example in fs::read_dir(repository().join("examples")).unwrap().flatten() {
        sandbox.write(
            Path::new("project/examples").join(example.file_name()),
            fs::read(example.path()).unwrap(),
        );
    }
    sandbox.write("project/jobs.jsonl", "{\"prompt\": \"SAY hello\"}\n");
    sandbox.write("project/verdict.json", "{\"type\": \"object\"}");
    for name in ["main.rs", "rules.md", "skills/review/SKILL.md"] {
        sandbox.write(format!("project/{name}"), "text\n");
    }
    for name in ["npm", "pytest"] {
        let script = sandbox.write(format!("tools/{name}"), "#!/bin/sh\n");
        fs::set_permissions(&script, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        sandbox.install(name, script);
    }
    let commit = "git init -q && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm files";
    sandbox.start(sandbox.command("sh").args(["-c", commit])).finish().ok();
    (sandbox, cursor, cloud)
}

#[test]
fn every_command_succeeds() {
    let can_confine = fleet::confine::probe(&Sandbox::default().confining_host()).is_ok();
    let mut lines = 0;
    for (path, page) in pages() {
        let mut script: String = blocks(&page, "sh").map(fleet_commands).collect();
        if !can_confine {
            script = script
                .lines()
                .filter(|line| !line.contains("--check"))
                .collect::<Vec<_>>()
                .join("\n");
        }
        if !script.is_empty() {
            lines += script.lines().count();
            let (sandbox, _cursor, _cloud) = machine_of_a_reader();
            let ran = sandbox
                .start(sandbox.command("bash").args(["-c", &format!("{PRELUDE}{script}")]))
                .finish();
            assert_eq!(ran.code, Some(0), "{}:\n{script}\n{}", path.display(), ran.stderr);
        }
    }
    assert!(lines > 20, "only {lines} commands were found");
}

#[test]
fn every_config_loads() {
    for (path, page) in pages() {
        for block in blocks(&page, "toml").filter(|block| !block.starts_with("[dependencies]")) {
            let (sandbox, _cursor, _cloud) = machine_of_a_reader();
            let ran = if block.starts_with("vendors =") {
                sandbox.write("project/.fleet.toml", block);
                sandbox.fleet(&["route"])
            } else {
                sandbox.config(block);
                sandbox.fleet(&["jobs"])
            };
            assert_eq!(ran.code, Some(0), "{}:\n{block}\n{}", path.display(), ran.stderr);
        }
    }
}
