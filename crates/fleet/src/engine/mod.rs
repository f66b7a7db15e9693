//! The engine: one thread, and the only writer of the store.
//!
//! It works in ticks. A tick takes every [`Command`] that has arrived, lets the scheduler fill the
//! free slots, and commits all of it in one transaction. Only then do agents start and answers go
//! out, so nothing is ever seen that a crash could take back.
//!
//! It decides nothing about a job. `fleet_core::schedule` says where one runs, and
//! `fleet_core::lifecycle` what happens to it next; the engine carries that out.

mod accounts;
mod after;
mod batches;
mod catalogs;
mod check_line;
mod checks;
mod command;
mod deadline;
mod family;
mod history;
mod jobs;
mod launch;
mod leases;
mod locks;
mod messages;
mod outbox;
mod parking;
mod presence;
mod queue;
mod retelling;
mod routing;
mod session;
mod settle;
mod start;
mod steering;
mod stops;
mod suspension;
mod talking;
mod telemetry;

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use accounts::{Accounts, Slot};
use catalogs::Catalogs;
use checks::RunningCheck;
pub(crate) use command::{Closing, Command, Mailbox, Reply};
use fleet_core::{batch::Halt, time::between};
use fleet_process::awake::Awake;
use jiff::{Timestamp, ZonedDateTime, tz::TimeZone};
use launch::Attempt;
use locks::Locks;
pub(crate) use messages::{
    Accepted, LeaseAnswer, LeaseEnd, LeaseRequest, Probe, Refetch, Rival, Routed, Routing, View,
};
use outbox::Outbox;
use presence::Presence;
pub(crate) use retelling::retell;
use session::Session;
use suspension::Motion;

use crate::{
    Error, Result,
    ids::{CallerId, HolderId, JobId},
    setup::Setup,
    step::Signal,
    store::Store,
};

/// How often to look for other processes' changes: while one of them could free a slot that a job
/// here waits for, and otherwise. Timers also go by these looks, and so by the wall clock.
const EAGER_POLL: Duration = Duration::from_millis(10);
const LAZY_POLL: Duration = Duration::from_millis(200);
/// How long another process may hold the store before callers are told what they are waiting for.
const QUIET_WAIT: Duration = Duration::from_secs(5);

pub(crate) struct Engine {
    setup: Arc<Setup>,
    store: Store,
    mailbox: Mailbox,
    presence: Presence,
    accounts: Accounts,
    catalogs: Catalogs,
    locks: Locks,
    outbox: Outbox,
    sessions: BTreeMap<CallerId, Box<Session>>,
    attempts: HashMap<JobId, Attempt>,
    checks: HashMap<JobId, RunningCheck>,
    leases: HashMap<CallerId, Slot>,
    /// The time of this tick.
    now: Timestamp,
    /// Found when it is first needed, since that walks the system's whole database of zones.
    zone: OnceCell<TimeZone>,
    /// The store's count of other processes' commits, when their changes were last loaded.
    loaded_version: Option<i64>,
    /// Whether the store may hold something that has been asked of this fleet, such as a stop.
    may_have_requests: bool,
    has_shortened_log: bool,
    is_winding_down: bool,
    alarm: Alarm,
    motion: Motion,
    /// When it was last suspended. What it asked before then may be long out of date.
    suspended_at: Option<Timestamp>,
    awake: Option<Awake>,
}

/// What brings on a tick when no command does.
#[derive(Default)]
struct Alarm {
    /// When a decision could change by itself.
    review_at: Option<Timestamp>,
    /// Whether a job waits for something that another process may hold.
    awaits_others: bool,
}

impl Alarm {
    fn set(&mut self, at: Option<Timestamp>) {
        self.review_at = self.review_at.into_iter().chain(at).min();
    }
}

