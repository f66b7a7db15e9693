//! Counts a batch's outcomes, shows its progress, and sums it up.

use std::{
    collections::BTreeMap,
    io::IsTerminal,
    time::{Duration, Instant},
};

use fleet::{AccountQuota, Failure, Outcome, Status, Usage, text, time::approximate};
use indicatif::{ProgressBar, ProgressStyle};

use super::{
    columns, dollars, error, is_quiet, note, one_line, progress, set_bar, tokens, took, when,
};
use crate::exit::Exit;

/// The outcomes of a batch so far.
pub struct Tally {
    jobs: usize,
    started: Instant,
    bar: Option<ProgressBar>,
    statuses: BTreeMap<Status, usize>,
    accounts: BTreeMap<String, Share>,
    /// What keeps jobs waiting: the cause that ends soonest.
    obstacle: Option<Failure>,
}

#[derive(Default)]
struct Share {
    ok: usize,
    not_ok: usize,
    usage: Option<Usage>,
    billed: f64,
    covered: f64,
}

impl Tally {
    /// A tally of `jobs`, with a progress bar if stderr is a terminal.
    pub fn new(jobs: usize) -> Self {
        let bar = (std::io::stderr().is_terminal() && !is_quiet()).then(|| {
            let style = ProgressStyle::with_template(
                "{wide_bar:.cyan/dim} {pos}/{len} · {elapsed}{prefix}\n{msg}",
            );
            ProgressBar::new(jobs as u64)
                .with_style(style.expect("a valid template").progress_chars("━╸─"))
        });
        set_bar(bar.clone());
        let (statuses, accounts) = Default::default();
        Self { jobs, started: Instant::now(), bar, statuses, accounts, obstacle: None }
    }

    /// Whether there is a bar for [`show_accounts`](Self::show_accounts) to draw on.
    pub fn is_drawn(&self) -> bool {
        self.bar.is_some()
    }

    /// Shows each account's running jobs and quota under the bar.
    pub fn show_accounts(&self, accounts: &[AccountQuota]) {
        let Some(bar) = &self.bar else { return };
        let row = |account: &AccountQuota| {
            let windows = account
                .quota
                .windows
                .iter()
                .map(|w| format!("{} {:.0}%", one_line(&w.label), w.used_percent));
            let until = account.until.map(|at| format!("back at {}", when(at)));
            let running = format!("{}/{} running", account.running, account.slots);
            vec![
                account.account.clone(),
                running,
                windows.chain(until).collect::<Vec<_>>().join(" · "),
            ]
        };
        let width = console::Term::stderr().size().1.into();
        bar.set_message(columns(&[], accounts.iter().map(row), Some(width)));
        let has_pace = !self.accounts.is_empty() && bar.eta() > Duration::ZERO;
        bar.set_prefix(if has_pace {
            format!(" · about {} left", approximate(bar.eta()))
        } else {
            String::new()
        });
    }

    /// Counts an outcome.
    pub fn add(&mut self, outcome: &Outcome) {
        *self.statuses.entry(outcome.status).or_default() += 1;
        if let Some(failure) = outcome.error.as_ref().filter(|_| outcome.status == Status::Waiting)
        {
            let ends = |failure: &Failure| failure.retry_at.unwrap_or(jiff::Timestamp::MAX);
            if self.obstacle.as_ref().is_none_or(|known| ends(failure) < ends(known)) {
                self.obstacle = Some(failure.clone());
            }
        } else if let Some(account) = &outcome.account {
            self.accounts.entry(account.clone()).or_default().add(outcome);
        }
        if let Some(bar) = &self.bar {
            bar.inc(1);
            if outcome.carried_over {
                bar.reset_eta();
            }
        }
        let worth_a_line = !outcome.carried_over && outcome.status != Status::Waiting;
        if worth_a_line && !is_quiet() && (self.bar.is_none() || !outcome.is_ok()) {
            progress(format!("[{}/{}] {}", self.seen(), self.jobs, line(outcome)));
        }
    }

