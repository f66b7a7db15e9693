//! Short jobs on the real CLIs and the mock model, beside GNU parallel starting a CLI for each.

use fleet_tests::lab::{Lab, account_table};
use fleet_vendors::Settings;

use crate::measure::{fleet, prompts, race, row, seconds, shell, weigh_tree};

const JOBS: usize = 48;

pub(crate) struct Contender {
    pub(crate) vendor: &'static str,
    pub(crate) account: fn(&Lab, &str) -> Settings,
    /// The variable through which the CLI finds the account's home.
    pub(crate) home: &'static str,
    /// The one-shot command, with the savings that its documentation offers.
    pub(crate) alone: &'static str,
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
        model: None,
    },
    Contender {
        vendor: "codex",
        account: Lab::codex,
        instructions: "AGENTS.md",
        home: "CODEX_HOME",
        alone: "codex exec --skip-git-repo-check",
        model: None,
    },
    Contender {
        vendor: "gemini",
        account: Lab::gemini,
        instructions: "GEMINI.md",
        home: "GEMINI_CLI_HOME",
        alone: "gemini --skip-trust -m gemini-2.5-pro",
        model: Some("gemini-2.5-pro"),
    },
    Contender {
        vendor: "opencode",
        account: Lab::opencode,
        instructions: "AGENTS.md",
        home: "XDG_DATA_HOME",
        alone: "opencode run --title t",
        model: None,
    },
    Contender {
        vendor: "copilot",
        account: Lab::copilot,
        instructions: "AGENTS.md",
        home: "COPILOT_HOME",
        alone: "copilot -s",
        model: None,
    },
];

pub(crate) fn compare(Contender { vendor, account, home, alone, model, .. }: Contender) {
    let lab = Lab::enter();
    let (sandbox, settings) = (&lab.sandbox, account(&lab, vendor));
    let login = settings.home.as_ref().unwrap();
    let model = model.map(|model| format!("model = {model:?}\n")).unwrap_or_default();
    sandbox.config(&(account_table(vendor, &settings) + &model));

    let ours = || weigh_tree(&mut fleet(sandbox, "batch jobs.txt -j 4"));
    let parallel = || {
        let script =
            format!("exec parallel -j 4 --halt now,fail=1 'echo {{}} | {alone}' :::: jobs.txt");
        weigh_tree(shell(sandbox, &script).envs(&settings.env).env(home, login))
    };
    // One job each first, since some CLIs unpack themselves or make a database on first use.
    prompts(sandbox, "jobs.txt", 1);
    let _ = (parallel(), ours());
    prompts(sandbox, "jobs.txt", JOBS);
    let report = |work: &str, rounds| {
        let [ours, parallel] = race(rounds, [&mut { ours }, &mut { parallel }]);
        assert!(ours.lines == JOBS && parallel.lines >= JOBS, "{vendor} did not answer every job");
        row(&[
            &work,
            &format!("{}, {} MB", seconds(ours.wall), ours.tree_mb),
            &format!("{}, {} MB", seconds(parallel.wall), parallel.tree_mb),
            &format!("{:.2}x", parallel.wall.div_duration_f64(ours.wall)),
            &format!("{}%", 100 * ours.tree_mb / parallel.tree_mb),
        ]);
    };
    report(vendor, if matches!(vendor, "claude" | "codex") { 5 } else { 1 });
    if vendor == "claude" {
        // Its start-up can be hidden only while the cores have time to spare.
        sandbox.write("project/jobs.txt", "SLEEP 0.5\n".repeat(JOBS));
        report("claude, with a model that takes 0.5 s", 3);
    }
}
