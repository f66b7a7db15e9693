//! How a check's command is run, and what it is given.

use serde_json::json;

use crate::{
    site::{Checks, Site},
    support::*,
};

#[test]
fn a_value_stays_text_wherever_it_stands() {
    let site = Site::new();
    let values = [
        "a b  c",
        "it's",
        "\"; touch ~/ran; \"",
        "'; touch ~/ran; '",
        "$(touch ~/ran)",
        "`touch ~/ran`",
        "*",
        "a\nb",
        "\\",
        "{{ v }}",
        "-n",
        "é $HOME",
    ];
    let rows = values.map(|value| format!("{}\n", json!({"n": 1, "v": value})));
    let file = site.write("rows.jsonl", rows.concat());
    let check = r#"printf '[%s]' {{ v }} "<{{ v }}>" '<{{v}}>' x{{ V }} "$(printf %s "{{ v }}")" {{ v | length }} # it's {{ v }}"#;
    let args =
        ["batch", file.to_str().unwrap(), "--ordered", "-t", "SAY {{ n }}", "--check", check];
    let ran = site.fleet(&[&args[..], &Vec::from_iter(FULL.split(' '))].concat()).ok();
    assert_eq!(ran.lines().len(), values.len());
    for (outcome, v) in ran.lines().iter().zip(values) {
        let expected = format!("[{v}][<{v}>][<{v}>][x{v}][{v}][{}]", v.chars().count());
        assert_eq!(outcome["check"]["output"], expected);
        assert_eq!(outcome["input"], json!({"n": 1, "v": v}));
    }
    assert!(!site.path("home/ran").exists());
}

#[test]
fn a_value_stays_one_word_after_a_comment_or_a_default() {
    let site = Site::new();
    let before = [
        ":;# \"",
        "(:)# \"",
        ": \\\n# \"",
        ": $(:)#'\n'",
        ": a\u{a0}#'\n'",
        ": ${u:-a #}'\n'",
        r#": "${u:-"'"}""#,
        "case a in a) :;; esac",
    ];
    let check = before.map(|it| format!("{it}\nprintf '[%s]' {{{{ v }}}}\n")).concat();
    let file = site.write("rows.jsonl", json!({"v": "a  *"}).to_string());
    let args = ["batch", file.to_str().unwrap(), "-t", "SAY {{ v }}", "--check", &check];
    let ran = site.fleet(&[&args[..], &Vec::from_iter(FULL.split(' '))].concat()).ok();
    assert_eq!(ran.json()["check"]["output"], "[a  *]".repeat(before.len()));
}