impl Engine {
    pub(crate) fn spawn(setup: Arc<Setup>) -> Result<Mailbox> {
        let (mailbox, inbox) = Mailbox::open();
        let store = Store::open_to_write(&setup.host)?;
        let engine = Self {
            mailbox: mailbox.clone(),
            presence: Presence::open(&setup.host)?,
            accounts: Accounts::new(&setup),
            catalogs: Catalogs::new(&setup),
            locks: Locks::new(&setup.host),
            outbox: Outbox::new(store.durability()),
            sessions: BTreeMap::new(),
            attempts: HashMap::new(),
            checks: HashMap::new(),
            leases: HashMap::new(),
            now: setup.host.now(),
            zone: OnceCell::new(),
            loaded_version: None,
            may_have_requests: false,
            has_shortened_log: false,
            is_winding_down: false,
            alarm: Alarm::default(),
            motion: Motion::default(),
            suspended_at: None,
            awake: None,
            store,
            setup,
        };
        std::thread::spawn(move || engine.serve(&inbox));
        Ok(mailbox)
    }

    fn serve(mut self, inbox: &mpsc::Receiver<command::Envelope>) {
        let mut commands = Vec::new();
        let mut last_tick = Instant::now();
        let mut last_command = Instant::now();
        loop {
            let first = match self.pause(last_command) {
                _ if self.is_suspended() => inbox.recv().ok(),
                _ if !commands.is_empty() => None,
                Some(pause) => inbox.recv_timeout(pause).ok(),
                None => inbox.recv().ok(),
            };
            let mut closer = None;
            for envelope in first.into_iter().chain(inbox.try_iter()) {
                last_command = Instant::now();
                self.outbox.use_runtime(envelope.runtime);
                match envelope.command {
                    Command::Close(reply) => closer = Some(reply),
                    // A suspension that the store kept waiting is over before it began.
                    Command::Resume => {
                        commands.retain(|command| !matches!(command, Command::Suspend { .. }));
                        self.resume();
                        commands.push(Command::Resume);
                    }
                    command => commands.push(command),
                }
            }
            let has_work = !self.is_suspended() && (!commands.is_empty() || self.is_due());
            match has_work.then(|| self.begin()) {
                Some(Ok(false)) => self.wait_for_store(&commands, last_tick),
                Some(begun) => {
                    self.tick(begun.map(drop), std::mem::take(&mut commands));
                    last_tick = Instant::now();
                }
                None => last_tick = Instant::now(),
            }
            self.stay_awake_while_busy();
            if let Some(reply) = closer {
                self.abandon(&Error::Closed);
                drop(self.store);
                let closing = Closing { tasks: self.outbox.close(), presence: self.presence };
                // Nobody listens when the fleet was dropped. Its tasks still end, as `closing` goes.
                let _ = reply.send(closing);
                return;
            }
        }
    }

    fn stay_awake_while_busy(&mut self) {
        if self.sessions.is_empty() || self.is_suspended() {
            self.awake = None;
        } else if self.awake.is_none() {
            self.awake = self.setup.stay_awake();
        }
    }

    fn is_suspended(&self) -> bool {
        matches!(self.motion, Motion::Suspended(_))
    }

    /// Whether only a command can bring work. A merge's children are frozen too, and it has no session.
    fn is_idle(&self) -> bool {
        self.sessions.is_empty() && !matches!(self.motion, Motion::Resuming { .. })
    }

    /// How long to wait for a command; `None` for as long as it takes.
    fn pause(&self, last_command: Instant) -> Option<Duration> {
        if self.is_idle() {
            return None;
        }
        let mut pause = LAZY_POLL;
        if self.alarm.awaits_others && self.has_company() {
            // A long wait costs next to nothing, and is late by only a small part of its length.
            pause = (last_command.elapsed() / 50).clamp(EAGER_POLL, LAZY_POLL);
        }
        if let Some(at) = self.alarm.review_at {
            pause = pause.min(between(self.setup.host.now(), at));
        }
        Some(pause)
    }

    fn is_due(&self) -> bool {
        let now = self.setup.host.now();
        let has_news = || {
            self.store.version().ok() != self.loaded_version
                || self.presence.is_roll_call_due() && self.has_company()
        };
        let was_set_back = now < self.now;
        !self.is_idle()
            && (was_set_back || self.alarm.review_at.is_some_and(|at| at <= now) || has_news())
    }

