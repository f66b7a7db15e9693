//! Short jobs on the real CLIs and the mock model, beside GNU parallel starting a CLI for each.

use std::collections::BTreeMap;

use fleet_tests::lab::{Lab, account_table};
use fleet_vendors::Settings;

use crate::{
    checkouts::in_worktree,
    measure::{Sample, fleet, prompts, race, row, seconds, shell, time, weigh_tree},
    repository::fill,
};

const JOBS: usize = 48;
const FILES: usize = 1000;
const CHECK: &str = "test -s new";

pub(crate) struct Contender {
    pub(crate) vendor: &'static str,
    pub(crate) account: fn(&Lab, &str) -> Settings,
    /// The variable through which the CLI finds the account's home.
    pub(crate) home: &'static str,
    /// The one-shot command, with the savings that its documentation offers.
    pub(crate) alone: &'static str,
    /// The flags with which that command may edit and run commands.
    unattended: &'static str,
    pub(crate) model: Option<&'static str>,
    /// The file from which it reads a project's instructions.
    pub(crate) instructions: &'static str,
}

pub(crate) const CONTENDERS: [Contender; 5] = [
    Contender {
        vendor: "claude",
        account: Lab::claude,
        instructions: "CLAUDE.md",
        home: "CLAUDE_CONFIG_DIR",
        alone: "claude -p",
        unattended: "--allowedTools Bash",
        model: None,
    },
    Contender {
        vendor: "codex",
        account: Lab::codex,
        instructions: "AGENTS.md",
        home: "CODEX_HOME",
        alone: "codex exec --skip-git-repo-check",
        unattended: "--sandbox workspace-write",
        model: None,
    },
    Contender {
        vendor: "gemini",
        account: Lab::gemini,
        instructions: "GEMINI.md",
        home: "GEMINI_CLI_HOME",
        alone: "gemini --skip-trust -m gemini-2.5-pro",
        unattended: "--yolo",
        model: Some("gemini-2.5-pro"),
    },
    Contender {
        vendor: "opencode",
        account: Lab::opencode,
        instructions: "AGENTS.md",
        home: "XDG_DATA_HOME",
        alone: "opencode run --title t",
        unattended: "--auto",
        model: None,
    },
    Contender {
        vendor: "copilot",
        account: Lab::copilot,
        instructions: "AGENTS.md",
        home: "COPILOT_HOME",
        alone: "copilot -s",
        unattended: "--allow-all-tools",
        model: None,
    },
];

/// A machine with the contender as its one account, and the account's variables for a script.
fn machine(contender: &Contender) -> (Lab, BTreeMap<String, String>) {
    let Contender { vendor, account, home, model, .. } = contender;
    let lab = Lab::enter();
    let settings = account(&lab, vendor);
    let model = model.map(|model| format!("model = {model:?}\n")).unwrap_or_default();
    lab.sandbox.config(&(account_table(vendor, &settings) + &model));
    let mut variables = settings.env;
    variables.insert((*home).to_owned(), settings.home.unwrap().display().to_string());
    (lab, variables)
}

/// The slower CLIs take a minute a round under parallel.
fn rounds(vendor: &str) -> usize {
    if matches!(vendor, "claude" | "codex") { 3 } else { 1 }
}

fn report(work: &str, [ours, parallel]: [Sample; 2]) {
    row(&[
        &work,
        &format!("{}, {} MB", seconds(ours.wall), ours.tree_mb),
        &format!("{}, {} MB", seconds(parallel.wall), parallel.tree_mb),
        &format!("{:.2}x", parallel.wall.div_duration_f64(ours.wall)),
        &format!("{}%", 100 * ours.tree_mb / parallel.tree_mb),
    ]);
}

pub(crate) fn compare_reading(contender: &Contender) {
    let Contender { vendor, alone, .. } = contender;
    let (Lab { sandbox, .. }, variables) = &machine(contender);
    let ours = || weigh_tree(&mut fleet(sandbox, "batch jobs.txt -j 4"));
    let parallel = || {
        let script =
            format!("exec parallel -j 4 --halt now,fail=1 'echo {{}} | {alone}' :::: jobs.txt");
        weigh_tree(shell(sandbox, &script).envs(variables))
    };
    // One job each first, since some CLIs unpack themselves or make a database on first use.
    prompts(sandbox, "jobs.txt", 1);
    let _ = (parallel(), ours());
    prompts(sandbox, "jobs.txt", JOBS);
    let samples = race(rounds(vendor), [&mut { ours }, &mut { parallel }]);
    assert!(samples.iter().all(|sample| sample.lines >= JOBS), "{vendor} left a job unanswered");
    report(&format!("{vendor}, {JOBS} reading jobs"), samples);
}

/// Each job runs a command that writes a file, passes a check, and is committed on a branch.
pub(crate) fn compare_editing(contender: &Contender) {
    let Contender { vendor, alone, unattended, .. } = contender;
    let (Lab { sandbox, .. }, variables) = &machine(contender);
    fill(sandbox, FILES);
    let ours = || {
        let batch = "batch ../jobs.txt --fresh -j 4 --access edit --workspace worktree --check";
        let sample = weigh_tree(fleet(sandbox, batch).arg(CHECK));
        // Each round begins with no checkout.
        time(&mut fleet(sandbox, "prune"));
        sample
    };
    let parallel = || {
        let work = format!("echo {{}} | {alone} {unattended} && {CHECK}");
        let job = in_worktree(&work);
        let script = format!("exec parallel -j 4 --halt now,fail=1 '{job}' :::: ../jobs.txt");
        let sample = weigh_tree(shell(sandbox, &script).envs(variables));
        time(&mut shell(sandbox, "rm -rf ../trees && git worktree prune"));
        sample
    };
    let jobs = |count| String::from_iter((0..count).map(|n| format!("RUN echo job{n} >new\n")));
    sandbox.write("jobs.txt", jobs(1));
    let _ = (parallel(), ours());
    sandbox.write("jobs.txt", jobs(JOBS));
    let samples = race(rounds(vendor), [&mut { ours }, &mut { parallel }]);
    report(&format!("{vendor}, {JOBS} editing jobs with a check"), samples);
}
