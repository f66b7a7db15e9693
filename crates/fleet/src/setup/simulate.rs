//! Made-up accounts, whose windows last seconds, for seeing fleet work without spending anything.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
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
use fleet_process::Host;
use fleet_vendors::VENDOR_NAMES;
use jiff::Timestamp;

use super::{Account, Setup};
use crate::{Error, Result};

const JOB_TIME: Duration = Duration::from_millis(300);
/// The fewest accounts in use, so that there is always a choice to make.
const ACCOUNTS: usize = 3;
/// The jobs that all their windows hold together. It is fewer than the example batch has.
const ROOM: usize = 18;
/// The job at which the first account runs out unforeseen, as if a person had used it meanwhile.
const SURPRISE: u32 = 2;

pub(crate) fn apply(setup: &mut Setup) -> Result<()> {
    let state = tempfile::Builder::new().prefix("fleet-simulation-").tempdir();
    let state = state.map_err(|error| Error::Store {
        path: std::env::temp_dir(),
        cause: error.to_string().into(),
    })?;
    setup.host.state_dir = state.path().to_owned();
    setup.simulation = Some(state);

    // They take the real accounts' names, so that a command line works with and without them.
    let mut names: Vec<String> =
        setup.configured().iter().map(|&i| setup.accounts[i].name.clone()).collect();
    let in_use = names.len().max(ACCOUNTS);
    let vendors = VENDOR_NAMES.iter().map(|&name| name.to_owned());
    names.extend(vendors.filter(|name| !names.contains(name)).collect::<Vec<_>>());
    setup.aliases.clear();
    let real = std::mem::take(&mut setup.accounts);
    for (index, name) in names.into_iter().enumerate() {
        let mut account = Account::new(Simulated {
            host: setup.host.clone(),
            length: Duration::from_secs(4 + index as u64),
            room: (ROOM / in_use).max(2) as u32,
            period: Mutex::new(Period {
                surprise_in: (index == 0).then_some(SURPRISE),
                ..Period::default()
            }),
        });
        account.limits.leases_only = real.iter().any(|it| it.name == name && it.limits.leases_only);
        account.name = name;
        account.limits.implicit = index >= in_use;
        setup.accounts.push(account.slots(2));
    }
    Ok(())
}

struct Simulated {
    host: Host,
    length: Duration,
    /// The jobs that a window holds.
    room: u32,
    period: Mutex<Period>,
}

#[derive(Clone, Copy, Default)]
struct Period {
    /// A period begins with its first job.
    ends_at: Option<Timestamp>,
    jobs: u32,
    /// Those of them that have not ended, which no reading shows yet.
    running: u32,
    /// Counted in jobs and not in time, so that it comes however slow the machine is.
    surprise_in: Option<u32>,
}

impl Simulated {
    fn period(&self) -> MutexGuard<'_, Period> {
        let mut period = self.period.lock().unwrap_or_else(PoisonError::into_inner);
        if period.ends_at.is_some_and(|end| end <= self.host.now()) {
            period.ends_at = None;
            period.jobs = 0;
        }
        period
    }

    /// Adds a job to the current period, and returns that.
    fn spend(&self) -> Period {
        let mut period = self.period();
        period.ends_at.get_or_insert_with(|| after(self.host.now(), self.length));
        period.surprise_in = period.surprise_in.and_then(|jobs| jobs.checked_sub(1));
        period.jobs += if period.surprise_in == Some(0) { self.room + 1 } else { 1 };
        period.running += u32::from(period.jobs <= self.room);
        *period
    }

    fn reading(&self, period: Period) -> Quota {
        // Half a job to spare, since the scheduler does not count on an exact fit.
        let ended = f64::from(period.jobs.saturating_sub(period.running));
        let used = if period.jobs > self.room {
            100.0
        } else {
            100.0 * ended / (f64::from(self.room) + 0.5)
        };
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
        let period = self.spend();
        reporter.report(Progress::Quota(self.reading(period).into())).await;
        if period.jobs > self.room {
            return Err(FailureKind::Quota.because("simulated usage limit").until(period.ends_at));
        }
        let fresh = || Conversation::new(format!("simulated-{:08x}", fastrand::u32(..)));
        reporter.report(Progress::Conversation(turn.resume.clone().unwrap_or_else(fresh))).await;
        let stopped = tokio::time::timeout(JOB_TIME, reporter.stopping()).await;
        self.period().running -= 1;
        if let Ok(stopped) = stopped {
            return Err(stopped);
        }
        let task = text::clip(turn.prompt.lines().next().unwrap_or_default(), 60);
        reporter.report(Progress::Text(format!("Simulated answer to: {task}"))).await;
        let usage = Usage { input: turn.prompt.len() as u64 / 4, output: 20, ..Usage::default() };
        reporter.report(Progress::Usage(usage)).await;
        Ok(Answer::default())
    }

    async fn quota(&self) -> Result<Quota, Failure> {
        Ok(self.reading(*self.period()))
    }

    async fn models(&self) -> Result<fleet_core::Catalog, Failure> {
        Ok([Model { default: true, ..Model::new("simulated") }].into_iter().collect())
    }
}
