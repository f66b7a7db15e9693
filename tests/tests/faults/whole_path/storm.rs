//! Runs the batches to their end while everything happens to them.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use fleet_tests::{
    cli::{Ran, Running},
    procfs,
};
use rustix::process::Signal;

use super::{
    jobs::{BATCHES, Job},
    person::Person,
    site::Site,
};
use crate::chaos::PATIENCE;

/// The length of a line in the log of steps, near enough to count them by the file's size.
const LOG_LINE: u64 = 13;
const OPTIONS: &str = "--access full --grant commit --workspace worktree --copy .env \
                       --repairs 1 --escalate-effort high";
const SETUP: &str = "mkdir -p node_modules && cat notes > node_modules/built";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Event {
    Kill,
    /// Every fleet is killed, and git then deletes each object that no ref holds.
    Blackout,
    CtrlZ,
    Sigstop,
    Pause,
    Add,
    Steer,
    Commit,
    Switch,
    Stash,
    Gc,
}

impl Event {
    pub(super) const DECK: [Self; 16] = {
        use Event::*;
        [
            Kill, Kill, Kill, Kill, Blackout, CtrlZ, Sigstop, Pause, Add, Steer, Steer, Steer,
            Commit, Switch, Stash, Gc,
        ]
    };
}

/// What was done to the batches.
#[derive(Default)]
pub(super) struct History {
    pub(super) events: BTreeMap<Event, usize>,
    /// The names of the fleets that were killed.
    pub(super) killed: HashSet<String>,
    /// The jobs for which fleet accepted a message.
    pub(super) told: HashSet<usize>,
}

/// The process that runs a batch.
struct Fleet {
    name: String,
    process: Running,
    suspended_until: Option<Instant>,
}

/// A command from another terminal. It may have to wait for a fleet that is suspended.
enum Errand {
    Pause,
    Add(usize),
    Steer(usize),
}

pub(super) struct Storm<'a, 'site> {
    site: &'site Site,
    jobs: &'a [Job],
    person: &'a mut Person<'site>,
    random: fastrand::Rng,
    fleets: BTreeMap<usize, Fleet>,
    started: usize,
    errands: Vec<(Errand, Running)>,
    /// For each batch, the files that have yet to be added to it.
    additions: Vec<VecDeque<String>>,
    history: History,
}

impl<'a, 'site> Storm<'a, 'site> {
    /// Each batch begins with two thirds of its jobs.
    pub(super) fn new(
        site: &'site Site,
        jobs: &'a [Job],
        person: &'a mut Person<'site>,
        random: fastrand::Rng,
    ) -> Self {
        let mut additions = Vec::new();
        for batch in 0..BATCHES {
            let lines = Vec::from_iter(jobs.iter().filter(|it| it.batch == batch).map(Job::line));
            let (first, rest) = lines.split_at((lines.len() * 2).div_ceil(3));
            site.write(format!("{batch}.jsonl"), first.concat());
            let mut files = VecDeque::new();
            for (number, lines) in rest.chunks(30).enumerate() {
                site.write(format!("{batch}-{number}.jsonl"), lines.concat());
                files.push_back(format!("../{batch}-{number}.jsonl"));
            }
            additions.push(files);
        }
        let (fleets, errands, history) = (BTreeMap::new(), Vec::new(), History::default());
        Self { site, jobs, person, random, fleets, started: 0, errands, additions, history }
    }

    /// An event comes after a random amount of work, so that a slow machine gets as many.
    pub(super) fn run(mut self, steps_between_events: usize) -> History {
        (0..BATCHES).for_each(|batch| self.start(batch));
        let stride = 2 * steps_between_events as u64 * LOG_LINE;
        let (mut next_event, mut stirred, mut deck) = (0, (0, Instant::now()), Vec::new());
        while !self.fleets.is_empty() || !self.errands.is_empty() {
            let logged = fs::metadata(self.site.path("home/steps")).map_or(0, |log| log.len());
            if logged > stirred.0 {
                stirred = (logged, Instant::now());
            }
            assert!(
                stirred.1.elapsed() < PATIENCE,
                "stuck: {:#?}",
                procfs::processes_in(self.site)
            );
            if logged >= next_event {
                next_event = logged + 1 + self.random.u64(..stride);
                if deck.is_empty() {
                    deck = Event::DECK.to_vec();
                    self.random.shuffle(&mut deck);
                }
                // Or it would always come just as an agent or a check begins.
                sleep(Duration::from_millis(self.random.u64(..60)));
                let event = deck.pop().unwrap();
                if self.bring_about(event) {
                    self.count(event);
                }
            }
            self.tend_errands();
            self.tend_fleets();
            sleep(Duration::from_millis(10));
        }
        self.history
    }

