//! Counts a batch's outcomes, shows its progress, and sums it up.

use std::{
    collections::{BTreeMap, HashMap},
    io::IsTerminal,
    time::{Duration, Instant},
};

use fleet::{
    Access, AccountQuota, Failure, Fleet, Outcome, Status, Usage, UsageGroup,
    internal::{text, time::approximate},
};
use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use super::{
    columns, dollars, error, is_quiet, needed_access, note, one_line, progress, set_bar, tokens,
    took, when,
};
use crate::exit::Exit;

/// The outcomes of a batch so far.
pub struct Tally {
    /// Whether the batch is a cluster's, and was sent by another command than this one.
    is_remote: bool,
    jobs: usize,
    carried_over: usize,
    /// How many of the `ok` jobs changed nothing.
    unchanged: usize,
    /// How many of the jobs with no outcome have begun.
    interrupted: usize,
    started: Instant,
    bar: Option<ProgressBar>,
    statuses: BTreeMap<Status, usize>,
    accounts: BTreeMap<String, Share>,
    /// Whether any job has used more than one account, whose shares its outcome does not tell.
    spans_accounts: bool,
    /// What keeps jobs waiting: the cause that ends soonest by itself.
    obstacle: Option<Failure>,
    /// The most access that a blocked job needed.
    needed: Option<Access>,
    budget_spent: bool,
    /// Whether the batch has `--into`, so that its own command would only merge it again for a while.
    is_merged: bool,
    /// Whether the batch was run by another command than this one.
    onlooker: bool,
    /// What `fleet resume` knows the batch by, if it does.
    resumable_as: Option<String>,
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
        let bar = (std::io::stderr().is_terminal() && !is_quiet())
            .then(|| ProgressBar::new(jobs as u64).with_style(bar_style("")));
        set_bar(bar.clone());