    /// While another process holds the store, agents go on and their answers wait in the queue of
    /// commands. A stop must not wait with them.
    fn wait_for_store(&mut self, commands: &[Command], since: Instant) {
        for command in commands {
            match command {
                Command::Halt { caller, halt: Halt::Stopped } => self.halt(*caller, Halt::Stopped),
                Command::WindDown { halt, .. } => self.halt_all(*halt),
                _ => {}
            }
        }
        if since.elapsed() > QUIET_WAIT {
            for session in self.sessions.values_mut() {
                session.note_at_once("waiting for another process, which is holding fleet's store");
            }
        }
    }

    /// Takes the write lock, and loads what other processes have changed. It is false if one of them
    /// has the lock.
    fn begin(&mut self) -> Result<bool> {
        self.presence.join()?;
        if !self.store.try_begin()? {
            return Ok(false);
        }
        self.now = self.setup.host.now();
        let is_first = self.loaded_version.is_none();
        let version = Some(self.store.version()?);
        if version != self.loaded_version {
            self.store.check_format()?;
            self.accounts.load(&self.store)?;
            self.locks.load(&self.store)?;
            self.loaded_version = version;
            self.may_have_requests = !is_first;
        }
        if is_first || self.presence.is_roll_call_due() {
            self.release_the_dead()?;
        }
        Ok(true)
    }

    fn tick(&mut self, mut health: Result<()>, commands: Vec<Command>) {
        for command in commands {
            health = self.obey(command, health);
        }
        let committed = health.and_then(|()| {
            if std::mem::take(&mut self.may_have_requests) {
                self.steer_batches()?;
                self.pass_on_messages()?;
                self.obey_stored_stops()?;
            }
            self.alarm = Alarm::default();
            self.thaw_when_ready();
            if matches!(self.motion, Motion::Running) {
                self.fill_slots()?;
            }
            self.close_sessions()?;
            self.accounts.save(&self.store, self.now)?;
            self.store.commit()
        });
        if let Err(error) = &committed {
            self.abandon(error);
            self.start_afresh();
        }
        self.outbox.deliver(&committed, &self.presence);
        // While the first agent starts, nobody is waiting for this thread.
        if !self.attempts.is_empty() && !self.has_shortened_log {
            self.has_shortened_log = true;
            self.store.shorten_log();
        }
    }

    /// Gives up all work. The store still has every job as it was, ready to be continued.
    fn abandon(&mut self, error: &Error) {
        self.motion = Motion::Running;
        self.attempts.clear();
        self.checks.clear();
        self.leases.clear();
        self.outbox.abort();
        for session in std::mem::take(&mut self.sessions).into_values() {
            self.outbox.publish(&session.outlet, Signal::Failed(error.clone()));
        }
    }

    /// Goes on as a new fleet after a failed tick. The old one's claims are freed as a dead process's
    /// are, once its tasks have ended.
    fn start_afresh(&mut self) {
        self.store.roll_back();
        self.presence.leave();
        self.catalogs = Catalogs::new(&self.setup);
        self.loaded_version = None;
    }

    /// The other fleets that hold a slot, a probe or a lock.
    fn company(&self) -> impl Iterator<Item = HolderId> {
        let holders = self.accounts.holders().chain(self.locks.holders());
        holders.chain(self.catalogs.fetchers()).filter(|&holder| holder != self.presence.id())
    }

    fn has_company(&self) -> bool {
        self.company().next().is_some()
    }

    fn release_the_dead(&mut self) -> Result<()> {
        let company = BTreeSet::from_iter(self.company());
        for holder in self.presence.call_roll(company) {
            tracing::info!(holder = holder.0, "releasing what a dead fleet held");
            self.accounts.release(holder, self.now);
            self.locks.forget(holder);
            self.catalogs.forget(holder);
            self.store.release_holder(holder, self.now)?;
        }
        Ok(())
    }

    /// Lends out a session, so that it and the engine can be changed together.
    fn with_session<T>(
        &mut self,
        caller: CallerId,
        work: impl FnOnce(&mut Self, &mut Session) -> T,
    ) -> T {
        let mut session = self.sessions.remove(&caller).expect("a session outlives its jobs");
        let result = work(self, &mut session);
        self.sessions.insert(caller, session);
        result
    }

    fn local_time(&self) -> ZonedDateTime {
        self.now.to_zoned_datetime(self.zone.get_or_init(|| self.setup.host.zone(None)).clone())
    }
}