    fn count(&mut self, event: Event) {
        *self.history.events.entry(event).or_default() += 1;
    }

    /// Says whether it has taken place. That of an errand is not known until the errand ends.
    fn bring_about(&mut self, event: Event) -> bool {
        let Some(&batch) = self.random.choice(self.fleets.keys()) else { return false };
        match event {
            Event::Kill => return self.kill_and_restart(batch),
            Event::Blackout => return self.black_out(),
            Event::CtrlZ => return self.suspend(batch, Signal::TSTP),
            Event::Sigstop => return self.suspend(batch, Signal::STOP),
            Event::Commit => return self.person.commit(),
            Event::Switch => return self.person.switch_branch(),
            Event::Stash => return self.person.stash(),
            Event::Gc => return self.person.collect_garbage(),
            Event::Pause => self.send(Errand::Pause, &["pause", &name(batch)]),
            Event::Add => self.add(batch),
            Event::Steer => self.steer(),
        }
        false
    }

    /// Begins a batch, or continues it in either of the two ways.
    fn start(&mut self, batch: usize) {
        let (file, into, batch_name) = (format!("../{batch}.jsonl"), target(batch), name(batch));
        let mut args = vec!["resume", &batch_name];
        if self.is_finished(batch).is_none() || self.random.bool() {
            args = vec!["batch", &file, "--name", &batch_name, "--into", &into];
            args.extend(["--setup", SETUP, "--check", ". ~/check.sh"]);
            args.extend(OPTIONS.split_whitespace());
        }
        self.started += 1;
        assert!(self.started < 100 + 10 * self.jobs.len(), "batch {batch} never finishes");
        let name = self.started.to_string();
        let process = self.site.launch(&name, &args);
        self.fleets.insert(batch, Fleet { name, process, suspended_until: None });
    }

    /// It is `None` until the store has the batch.
    fn is_finished(&self, batch: usize) -> Option<bool> {
        self.ask("SELECT finished_at IS NOT NULL FROM batches WHERE name = ?", &name(batch))
    }

    fn ask<T: rusqlite::types::FromSql>(&self, sql: &str, value: &str) -> Option<T> {
        let flags = rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY;
        let path = self.site.path("state/store/fleet.db");
        let store = rusqlite::Connection::open_with_flags(path, flags).ok()?;
        store.query_row(sql, [value], |row| row.get(0)).ok()
    }

    /// Says whether the fleet was still running.
    fn kill(&mut self, batch: usize) -> bool {
        let Fleet { name, process, .. } = self.fleets.remove(&batch).unwrap();
        let ran = process.kill();
        if ran.code.is_some() {
            assert_ended_well(&ran);
            return false;
        }
        self.history.killed.insert(name)
    }

    /// At times the next fleet is killed too, while it takes over.
    fn kill_and_restart(&mut self, batch: usize) -> bool {
        let was_running = self.kill(batch);
        self.start(batch);
        if self.random.u8(..3) == 0 {
            sleep(Duration::from_millis(self.random.u64(..200)));
            self.kill(batch);
            self.start(batch);
        }
        was_running
    }

    fn black_out(&mut self) -> bool {
        let batches = Vec::from_iter(self.fleets.keys().copied());
        for &batch in &batches {
            self.kill(batch);
        }
        self.site.until_no_process_is_left();
        let has_pruned = self.person.prune_every_loose_end();
        batches.into_iter().for_each(|batch| self.start(batch));
        has_pruned
    }

