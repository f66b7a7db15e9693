//! An adapter written outside fleet. It has a plan of three jobs, after which fleet moves on.
//!
//! Run it with `cargo run --example own_adapter`.

use std::sync::atomic::{AtomicU32, Ordering};

use fleet::{
    Failure, FailureKind, Fleet, Job, Quota, Window,
    adapter::{Adapter, Answer, Capabilities, Progress, Reporter, Support, Turn, async_trait},
};

#[derive(Default)]
struct Reverser {
    jobs: AtomicU32,
}

#[async_trait]
impl Adapter for Reverser {
    fn vendor(&self) -> &str {
        "reverser"
    }

    fn capabilities(&self) -> Capabilities {
        // It touches no file, so it keeps to `read` by itself.
        Capabilities { read: Support::Enforced, quota_in_jobs: true, ..Capabilities::default() }
    }

    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        let jobs = self.jobs.fetch_add(1, Ordering::Relaxed) + 1;
        if jobs > 3 {
            return Err(FailureKind::Quota.because("the plan's three jobs are used"));
        }
        let window = Window::new("plan", f64::from(jobs) * 100.0 / 3.0);
        reporter.report(Progress::Quota(Quota::from_iter([window]).into())).await;
        reporter.report(Progress::Text(turn.prompt.chars().rev().collect())).await;
        Ok(Answer::default())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let state = tempfile::tempdir()?;
    let fleet = Fleet::builder()
        .state_dir(state.path())
        .account("first", Reverser::default())
        .account("second", Reverser::default())
        .build()?;
    for word in ["stressed", "drawer", "level", "desserts", "reward"] {
        let done = fleet.run(Job::new(word).prefer(["first", "second"])).await?;
        println!("{}: {}", done.account.unwrap_or_default(), done.text);
    }
    fleet.close().await;
    Ok(())
}