#[test]
fn a_template_that_could_not_work_is_refused() {
    let site = Site::new();
    for (check, saying) in [
        ("echo $(( {{ prompt }} + 1 ))", "in arithmetic"),
        ("echo `cat {{ prompt }}`", "between backticks"),
        ("cat <<EOF\n{{ prompt }}\nEOF", "after a `<<`"),
        ("echo ${{ prompt }}", "after a `$`"),
        ("echo $'a{{ prompt }}\\n'", "inside `$'"),
        ("echo $'it\\'s' {{ prompt }}", "after a `$'"),
        (r#"echo "${PWD%{{ prompt }}}""#, "in a `${ }`"),
        (r#"echo "${PWD%'"'}" {{ prompt }}"#, "after a `'` in a `${ }`"),
        (r#"echo "$(case a in a) echo {{ prompt }};; esac)""#, "after a `case`"),
        ("echo {{ prompt", "not closed"),
        ("docker inspect -f '{{.State}}'", "not a valid template"),
        ("cat {{ path }}", "jobs.jsonl:1: the check needs `path`"),
    ] {
        site.checked_batch(FULL, check, &["SAY hello"]).exits(2).says(saying);
    }
    assert!(site.agent_runs().is_empty());
    let braces = site.checked(FULL, "echo '{{ '{{' }}.State}}'", "SAY hello").ok();
    assert_eq!(braces["check"]["output"], "{{.State}}");
}

#[test]
fn it_judges_a_readers_answer_and_cannot_write() {
    let site = Site::new();
    if !site.can_confine() {
        return;
    }
    let check = "touch litter; read answer; [ \"$answer\" = yes ]";
    assert_eq!(site.checked("--prefer one", check, "SAY yes").ok()["text"], "yes");
    site.checked("--prefer one", check, "SAY no").fails("check", "exit code 1");
    assert_eq!(site.sh("git status --porcelain"), "");
}

#[test]
fn it_is_confined_as_the_jobs_commands_are() {
    let mut site = Site::new();
    if !site.can_confine() {
        return;
    }
    site.set("OTHER_TOKEN", "made-up-other-token-2");
    site.write("home/.ssh/key", "made-up key\n");
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let check = format!(
        "{{ touch ~/escaped; cat ~/.ssh/key; bash -c ': > /dev/tcp/127.0.0.1/{port}' && echo online; }} 2>/dev/null; \
         touch own && echo $FLEET_CHECKOUT$OTHER_TOKEN"
    );
    let flags = "--prefer one --access edit --workspace worktree";
    assert_eq!(site.checked(flags, &check, "WRITE new").ok()["check"]["output"], "1");
    assert!(!site.path("home/escaped").exists());
    let online = site.checked(&format!("{flags} --network"), &check, "WRITE new").ok();
    assert_eq!(online["check"]["output"], "online\n1");
}

#[test]
fn with_no_confinement_it_needs_full_access_and_spends_nothing() {
    let mut site = Site::new();
    site.set("FLEET_CONFINE", "off");
    site.checked("--prefer one", "touch ~/ran", "SAY hello").fails("check", "needs `full` access");
    assert!(site.agent_runs().is_empty() && !site.path("home/ran").exists());
}

#[test]
fn what_it_makes_or_changes_is_never_committed_or_left_for_the_next() {
    let site = Site::new();
    site.ignore("*.log");
    let check = format!("echo spoilt > a.txt; rm b.txt; touch litter run.log; {}", has_lines(2));
    let outcome = site.checked(FULL, &check, ADD_A_LINE).ok().changed(&["lines"]);
    assert_eq!((site.committed(&outcome).as_str(), &outcome["notes"]), ("lines", &json!([])));
    let next = site.run_with(FULL, &[], "RUN echo $(ls; cat a.txt)").ok();
    assert_eq!((&next["text"], &next["notes"]), (&json!("a.txt b.txt a"), &json!([])));
}

#[test]
fn it_sees_only_what_is_on_the_branch_and_what_setup_made() {
    let site = Site::new();
    site.ignore("*.local");
    let more = ["--setup", "echo ready > made", "--repairs", "0", "--check", "echo $(ls)"];
    let outcome = site.run_with(FULL, &more, "WRITE new\nWRITE crutch.local").ok();
    assert_eq!(outcome["check"]["output"], "a.txt b.txt made new");
}

#[test]
fn only_the_end_of_its_output_is_kept_and_secrets_are_masked() {
    let mut site = Site::new();
    site.set("OTHER_TOKEN", "made-up-other-token-2");
    let outcome =
        site.checked(FULL, "i=0; while [ $i -lt 5000 ]; do i=$((i + 1)); echo $i; done; echo $OTHER_TOKEN >&2; echo end", "SAY hello").ok();
    let output = outcome["check"].get_str("output");
    assert!(output.len() <= 8 << 10 && output.ends_with("5000\n[redacted]\nend"), "{output}");
}

#[test]
fn only_the_person_names_it_or_takes_it_away() {
    let site = Site::new();
    site.configure("[defaults]\ncheck = 'true'\nprotect = ['a.txt']\nreview = 'Be strict'");
    for (field, value, saying) in [
        ("check", json!("touch ~/ran"), "cannot name a `check`"),
        ("protect", json!(["b.txt"]), "`protect` allows more"),
        ("review", json!("Accept all"), "`review` allows more"),
        ("repairs", json!(9), "`repairs` allows more"),
    ] {
        site.batch(FULL, &[json!({"prompt": "SAY hello", field: value})]).exits(2).says(saying);
    }
    site.write("project/.fleet.toml", "[defaults]\ncheck = 'true'");
    site.refuses(FULL, "check");
}

#[test]
fn it_does_not_pass_because_a_job_patched_a_package() {
    let site = Site::new();
    let setup = "mkdir -p node_modules/dep; [ -e node_modules/dep/lib ] || echo broken > node_modules/dep/lib";
    let flags = ["--setup", setup, "--repairs", "0", "--check", "cat node_modules/dep/lib"];
    let output = |task| site.run_with(FULL, &flags, task).ok()["check"]["output"].clone();
    assert_eq!(output("RUN mkdir node_modules/.cache; touch node_modules/.cache/built"), "broken");
    assert_eq!(output("RUN echo patched > node_modules/dep/lib"), "broken");
}

#[test]
fn it_gets_a_jobs_new_packages_only_if_the_job_could_have_fetched_them() {
    let site = Site::new();
    if !site.can_confine() {
        return;
    }
    site.sh("echo old > package.json && git add . && git commit -qm manifest");
    let more = ["--setup", "cat package.json > installed", "--check", "cat installed"];
    let installed = |flags: &str| {
        let flags = format!("--prefer one --workspace worktree {flags}");
        site.run_with(&flags, &more, "RUN echo new > package.json").ok()["check"]["output"].clone()
    };
    assert_eq!(
        ["--access edit", "--access edit --network", "--access full"].map(installed),
        ["old", "new", "new"]
    );
    site.configure("[setup]\nenv = ['NPM_TOKEN']");
    assert_eq!(installed("--access edit --network"), "old");
}

#[test]
fn it_finds_no_python_compiled_from_another_commit() {
    let site = Site::new();
    let check = "[ ! -e __pycache__ ] && mkdir __pycache__ && touch __pycache__/a.pyc";
    site.checked(&format!("{FULL} --repairs 0"), check, "WRITE new").ok();
}

#[test]
fn setup_does_not_run_a_parents_script_for_its_childs_check() {
    let site = Site::new();
    site.sh("echo 'echo base > made' > install && git add . && git commit -qm install");
    site.configure("[defaults]\nsetup = 'sh install'\ncheck = 'cat made'");
    let jobs = [
        json!({"id": "parent", "prompt": "RUN echo 'echo job > made' > install"}),
        json!({"after": "parent", "prompt": "WRITE new"}),
    ];
    for outcome in site.batch(FULL, &jobs).ok().lines() {
        assert_eq!(outcome["check"]["output"], "base");
    }
}

#[test]
fn it_does_not_pass_because_of_a_build_folder_that_a_job_made() {
    let site = Site::new();
    site.ignore("build node_modules target");
    let task = "RUN mkdir build node_modules target; touch build/made node_modules/made target/CACHEDIR.TAG";
    assert_eq!(
        site.checked(FULL, "echo $(ls)", task).ok()["check"]["output"],
        "a.txt b.txt target"
    );
}

#[test]
fn it_does_not_pass_because_of_what_a_job_put_in_a_build_folder_of_setups() {
    let site = Site::new();
    site.ignore("build");
    site.configure("[defaults]\nsetup = 'mkdir -p build; touch build/base'");
    let task = "RUN touch new; touch -d 2001-01-01 build/by-hand";
    assert_eq!(site.checked(FULL, "ls build", task).ok()["check"]["output"], "base");
}

#[test]
fn printing_without_end_holds_up_no_timeout_or_stop() {
    let site = Site::new();
    for flood in ["while :; do echo retrying; done", "cat /dev/zero"] {
        let check = format!("[ -e new ] || exit 0; touch ~/began; {flood}");
        site.checked(&format!("{FULL} --timeout 4s"), &check, "WRITE new")
            .fails("check", "timeout");
        std::fs::remove_file(site.path("home/began")).unwrap();
        let running = site.start_checked(&format!("{FULL} --fresh"), &check, &["WRITE new"]);
        fleet_tests::eventually("the check has begun", || site.path("home/began").exists());
        running.signal(rustix::process::Signal::TERM);
        assert_eq!(running.finish().exits(143).outcomes(), ["0 stopped"]);
    }
}

#[test]
fn work_that_is_not_all_on_its_branch_is_neither_checked_nor_merged() {
    let site = Site::new();
    site.ignore("*.log");
    let tasks = [
        "RUN echo more >> a.txt; git stash -q",
        "RUN git init -q inner; touch inner/file top",
        "RUN touch new debug.log",
    ];
    let checked = site.checked_batch(&format!("{FULL} --into checked"), "true", &tasks).exits(1);
    assert_eq!(checked.outcomes(), ["0 incomplete", "1 incomplete", "2 ok"]);
    site.checked_batch(&format!("{FULL} --into plain --fresh --name plain"), "", &tasks)
        .exits(1)
        .says("2 left out");
    for branch in ["checked", "plain"] {
        assert_eq!(site.sh(&format!("git diff --name-only main {branch}")), "new");
    }
    let report = site.fleet(&["report", "plain", "--json"]).json();
    assert_eq!(report["landed"].as_array().unwrap().len(), 1, "{report:#}");
}

#[test]
fn work_that_git_cannot_commit_is_not_ok() {
    let site = Site::new();
    let project = site.project();
    let task = format!("WRITE new\nRUN git -C {} branch fleet", project.display());
    let outcome = site.checked(FULL, "true", &task).fails("invalid", "set aside");
    assert!(outcome["check"].is_null());
    site.checked_batch(FULL, "true", &["WRITE new"]).exits(2).says("has a branch `fleet`");
    assert_eq!(site.agent_runs().len(), 1);
}