    fn suspend(&mut self, batch: usize, signal: Signal) -> bool {
        let fleet = self.fleets.get_mut(&batch).unwrap();
        if fleet.suspended_until.is_some() || fleet.process.has_ended() {
            return false;
        }
        fleet.process.signal(signal);
        fleet.suspended_until =
            Some(Instant::now() + Duration::from_millis(self.random.u64(..600)));
        true
    }

    fn add(&mut self, batch: usize) {
        let is_adding = self.is_adding(batch);
        if let Some(file) = self.additions[batch].front().cloned()
            && !is_adding
            && self.is_finished(batch).is_some()
        {
            self.send(Errand::Add(batch), &["batch", &file, "--name", &name(batch), "--add"]);
        }
    }

    fn is_adding(&self, batch: usize) -> bool {
        self.errands.iter().any(|(errand, _)| matches!(errand, Errand::Add(to) if *to == batch))
    }

    /// Sends a message to a job that has just taken a step. It may be running, being checked or done.
    fn steer(&mut self) {
        let steps = self.site.read("home/steps");
        let mut latest =
            steps.lines().rev().filter_map(|line| line.split_once(' ')?.0.parse().ok());
        let is_told = |job: usize| {
            self.history.told.contains(&job)
                || self.errands.iter().any(|it| matches!(it.0, Errand::Steer(to) if to == job))
        };
        // A message in the middle of a merge's repair may rightly use up that repair.
        let is_fit = |job: &Job| job.status == "ok" && !job.is_paired() && !is_told(job.number);
        let Some(job) = latest.find(|job: &usize| is_fit(&self.jobs[*job])) else { return };
        let sql = "SELECT id FROM jobs WHERE label = ? AND root IS NULL";
        let Some(id) = self.ask::<String>(sql, &job.to_string()) else { return };
        self.send(Errand::Steer(job), &["resume", &id, "Say that you were told", "--now", "-d"]);
    }

    fn send(&mut self, errand: Errand, args: &[&str]) {
        self.errands.push((errand, self.site.launch("errand", args)));
    }

    fn tend_errands(&mut self) {
        let ended = Vec::from_iter(self.errands.extract_if(.., |(_, it)| it.has_ended()));
        for (errand, process) in ended {
            let ran = process.finish();
            match errand {
                Errand::Add(batch) => {
                    ran.ok();
                    self.additions[batch].pop_front();
                    self.count(Event::Add);
                    if !self.fleets.contains_key(&batch) {
                        self.start(batch);
                    }
                }
                // Either is refused if nothing is running the batch just then.
                _ if ran.code == Some(2) => {}
                Errand::Pause => {
                    ran.ok();
                    self.count(Event::Pause);
                }
                Errand::Steer(job) => {
                    ran.ok();
                    self.history.told.insert(job);
                    self.count(Event::Steer);
                }
            }
        }
    }

    fn tend_fleets(&mut self) {
        let ended = Vec::from_iter(self.fleets.extract_if(.., |_, it| it.process.has_ended()));
        for fleet in self.fleets.values_mut() {
            fleet.suspended_until.take_if(|until| *until < Instant::now());
            // Each time, since a fleet stops itself only some time after Ctrl-Z.
            if fleet.suspended_until.is_none() && is_stopped(fleet.process.id()) {
                fleet.process.signal(Signal::CONT);
            }
        }
        for (batch, fleet) in ended {
            assert_ended_well(&fleet.process.finish());
            if self.is_finished(batch) == Some(true) && self.additions[batch].is_empty() {
                continue;
            }
            self.add(batch);
            if !self.is_adding(batch) {
                self.start(batch);
            }
        }
    }
}

pub(super) fn name(batch: usize) -> String {
    format!("batch-{batch}")
}

/// The branch that a batch is merged into.
pub(super) fn target(batch: usize) -> String {
    format!("merged/{batch}")
}

/// It exits with 1 if it was paused, or has a job that failed.
#[track_caller]
pub(super) fn assert_ended_well(ran: &Ran) {
    let is_error = |line: &str| line.starts_with("error") && !line.ends_with("it was paused");
    let has_error = ran.stderr.lines().any(is_error);
    assert!(matches!(ran.code, Some(0 | 1)) && !has_error, "{:?}:\n{}", ran.code, ran.stderr);
}

fn is_stopped(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") T "))
}
