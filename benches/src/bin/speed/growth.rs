//! Each feature at its usual size and at ten times that, to show how its time and memory grow.

use fleet_tests::Sandbox;
use serde_json::json;

use crate::{
    measure::{NO_OP, Sample, fleet, ms, prompts, row, time, times, weigh},
    repository::repository,
};

/// A config whose one account runs each prompt as a script.
pub(crate) const SCRIPTED: &str = "[accounts.command]\ncommand = 'sh'\nslots = 4\n";

type Timings = Vec<(&'static str, Sample)>;
/// Times some work of the given size.
type Feature = fn(usize) -> Timings;

pub(crate) fn compare() {
    let features: [(Feature, usize); 5] = [
        (checked_work, 50),
        (repairs, 20),
        (dependencies, 200),
        (steering, 1000),
        (job_files, 10_000),
    ];
    for (feature, size) in features {
        for ((work, usual), (_, large)) in feature(size).into_iter().zip(feature(size * 10)) {
            let cell = |sample: Sample| format!("{}, {} MB", ms(sample.wall), sample.own_mb);
            row(&[&work, &size, &cell(usual), &cell(large), &times(large.wall, usual.wall)]);
        }
    }
}

/// The script of a job that changes one file of its own.
pub(crate) fn edit(number: usize) -> String {
    format!("echo moved >> f{number}.txt; echo done")
}

fn checked_work(jobs: usize) -> Timings {
    let sandbox = repository(200);
    sandbox.config(SCRIPTED);
    sandbox.write("jobs.txt", Vec::from_iter((0..jobs).map(edit)).join("\n"));
    let run = |args: &str| weigh(&mut fleet(&sandbox, args));
    let batch = "batch ../jobs.txt --name all --access edit --workspace worktree \
                 --setup true --check true --protect d0/**";
    vec![
        ("Jobs in checkouts, with a set-up and a check", run(batch)),
        ("`merge` of them", run("merge all --into moved")),
        ("`report --html`, with their diffs", run("report all --html ../page.html")),
        ("`prune` of them", run("prune --older-than 0")),
    ]
}

/// Each job fails its check once.
fn repairs(jobs: usize) -> Timings {
    let sandbox = repository(200);
    sandbox.config(
        "[accounts.command]\ncommand = ['sh', '-c', 'echo x >> tries; echo done']\nslots = 4\n",
    );
    prompts(&sandbox, "../jobs.txt", jobs);
    let mut batch = fleet(&sandbox, "batch ../jobs.txt --access edit --workspace worktree --check");
    batch.arg("test ! -e tries || test $(wc -l < tries) = 2");
    vec![("Jobs that each need a repair", weigh(&mut batch))]
}

fn dependencies(jobs: usize) -> Timings {
    let sandbox = Sandbox::default();
    sandbox.config(NO_OP);
    let job = |n: usize, after: Vec<String>| json!({"id": format!("j{n}"), "prompt": "x", "after": after});
    let run = || weigh(&mut fleet(&sandbox, "batch jobs.jsonl --fresh"));

    let parent = |n: usize| Vec::from_iter(n.checked_sub(1).map(|parent| format!("j{parent}")));
    sandbox.job_file((0..jobs).map(|n| job(n, parent(n))));
    let chain = run();
    let last = job(jobs, vec!["*".to_owned()]);
    sandbox.job_file((0..jobs).map(|n| job(n, Vec::new())).chain([last]));
    let fan = run();

    let parent = sandbox.fleet(&["run", "--json", "Read the guide"]).ok().json();
    prompts(&sandbox, "forks.txt", jobs);
    let forks = format!("batch forks.txt --from {}", parent["job"].as_str().unwrap());
    vec![
        ("A chain of `after`", chain),
        ("Jobs with one `after` them all", fan),
        ("Forks, `--from` one job", weigh(&mut fleet(&sandbox, &forks))),
    ]
}

fn steering(jobs: usize) -> Timings {
    let sandbox = Sandbox::default();
    sandbox.config(NO_OP);
    prompts(&sandbox, "jobs.txt", 1);
    time(&mut fleet(&sandbox, "batch jobs.txt --name all"));
    prompts(&sandbox, "more.txt", jobs);
    let run = |args: &str| weigh(&mut fleet(&sandbox, args));
    vec![
        ("`--add`", run("batch more.txt --name all --add")),
        ("`resume` of that batch", run("resume all")),
        ("`report`", run("report all")),
        ("A batch with `--by`", run("batch more.txt --by 8h --name due")),
    ]
}

fn job_files(jobs: usize) -> Timings {
    let sandbox = Sandbox::default();
    sandbox.config(NO_OP);
    let plan = |file: &str, line: fn(usize) -> String, flags: &str| {
        sandbox.write(format!("project/{file}"), String::from_iter((0..jobs).map(line)));
        weigh(&mut fleet(&sandbox, &format!("batch {file} --plan{flags}")))
    };
    vec![
        (
            "`--plan` of YAML",
            plan("jobs.yaml", |n| format!("- id: j{n}\n  prompt: Tidy {n}\n"), ""),
        ),
        ("`--plan` of a checklist", plan("jobs.md", |n| format!("- [ ] Tidy {n}\n"), "")),
        ("`--plan --by`", plan("jobs.txt", |n| format!("Tidy {n}\n"), " --by 8h")),
    ]
}