    fn seen(&self) -> usize {
        self.statuses.values().sum()
    }

    /// Prints the summary, and gives the exit code. `halt` is why the batch ended early, if it did.
    pub fn finish(mut self, halt: Option<String>) -> Exit {
        self.clear();
        let count = |status| self.statuses.get(&status).copied().unwrap_or_default();
        let (unstarted, failed) =
            (self.jobs - self.seen(), count(Status::Failed) + count(Status::Incomplete));
        if !self.accounts.is_empty() {
            let rows = self.accounts.iter().map(|(name, share)| share.row(name));
            let header = ["account", "ok", "not ok", "tokens", "cost"].map(str::to_owned).to_vec();
            progress(columns(&[], [header].into_iter().chain(rows), None));
        }
        let statuses = self.statuses.iter().map(|(status, count)| format!("{count} {status}"));
        let parts: Vec<_> =
            statuses.chain((unstarted > 0).then(|| format!("{unstarted} not started"))).collect();
        let elapsed = took(self.started.elapsed().as_millis() as u64);
        note(format!("{} in {elapsed}: {}", text::count(self.jobs, "job"), parts.join(", ")));

        let unfinished = halt.is_some() || unstarted > 0 || self.obstacle.is_some();
        halt.inspect(|why| error(format!("the batch is unfinished: {why}")));
        if let Some(obstacle) = &self.obstacle {
            let reset =
                obstacle.retry_at.map(|at| format!(". The earliest reset is at {}", when(at)));
            error(format!(
                "{} cannot run yet: {obstacle}{}",
                text::count(count(Status::Waiting), "job"),
                reset.unwrap_or_default()
            ));
        }
        if unfinished {
            note("the same command continues it");
        } else if failed > 0 {
            note(
                "the same command runs every job anew; --retry-failed runs only those that are not ok",
            );
        }
        match &self.obstacle {
            Some(obstacle) if obstacle.kind.needs_person() => Exit::NeedsPerson,
            Some(_) => Exit::OutOfQuota,
            None if count(Status::Ok) == self.jobs => Exit::Ok,
            None => Exit::Failed,
        }
    }

    fn clear(&mut self) {
        set_bar(None);
        self.bar.take().inspect(ProgressBar::finish_and_clear);
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        self.clear();
    }
}

fn line(outcome: &Outcome) -> String {
    let name = one_line(outcome.id.as_ref().unwrap_or(&outcome.job));
    let account =
        outcome.account.as_ref().map(|account| format!(" on {account}")).unwrap_or_default();
    let cause = outcome
        .error
        .as_ref()
        .map(|failure| format!(": {}", text::clip(&one_line(&failure.message), 300)));
    format!(
        "{} {name}{account} in {}{}",
        outcome.status,
        took(outcome.duration_ms),
        cause.unwrap_or_default()
    )
}

impl Share {
    fn add(&mut self, outcome: &Outcome) {
        *if outcome.is_ok() { &mut self.ok } else { &mut self.not_ok } += 1;
        self.usage = self.usage.into_iter().chain(outcome.usage).reduce(|a, b| a + b);
        if let Some(cost) = outcome.cost {
            *if cost.billed { &mut self.billed } else { &mut self.covered } += cost.usd;
        }
    }

    fn row(&self, name: &str) -> Vec<String> {
        let total = self.usage.map(|usage| tokens(usage.weighted(Some(1.0)) as u64));
        let costs = [(self.billed, "billed"), (self.covered, "at list price")];
        let costs: Vec<_> = costs
            .iter()
            .filter(|(usd, _)| *usd > 0.0)
            .map(|(usd, how)| format!("{} {how}", dollars(*usd)))
            .collect();
        let cost = if costs.is_empty() { "-".to_owned() } else { costs.join(", ") };
        vec![
            one_line(name),
            self.ok.to_string(),
            self.not_ok.to_string(),
            total.unwrap_or("-".into()),
            cost,
        ]
    }
}
