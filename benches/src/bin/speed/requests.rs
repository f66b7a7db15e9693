//! What each real CLI sends for a job under fleet, beside the same CLI run plainly.

use std::process::{Command, Stdio};

use fleet_tests::{
    lab::{Lab, account_table},
    model::Weight,
    prose,
};
use serde_json::Value;

use crate::{
    measure::{fleet, row, shell},
    vendors::{CONTENDERS, Contender},
};

const INSTRUCTION_BYTES: usize = 8_000;
const GUIDE_BYTES: usize = 20_000;
/// The second job is weighed, since the first may have filled a cache for it.
const TASKS: [&str; 2] = ["SAY first task", "SAY second task"];

/// Nothing is timed, so the vendors go side by side.
pub(crate) fn compare() {
    std::thread::scope(|scope| {
        for contender in &CONTENDERS {
            scope.spawn(|| print(contender.vendor, &weigh(contender)));
        }
    });
}

fn print(vendor: &str, weights: &[(&str, Weight)]) {
    let (_together, (_, plain)) = (std::io::stdout().lock(), weights[0]);
    for (way, weight) in weights {
        let share = format!("{:.2}", weight.weighted() as f64 / plain.weighted() as f64);
        let Weight { total, tools, cached } = weight;
        row(&[&vendor, way, total, tools, cached, &weight.weighted(), &share]);
    }
}

/// The weight of a job for each way of giving it a guide, with the plain CLI's first.
fn weigh(contender: &Contender) -> Vec<(&'static str, Weight)> {
    let Contender { vendor, account, home, alone, model, instructions, .. } = contender;
    let lab = Lab::enter();
    let (sandbox, settings) = (&lab.sandbox, account(&lab, vendor));
    let model = model.map(|model| format!("model = {model:?}\n")).unwrap_or_default();
    sandbox.config(&(account_table(vendor, &settings) + &model));
    sandbox.write(format!("project/{instructions}"), prose("project", INSTRUCTION_BYTES));
    sandbox.commit_project();
    let guide = prose("guide", GUIDE_BYTES);
    sandbox.write("guide.md", &guide);
    sandbox.write("template.md", format!("{guide}\n{{{{ line }}}}"));
    sandbox.write("tasks.txt", TASKS.join("\n"));

    let batch = |flags: &str| {
        output_of(&mut fleet(sandbox, &format!("batch ../tasks.txt --fresh -j 1 {flags}")));
    };
    let forks = |access: &str, workspace: &str| {
        let mut run = fleet(sandbox, &format!("run --json --access {access}"));
        let parent: Value = serde_json::from_slice(&output_of(run.arg(&guide))).unwrap();
        let parent = parent["job"].as_str().unwrap();
        batch(&format!("--from {parent} --access {access} --workspace {workspace}"));
    };
    let plainly = || {
        for task in TASKS {
            let mut command = shell(sandbox, &format!("(cat ../guide.md; echo {task}) | {alone}"));
            output_of(command.envs(&settings.env).env(home, settings.home.as_ref().unwrap()));
        }
    };
    let ways: [(&str, &dyn Fn()); 5] = [
        ("The CLI alone", &plainly),
        ("In a template", &|| batch("-t @../template.md")),
        ("`--system`", &|| batch("--system @../guide.md")),
        ("`--from`", &|| forks("read", "exclusive")),
        ("`--from`, editing in checkouts", &|| forks("edit", "worktree")),
    ];
    let measure = |(way, run): (&'static str, &dyn Fn())| {
        let before = lab.model.requests().len();
        run();
        (way, Weight::of_first_with(TASKS[1], &lab.model.requests()[before..]))
    };
    ways.into_iter().map(measure).collect()
}

fn output_of(command: &mut Command) -> Vec<u8> {
    let output = command.stdin(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
