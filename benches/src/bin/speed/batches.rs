//! Batches of jobs that do nothing, so that all the time is fleet's.

use std::time::Duration;

use fleet_tests::{Sandbox, built};
use serde_json::json;

use crate::{
    agent,
    measure::{
        NO_OP, cpu_percent, family, fleet, ms, prompts, race, row, seconds, shell, time, times,
        weigh,
    },
};

pub(crate) fn throughput() {
    let sandbox = Sandbox::default();
    sandbox.config(NO_OP);
    for count in [20, 2000] {
        prompts(&sandbox, "jobs.txt", count);
        let [ours, parallel, xargs] = race(
            5,
            [
                &mut || time(&mut fleet(&sandbox, "batch jobs.txt -j 8")),
                &mut || {
                    time(&mut shell(&sandbox, "exec parallel -j 8 --joblog log true :::: jobs.txt"))
                },
                &mut || {
                    time(&mut shell(&sandbox, "exec xargs -P 8 -n 1 -d '\\n' -a jobs.txt true"))
                },
            ],
        );
        assert_eq!(ours.lines, count);
        let (ours, parallel, xargs) = (ours.wall, parallel.wall, xargs.wall);
        row(&[
            &format!("{count} no-op jobs, 8 at once"),
            &ms(ours),
            &format!("parallel {}: fleet is {} its rate", ms(parallel), times(parallel, ours)),
            &format!("xargs {}: fleet takes {} its time", ms(xargs), times(ours, xargs)),
        ]);
    }
}

pub(crate) fn streams() {
    let sandbox = Sandbox::default();
    sandbox.config(&agent::account("cursor", 100, 200, Duration::from_millis(100)));
    prompts(&sandbox, "jobs.txt", 500);
    let batch = format!("ulimit -Sn 256; exec {} batch jobs.txt", built("fleet").display());
    let sample = weigh(&mut shell(&sandbox, &batch));
    assert_eq!(sample.lines, 500);
    row(&[
        &"500 jobs streaming for 10 s, 256 descriptors",
        &seconds(sample.wall),
        &format!("{} MB", sample.own_mb),
    ]);
}

/// Large batches, and then every command on the store that the larger leaves.
pub(crate) fn scale() {
    for count in [10_000, 100_000] {
        let sandbox = Sandbox::default();
        sandbox.config(NO_OP);
        let line = |n| {
            format!(
                "row-{n},src/module_{}/file_{n}.rs,\"Look at naming, errors and tests\"\n",
                n % 97
            )
        };
        sandbox.write(
            "project/jobs.csv",
            format!("id,path,focus\n{}", (0..count).map(line).collect::<String>()),
        );
        let batch = |args: &str| {
            let mut command = fleet(&sandbox, &format!("batch jobs.csv --name big {args}"));
            command.args(["--template", "Review {{ path }}. {{ focus }}."]);
            command
        };
        let plan = weigh(&mut batch("--plan"));
        let sample = weigh(&mut batch("-j 8 --ordered"));
        assert_eq!(sample.lines, count);
        row(&[
            &format!("{count} jobs from CSV with a template, ordered"),
            &format!("{:.0} µs a job", sample.wall.as_secs_f64() * 1e6 / count as f64),
            &format!("{} MB", sample.own_mb),
            &format!("first outcome after {}", seconds(sample.first_output)),
            &format!("--plan {}", seconds(plan.wall)),
        ]);
        let again = time(&mut batch("--retry-failed -o out.csv"));
        row(&[&format!("{count} outcomes carried over, to CSV"), &seconds(again.wall)]);
        queries(&sandbox, count);
    }
}

/// Checking a batch in which no two jobs have the same options.
pub(crate) fn options() {
    let sandbox = Sandbox::default();
    sandbox.config(NO_OP);
    sandbox.job_file((0..50_000).map(|n| json!({"prompt": format!("job {n}"), "priority": n})));
    sandbox.write("project/style.md", "Prefer plain words.\n".repeat(1000));
    for (flags, what) in [("", ""), (" --system @./style.md", ", and 20 kB of system text")] {
        let plan = weigh(&mut fleet(&sandbox, &format!("batch jobs.jsonl --plan{flags}")));
        row(&[
            &format!("`--plan` of 50000 jobs with a priority each{what}"),
            &seconds(plan.wall),
            &format!("{} MB", plan.own_mb),
        ]);
    }
}

fn queries(sandbox: &Sandbox, count: usize) {
    let newest = sandbox.fleet(&["jobs", "--json"]).ok().json();
    let job = newest[0]["job"].as_str().unwrap();
    let filtered = ["--status failed", "--status running", "--account other", "--batch big"]
        .map(|f| format!("jobs {f}"));
    let others = ["jobs", "batches", "quota", "route", "usage", "usage --by day,model", "run -n x"]
        .map(str::to_owned);
    for args in others
        .into_iter()
        .chain(filtered)
        .chain(["", " --json", " --html page.html"].map(|flag| format!("report big{flag}")))
        .chain(["show", "logs"].map(|command| format!("{command} {job}")))
    {
        let [sample] = race(11, [&mut || time(&mut fleet(sandbox, &args))]);
        row(&[&format!("`{}` with {count} stored", args.replace(job, "JOB")), &ms(sample.wall)]);
    }
    row(&[&format!("`top` with {count} stored"), &format!("{:.2}% of a core", top_cpu(sandbox))]);
    row(&[
        &format!("`prune` of {count}"),
        &seconds(time(&mut fleet(sandbox, "prune --older-than 0")).wall),
    ]);
}

const SETTLE: Duration = Duration::from_secs(2);
const WATCH: Duration = Duration::from_secs(5);

fn top_cpu(sandbox: &Sandbox) -> f64 {
    let on_terminal = format!(
        "exec script -qc 'stty rows 24 cols 80; exec {} top' /dev/null",
        built("fleet").display()
    );
    let script = sandbox.start(
        shell(sandbox, &on_terminal).env("TERM", "xterm").stdin(std::process::Stdio::piped()),
    );
    std::thread::sleep(SETTLE);
    cpu_percent(family(script.id())[1], WATCH)
}

pub(crate) fn idle() {
    let sandbox = Sandbox::default();
    sandbox
        .config("[accounts.command]\ncommand = ['sh', '-c', 'echo resets in 2h >&2; exit 75']\n");
    prompts(&sandbox, "jobs.txt", 100_000);
    let batch = sandbox.start_fleet(&["batch", "jobs.txt"]);
    batch.until_it_says("waiting");
    std::thread::sleep(SETTLE);
    row(&[
        &"100,000 jobs waiting for a reset",
        &format!("{:.2}% of a core", cpu_percent(batch.id(), WATCH)),
    ]);
}
