//! Made-up accounts, whose windows last seconds, for seeing fleet work without spending anything.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use fleet_core::{
    Failure, FailureKind, Model, Quota, Usage, Window,
    adapter::{
        Adapter, Answer, Capabilities, Conversation, Progress, Reporter, Support, ToolControl,
        Turn, async_trait,
    },
    text,
    time::after,
};
use fleet_vendors::{Host, VENDORS};
use jiff::Timestamp;

use crate::{Account, Builder, Error, Result};

const JOB_TIME: Duration = Duration::from_millis(300);
const JOBS_PER_WINDOW: u32 = 8;
/// For each account: its window in seconds, and the jobs that its reading fails to show, as if a
/// person had used it since. The hidden ones make fleet meet a limit that it could not foresee.
const PLANS: [(u64, u32); 3] = [(4, 5), (5, 0), (6, 0)];

pub(crate) fn apply(mut builder: Builder) -> Result<Builder> {
    let setup = &mut builder.setup;
    let state = tempfile::Builder::new().prefix("fleet-simulation-").tempdir();
    let state = state
        .map_err(|error| Error::Store { path: std::env::temp_dir(), cause: error.to_string() })?;
    setup.host.state_dir = state.path().to_owned();
    setup.simulation = Some(state);

    // They take the real accounts' names, so that a command line works with and without them.
    let mut names: Vec<String> =
        setup.configured().iter().map(|&i| setup.accounts[i].name.clone()).collect();
    let in_use = if names.is_empty() { PLANS.len() } else { names.len() };
    let vendors = VENDORS.iter().map(|vendor| vendor.name.to_owned());
    names.extend(vendors.filter(|name| !names.contains(name)).collect::<Vec<_>>());
    setup.aliases.clear();
    setup.accounts.clear();
    for (index, (name, (seconds, hidden))) in
        names.into_iter().zip(PLANS.into_iter().cycle()).enumerate()
    {
        let length = Duration::from_secs(seconds);
        let period = Period { ends_at: after(setup.host.now(), length), jobs: 0, hidden };
        let mut account =
            Account::new(Simulated { host: setup.host.clone(), length, period: period.into() });
        (account.name, account.limits.implicit) = (name, index >= in_use);
        setup.accounts.push(account.slots(2));
    }
    Ok(builder)
}

struct Simulated {
    host: Host,
    length: Duration,
    period: Mutex<Period>,
}

#[derive(Clone, Copy)]
struct Period {
    ends_at: Timestamp,
    jobs: u32,
    hidden: u32,
}

impl Simulated {
    /// Adds `jobs` to the current period, and returns it.
    fn spend(&self, jobs: u32) -> Period {
        let mut period = self.period.lock().unwrap_or_else(PoisonError::into_inner);
        let now = self.host.now();
        if period.ends_at <= now {
            *period = Period { ends_at: after(now, self.length), jobs: 0, hidden: 0 };
        }
        period.jobs += jobs;
        *period
    }

    fn reading(&self, period: Period) -> Quota {
        let spent = period.jobs + period.hidden > JOBS_PER_WINDOW;
        let used = if spent { 100.0 } else { f64::from(100 * period.jobs / JOBS_PER_WINDOW) };
        let window = Window::new(format!("{}s", self.length.as_secs()), used);
        Quota::from_iter([window.resetting(period.ends_at).lasting(self.length)])
    }
}

#[async_trait]
impl Adapter for Simulated {
    fn vendor(&self) -> &str {
        "simulated"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            read: Support::Enforced,
            edit: Support::Enforced,
            resume: true,
            system: true,
            effort: true,
            tools: ToolControl::List,
            mcp: true,
            usage: true,
            reports_tools: true,
            quota_interval: Some(Duration::from_secs(10)),
            quota_in_jobs: true,
            ..Capabilities::default()
        }
    }

    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        let period = self.spend(1);
        reporter.report(Progress::Quota(self.reading(period).into())).await;
        if period.jobs + period.hidden > JOBS_PER_WINDOW {
            return Err(FailureKind::Quota.because("simulated usage limit").until(period.ends_at));
        }
        let fresh = || Conversation::new(format!("simulated-{:08x}", fastrand::u32(..)));
        reporter.report(Progress::Conversation(turn.resume.clone().unwrap_or_else(fresh))).await;
        tokio::select! {
            () = tokio::time::sleep(JOB_TIME) => {}
            stopped = reporter.stopping() => return Err(stopped),
        }
        let task = text::clip(turn.prompt.lines().next().unwrap_or_default(), 60);
        reporter.report(Progress::Text(format!("Simulated answer to: {task}"))).await;
        let usage = Usage { input: turn.prompt.len() as u64 / 4, output: 20, ..Usage::default() };
        reporter.report(Progress::Usage(usage)).await;
        Ok(Answer::default())
    }

    async fn quota(&self) -> Result<Quota, Failure> {
        Ok(self.reading(self.spend(0)))
    }

    async fn models(&self) -> Result<fleet_core::Catalog, Failure> {
        Ok([Model { default: true, ..Model::new("simulated") }].into_iter().collect())
    }
}
