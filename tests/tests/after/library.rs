//! `Job::after`, and batches of many jobs.

use fleet::{
    Account, Batch, Failure, FailureKind, Fleet, Job, Outcome, Status,
    adapter::{Adapter, Answer, Capabilities, Progress, Reporter, Turn, async_trait},
    internal::Export,
};
use fleet_tests::Sandbox;

/// Answers with the last line of its prompt, unless that is `fail`.
struct Echo;

#[async_trait]
impl Adapter for Echo {
    fn vendor(&self) -> &str {
        "echo"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        let line = turn.prompt.lines().last().unwrap().trim_start_matches("> ");
        reporter.report(Progress::Text(line.to_owned())).await;
        if line == "fail" {
            Err(FailureKind::Schema.because("as told"))
        } else {
            Ok(Answer::default())
        }
    }
}

fn echoing(sandbox: &Sandbox) -> Fleet {
    let defaults = Job::default().cwd(sandbox.project()).options;
    let builder = Fleet::builder().host(sandbox.host()).defaults(defaults);
    builder.account("echo", Account::new(Echo).slots(8)).build().unwrap()
}

/// Runs jobs in a new store, and gives the last one's outcome and how many were `ok`.
async fn run(jobs: Vec<Job>) -> (Outcome, usize) {
    let sandbox = Sandbox::default();
    let fleet = echoing(&sandbox);
    let mut run = fleet.batch(Batch::new(jobs).ordered(true)).await.unwrap();
    let (mut last, mut ok) = (None, 0);
    while let Some(outcome) = run.next().await {
        ok += usize::from(last.insert(outcome.unwrap()).is_ok());
    }
    (last.unwrap(), ok)
}

/// The first job says `first`. They are listed backwards, so that the search for an order is deep.
fn chain(length: usize, first: &str) -> Vec<Job> {
    let link = |n: usize| Job::new("next").id(n.to_string()).after([(n - 1).to_string()]);
    let mut jobs = Vec::from_iter((1..length - 1).rev().map(link));
    jobs.extend([Job::new(first).id("0"), link(length - 1)]);
    jobs
}

#[tokio::test]
async fn an_answer_is_handed_down_a_chain() {
    let (last, ok) = run(chain(50, "heirloom")).await;
    assert_eq!((last.text.as_str(), ok), ("heirloom", 50));
}

#[tokio::test]
async fn a_failure_skips_a_long_chain_with_no_recursion() {
    let (last, ok) = run(chain(20_000, "fail")).await;
    assert_eq!((last.status, ok), (Status::Skipped, 0));
}

#[tokio::test]
async fn it_is_refused_outside_a_batch_and_for_a_cluster() {
    let sandbox = Sandbox::default();
    let alone = echoing(&sandbox).run(Job::new("x").after(["a"])).await.unwrap_err();
    assert!(alone.is_refusal() && alone.to_string().contains("`after`"), "{alone}");

    let job = || Job::new("x");
    let cases = [
        ("after", job().after(["a"])),
        ("check", job().check("true")),
        ("protect", job().protect(["tests"])),
        ("review", job().review("style")),
        ("repairs", job().repairs(1)),
        ("escalate", job().escalate("smart")),
        ("escalate_effort", job().escalate_effort("high")),
    ];
    for (name, second) in cases {
        let mut batches = vec![Batch::new([job().id("a"), second.clone()])];
        if name != "after" {
            batches.push(Batch::new([job()]).options(second.options));
        }
        for batch in batches {
            let error = Export::of(&batch, &sandbox.project()).unwrap_err();
            assert!(error.is_refusal() && error.to_string().contains(&format!("support `{name}`")));
        }
    }
}

/// Measurements, each of which takes minutes. They go by the whole process's time on the CPU, so
/// they need `--test-threads 1`.
#[cfg(target_os = "linux")]
mod scale {
    use std::time::Duration;

    use super::*;

    fn cpu_time() -> Duration {
        let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
        let fields = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        Duration::from_millis(10) * fields.map(|ticks| ticks.parse::<u32>().unwrap()).sum::<u32>()
    }

    /// `after` gives the pattern for job `n` of so many. The first half are `a/n`, and the rest `b/n`.
    async fn is_linear(prompt: &str, after: fn(usize, usize) -> Option<String>) {
        let mut each = Vec::new();
        for count in [10_000, 100_000] {
            let job = |n: usize| {
                let id = format!("{}/{n}", if n < count / 2 { "a" } else { "b" });
                Job::new(prompt).id(id).after(after(n, count))
            };
            let before = cpu_time();
            let (_, ok) = run((0..count).map(job).collect()).await;
            assert_eq!(ok, if prompt == "fail" { 0 } else { count });
            each.push((cpu_time() - before) / count as u32);
        }
        println!("{:?} a job of 10,000, and {:?} of 100,000", each[0], each[1]);
        assert!(each[1] < each[0] * 2);
    }

    #[tokio::test]
    #[ignore = "a measurement"]
    async fn a_chain() {
        is_linear("x", |n, _| Some(format!("*/{}", n.checked_sub(1)?))).await;
    }

    #[tokio::test]
    #[ignore = "a measurement"]
    async fn a_skipped_chain() {
        is_linear("fail", |n, _| Some(format!("*/{}", n.checked_sub(1)?))).await;
    }

    #[tokio::test]
    #[ignore = "a measurement"]
    async fn each_of_one_half_after_all_of_the_other() {
        is_linear("x", |n, count| (n >= count / 2).then(|| "a/*".to_owned())).await;
    }
}
