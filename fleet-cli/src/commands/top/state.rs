//! What `top` knows, and what each key does.

use std::collections::HashMap;

use fleet::{AccountQuota, Activity, BatchSummary, JobSummary, Window};
use jiff::Timestamp;
use ratatui::{
    crossterm::event::{KeyCode, KeyEvent, KeyModifiers},
    widgets::TableState,
};

use super::{
    burn::{Burn, Rate},
    message::Draft,
    transcript::Transcript,
};

/// The rows that PgUp and PgDn move.
const PAGE: usize = 5;

pub(super) enum Action {
    Quit,
    Stop(Target),
    Send(Draft),
}

pub(super) enum Target {
    Job(String),
    Batch(String),
}

#[derive(Default)]
pub(super) struct State {
    /// `None` until they have been read.
    pub(super) accounts: Option<Vec<AccountQuota>>,
    /// By account and window.
    burns: HashMap<(String, String), Burn>,
    pub(super) batches: Vec<BatchSummary>,
    /// The running jobs, then the queued, then the ended.
    pub(super) jobs: Vec<JobSummary>,
    pub(super) running: usize,
    pub(super) queued: usize,
    pub(super) table: TableState,
    /// Whether a person chose the selected job. Otherwise the selection keeps to a running one.
    chosen: bool,
    pub(super) transcript: Transcript,
    /// The job that the person is being asked whether to stop.
    pub(super) asking: Option<JobSummary>,
    pub(super) draft: Option<Draft>,
    pub(super) message: Option<String>,
}

impl State {
    pub(super) fn selected(&self) -> Option<&JobSummary> {
        self.jobs.get(self.table.selected()?)
    }

    /// The job whose log to show, and whether that can grow: a job that is resumed is read again.
    pub(super) fn to_follow(&self) -> Option<(String, bool)> {
        self.selected().map(|job| (job.job.clone(), job.state.is_active()))
    }

    pub(super) fn accounts_in_use(&self) -> Vec<String> {
        let active = self.jobs.iter().filter(|job| job.state.is_active());
        let mut names: Vec<_> = active.filter_map(|job| job.account.clone()).collect();
        names.sort();
        names.dedup();
        names
    }

    pub(super) fn take_activity(&mut self, activity: Activity) {
        let selected = self.selected().map(|job| job.job.clone());
        self.running = activity.running.len();
        self.queued = activity.queue_length;
        self.jobs = [activity.running, activity.queued, activity.ended].concat();
        let row = self.jobs.iter().position(|job| Some(&job.job) == selected.as_ref());
        self.select(row.filter(|&row| self.chosen || row < self.running).unwrap_or(0));
    }

    pub(super) fn take_quotas(&mut self, accounts: Vec<AccountQuota>, now: Timestamp) {
        for account in &accounts {
            for window in &account.quota.windows {
                let burn = self.burns.entry(key(account, window)).or_default();
                burn.observe(window.used_percent, account.read_at, now);
            }
        }
        self.accounts = Some(accounts);
    }

    pub(super) fn rate(
        &self,
        account: &AccountQuota,
        window: &Window,
        now: Timestamp,
    ) -> Option<Rate> {
        self.burns.get(&key(account, window))?.rate(window, now)
    }

    pub(super) fn press(&mut self, key: KeyEvent) -> Option<Action> {
        self.message = None;
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return (key.code == KeyCode::Char('c')).then_some(Action::Quit);
        }
        if let Some(draft) = &mut self.draft {
            match key.code {
                KeyCode::Esc => self.draft = None,
                KeyCode::Enter => {
                    return self
                        .draft
                        .take()
                        .filter(|it| !it.text.trim().is_empty())
                        .map(Action::Send);
                }
                other => draft.press(other),
            }
            return None;
        }
        if let Some(job) = self.asking.take() {
            return self.answer(job, key.code).map(Action::Stop);
        }
        let row = self.table.selected().unwrap_or(0);
        let scroll = &mut self.transcript.scroll;
        match key.code {
            KeyCode::Char('q') | KeyCode::Esc => return Some(Action::Quit),
            KeyCode::Up | KeyCode::Char('k') => self.choose(row.saturating_sub(1)),
            KeyCode::Down | KeyCode::Char('j') => self.choose(row + 1),
            KeyCode::Home | KeyCode::Char('g') => self.choose(0),
            KeyCode::End | KeyCode::Char('G') => self.choose(usize::MAX),
            KeyCode::PageUp => *scroll += PAGE,
            KeyCode::PageDown => *scroll = scroll.saturating_sub(PAGE),
            KeyCode::Char('m') => {
                let to = |job: &JobSummary| Draft {
                    job: job.job.clone(),
                    text: String::new(),
                    now: job.state.is_active(),
                };
                self.draft = self.selected().map(to);
            }
            KeyCode::Char('s') => self.ask_to_stop(),
            _ => {}
        }
        None
    }

    fn ask_to_stop(&mut self) {
        match self.selected().cloned() {
            Some(job) if job.state.is_active() => self.asking = Some(job),
            Some(job) => self.message = Some(format!("{} is not running", job.job)),
            None => {}
        }
    }

    fn answer(&mut self, job: JobSummary, key: KeyCode) -> Option<Target> {
        let target = match key {
            KeyCode::Char('y') => Target::Job(job.job),
            KeyCode::Char('b') => Target::Batch(job.batch?),
            _ => return None,
        };
        let (Target::Job(id) | Target::Batch(id)) = &target;
        self.message = Some(format!("stopping {id}…"));
        Some(target)
    }

    fn choose(&mut self, row: usize) {
        self.chosen = true;
        self.select(row);
    }

    fn select(&mut self, row: usize) {
        self.table.select(self.jobs.len().checked_sub(1).map(|last| row.min(last)));
    }
}

fn key(account: &AccountQuota, window: &Window) -> (String, String) {
    (account.account.clone(), window.label.clone())
}