        Self {
            is_remote: false,
            jobs,
            carried_over: 0,
            unchanged: 0,
            interrupted: 0,
            started: Instant::now(),
            bar,
            statuses: BTreeMap::new(),
            accounts: BTreeMap::new(),
            spans_accounts: false,
            obstacle: None,
            needed: None,
            budget_spent: false,
            is_merged: false,
            onlooker: false,
            resumable_as: None,
        }
    }

    /// Shows the batch's name before the bar.
    pub(crate) fn set_name(&mut self, name: &str) {
        let label = format!("{} ", text::clip(&one_line(name), 24));
        self.bar.iter().for_each(|bar| bar.set_style(bar_style(&label)));
    }

    pub(crate) fn set_resumable_as(&mut self, id: &str) {
        self.resumable_as = Some(id.to_owned());
    }

    /// Takes in that jobs have been added.
    pub(crate) fn set_jobs(&mut self, jobs: usize) {
        if std::mem::replace(&mut self.jobs, jobs) != jobs {
            self.bar.iter().for_each(|bar| bar.set_length(jobs as u64));
        }
    }

    pub(crate) fn set_onlooker(&mut self) {
        self.onlooker = true;
    }

    /// The same, for a batch that `fleet-cluster` has sent.
    pub fn set_onlooker_on_cluster(&mut self) {
        self.onlooker = true;
        self.is_remote = true;
    }

    pub(crate) fn lacks_outcomes(&self) -> bool {
        self.seen() < self.jobs
    }

    pub(crate) fn set_interrupted(&mut self, jobs: usize) {
        self.interrupted = jobs;
    }

    pub(crate) fn set_merged(&mut self) {
        self.is_merged = true;
    }

    pub(crate) fn set_budget_spent(&mut self) {
        self.budget_spent = true;
    }

    /// Whether there is a bar for [`show_accounts`](Self::show_accounts) to draw on.
    pub fn is_drawn(&self) -> bool {
        self.bar.is_some()
    }

    /// Shows each account's running jobs and quota under the bar, and why some are `idle`.
    pub fn show_accounts(&self, accounts: &[AccountQuota], idle: &HashMap<String, String>) {
        let Some(bar) = &self.bar else { return };
        let row = |account: &AccountQuota| {
            let windows = account
                .quota
                .windows
                .iter()
                .map(|w| format!("{} {:.0}%", one_line(&w.label), w.used_percent));
            let until = account.until.map(|at| format!("back at {}", when(at)));
            let why_idle = until.or_else(|| idle.get(&account.account).map(|why| one_line(why)));
            let running = format!("{}/{} running", account.running, account.slots);
            vec![
                account.account.clone(),
                running,
                windows.chain(why_idle).collect::<Vec<_>>().join(" · "),
            ]
        };
        let width = console::Term::stderr().size().1.into();
        bar.set_message(columns(&[], accounts.iter().map(row), Some(width)));
        let left = self.time_left(bar.position() as usize);
        bar.set_prefix(
            left.map(|left| format!(" · about {} left", approximate(left))).unwrap_or_default(),
        );
        park_cursor();
    }

    /// Moves the bar on for jobs that have ended, and whose outcomes are yet to be counted.
    pub fn show_ended(&self, jobs: usize) {
        self.bar.iter().for_each(|bar| bar.set_position(bar.position().max(jobs as u64)));
    }

    /// At this run's mean pace. The bar's own estimate looks back seconds, and jobs take minutes.
    fn time_left(&self, ended: usize) -> Option<Duration> {
        let ran = ended.checked_sub(self.carried_over).filter(|ran| *ran > 0)?;
        let left =
            self.started.elapsed().mul_f64(self.jobs.saturating_sub(ended) as f64 / ran as f64);
        Some(left).filter(|left| left.as_secs() > 0)
    }

    /// Counts an outcome.
    pub fn add(&mut self, outcome: &Outcome) {
        let name = match (fleet::internal::row_name(outcome), outcome.line) {
            (Some(name), _) => name,
            (None, Some(line)) => format!("line {line}"),
            (None, None) => outcome.job.clone(),
        };
        self.add_named(outcome, &name);
    }

    /// As [`add`](Self::add), for a caller that knows what the outcome's row is called.
    pub(crate) fn add_named(&mut self, outcome: &Outcome, name: &str) {
        self.unchanged += usize::from(outcome.changed_nothing());
        *self.statuses.entry(outcome.status).or_default() += 1;
        if let (Status::Waiting, Some(failure)) = (outcome.status, &outcome.error) {
            let sooner = |known: &Failure| failure.lifting_order() < known.lifting_order();
            if self.obstacle.as_ref().is_none_or(sooner) {
                self.obstacle = Some(failure.clone());
            }
        } else if let Some(account) = &outcome.account {
            self.accounts.entry(account.clone()).or_default().add(outcome);
        }
        self.needed = self.needed.max(outcome.error.as_ref().and_then(needed_access));
        let mut attempts = outcome.attempts.iter();
        self.spans_accounts |= attempts.any(|it| Some(&it.account) != outcome.account.as_ref());
        self.carried_over += usize::from(outcome.carried_over);
        self.show_ended(self.seen());
        let worth_a_line = !outcome.carried_over && outcome.status != Status::Waiting;
        if worth_a_line && !is_quiet() && (self.bar.is_none() || !outcome.is_ok()) {
            progress(format!("[{}/{}] {}", self.seen(), self.jobs, line(outcome, name)));
        }
        if self.is_drawn() {
            park_cursor();
        }
    }

    /// Charges each account with what it spent on the batch, where the outcomes cannot tell that.
    pub(crate) async fn charge_accounts(
        &mut self,
        fleet: &Fleet,
        batch: &str,
    ) -> fleet::Result<()> {
        if !self.spans_accounts {
            return Ok(());
        }
        for row in fleet.usage(&[UsageGroup::Batch, UsageGroup::Account], None).await? {
            let [Some(of_batch), Some(account)] = &row.group[..] else { continue };
            if of_batch == batch && (row.usage.is_some() || self.accounts.contains_key(account)) {
                let share = self.accounts.entry(account.clone()).or_default();
                share.usage = row.usage;
                share.billed = row.billed_usd.unwrap_or_default();
                share.covered = row.covered_usd.unwrap_or_default();
            }
        }
        Ok(())
    }

    fn seen(&self) -> usize {
        self.statuses.values().sum()
    }

    fn count(&self, status: Status) -> usize {
        self.statuses.get(&status).copied().unwrap_or_default()
    }

    /// Prints the summary, and gives the exit code. `halt` is why the batch ended early, if it did.
    pub fn finish(mut self, halt: Option<String>) -> Exit {
        self.clear();
        self.sum_up();
        let unfinished = halt.is_some() || self.lacks_outcomes() || self.obstacle.is_some();
        let all_ok = self.count(Status::Ok) == self.jobs;
        halt.inspect(|why| error(format!("the batch is unfinished: {why}")));
        if let Some(obstacle) = &self.obstacle {
            let reset = if obstacle.kind.needs_person() || obstacle.awaits_reading {
                None
            } else {
                obstacle.retry_at
            };
            let reset = reset.map(|at| format!(". The earliest reset is at {}", when(at)));
            let waiting = text::count(self.count(Status::Waiting), "job");
            error(format!("{waiting} cannot run yet: {obstacle}{}", reset.unwrap_or_default()));
        }
        if unfinished || !all_ok {
            note(self.next_step(unfinished));
        }
        match &self.obstacle {
            Some(obstacle) if obstacle.kind.needs_person() => Exit::NeedsPerson,
            Some(obstacle) if obstacle.is_of_setup() || obstacle.is_of_check_itself() => {
                Exit::Failed
            }
            Some(_) => Exit::OutOfQuota,
            None if all_ok => Exit::Ok,
            None => Exit::Failed,
        }
    }

    fn next_step(&self, unfinished: bool) -> String {
        let access = self.needed.map(|access| format!("`--access {access}`"));
        let budget = self.budget_spent.then(|| "a larger `--batch-budget`".to_owned());
        let changes = Vec::from_iter(access.into_iter().chain(budget)).join(" and ");
        let with = if changes.is_empty() { changes } else { format!(" with {changes}") };
        let batch = self.resumable_as.as_deref().unwrap_or("BATCH");
        let resume_failed = format!("`fleet resume {batch} --retry-failed`");
        let (command, retry) = if !self.onlooker {
            ("the same command", "--retry-failed")
        } else if self.is_remote {
            ("its `fleet-cluster batch` command", "`fleet-cluster batch --retry-failed`")
        } else {
            ("its `fleet batch` command", resume_failed.as_str())
        };
        let or_resume =
            self.resumable_as.as_ref().map(|id| format!(", as does `fleet resume {id}`{with}"));
        if unfinished {
            return format!("{command}{with} continues it{}", or_resume.unwrap_or_default());
        }
        let anew = if self.is_merged {
            "`fleet batch --fresh` runs all anew"
        } else if self.resumable_as.is_some() {
            "without it, `fleet batch` runs all anew"
        } else {
            "without it, all run anew"
        };
        format!("{retry}{with} runs again the jobs that are not ok; {anew}")
    }

    fn sum_up(&self) {
        if !self.accounts.is_empty() {
            let rows = self.accounts.iter().map(|(name, share)| share.row(name));
            let header = ["account", "ok", "not ok", "tokens", "cost"].map(str::to_owned).to_vec();
            progress(columns(&[], [header].into_iter().chain(rows), None));
        }
        let ok =
            [(self.count(Status::Ok) - self.unchanged, "ok"), (self.unchanged, "changed nothing")];
        let others = self.statuses.iter().filter(|(status, _)| **status != Status::Ok);
        let statuses =
            ok.into_iter().chain(others.map(|(status, count)| (*count, status.as_str())));
        let not_started = self.jobs.saturating_sub(self.seen() + self.interrupted);
        let counts =
            statuses.chain([(self.interrupted, "interrupted"), (not_started, "not started")]);
        let counts = counts.filter(|(count, _)| *count > 0);
        let parts: Vec<_> = counts.map(|(count, what)| format!("{count} {what}")).collect();
        let earlier = match self.carried_over {
            0 => String::new(),
            count => format!(" ({count} carried over)"),
        };
        let elapsed = if self.onlooker {
            String::new()
        } else {
            format!(" in {}", took(self.started.elapsed().as_millis() as u64))
        };
        note(format!("{}{elapsed}: {}{earlier}", text::count(self.jobs, "job"), parts.join(", ")));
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

fn bar_style(label: &str) -> ProgressStyle {
    let label = label.to_owned();
    let template = "{label}{wide_bar:.cyan/dim} {pos}/{len} · {elapsed}{prefix}\n{msg}";
    // As a key, so that a brace in a name stays text.
    let write_label =
        move |_: &ProgressState, to: &mut dyn std::fmt::Write| _ = to.write_str(&label);
    let style = ProgressStyle::with_template(template).expect("a valid template");
    style.with_key("label", write_label).progress_chars("━╸─")
}

/// The bar leaves the cursor at the right edge, where an echoed `^C` would wrap to a new line and
/// the bar's top line would never be cleared.
fn park_cursor() {
    let _ = console::Term::stderr().write_str("\r");
}

fn line(outcome: &Outcome, name: &str) -> String {
    let name = one_line(name);
    let account =
        outcome.account.as_ref().map(|account| format!(" on {account}")).unwrap_or_default();
    let remark = match &outcome.error {
        Some(failure) => format!(": {}", text::clip(&one_line(&failure.message), 300)),
        None if outcome.changed_nothing() => ": it changed nothing".to_owned(),
        None => String::new(),
    };
    if outcome.status == Status::Skipped {
        return format!("skipped {name}{remark}");
    }
    format!("{} {name}{account} in {}{remark}", outcome.status, took(outcome.duration_ms))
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
