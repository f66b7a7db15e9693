//! The dispatcher: one thread that owns the store and decides what runs.
//!
//! It works in ticks. A tick takes every message that has arrived, lets the scheduler fill the free
//! slots, and commits all of it in one transaction. Only then do agents start and outcomes go out,
//! so nothing is ever seen that a crash could take back.

mod board;
mod catalogs;
mod half_done;
mod launch;
mod mailbox;
mod outlet;
mod queue;
mod refusal;
mod remedy;
mod session;
mod settle;
mod start;

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

pub(crate) use board::{Board, Probe};
use fleet_core::{Failure, schedule::Waiter, time::between};
use jiff::Timestamp;
use launch::Running;
pub(crate) use mailbox::Mailbox;
use mailbox::Message;
pub(crate) use outlet::{Outlet, Signal, Signals};
pub(crate) use queue::Ticket;
pub use session::Halt;
pub(crate) use session::{Rules, Session, WAITING};
pub(crate) use start::{busy_accounts, describe, obstruction};

use crate::{Error, Result, builder::Setup};

/// How often to look for other processes' changes: while one of them could free a slot that a job
/// here waits for, and otherwise. Timers also go by these looks, and so by the wall clock.
const EAGER_POLL: Duration = Duration::from_millis(10);
const LAZY_POLL: Duration = Duration::from_millis(200);

pub(crate) struct Dispatcher {
    pub(crate) board: Board,
    sessions: BTreeMap<u64, Session>,
    sessions_opened: u64,
    running: HashMap<i64, Running>,
    has_started_any: bool,
    /// When a tick is due even if nothing is heard.
    review_at: Option<Timestamp>,
    /// Whether a job waits for something that another process may hold.
    queued: bool,
    /// When a caller or a job of this process last had something to say.
    heard_at: Instant,
    /// For each account whose slots a job here waits for, the most urgent such job.
    in_line: HashMap<usize, Waiter>,
}

impl Dispatcher {
    pub(crate) fn spawn(setup: Arc<Setup>) -> Result<Mailbox> {
        let (mailbox, inbox) = Mailbox::open();
        let dispatcher = Self {
            board: Board::open(setup, mailbox.clone())?,
            sessions: BTreeMap::new(),
            sessions_opened: 0,
            running: HashMap::new(),
            has_started_any: false,
            review_at: None,
            queued: false,
            heard_at: Instant::now(),
            in_line: HashMap::new(),
        };
        std::thread::spawn(move || dispatcher.serve(&inbox));
        Ok(mailbox)
    }

    fn serve(mut self, inbox: &mpsc::Receiver<Message>) {
        let closed = loop {
            let first = match self.pause() {
                Some(pause) => inbox.recv_timeout(pause).ok(),
                None => inbox.recv().ok(),
            };
            let mut messages: Vec<Message> = first.into_iter().chain(inbox.try_iter()).collect();
            let close = messages.iter().position(|message| matches!(message, Message::Close(_)));
            let close = close.map(|index| messages.remove(index));
            if !messages.is_empty() {
                self.heard_at = Instant::now();
            }
            if !messages.is_empty() || self.is_due() {
                self.tick(messages);
            }
            if let Some(Message::Close(closed)) = close {
                break closed;
            }
        };
        self.abandon(&Error::Closed);
        drop(self);
        drop(closed);
    }

    fn pause(&self) -> Option<Duration> {
        // A long wait costs next to nothing, and is late by only a small part of its length.
        let eager = (self.heard_at.elapsed() / 50).clamp(EAGER_POLL, LAZY_POLL);
        let poll = if self.queued && self.board.has_company() { eager } else { LAZY_POLL };
        let until_review = self.review_at.map(|at| between(self.board.setup.host.now(), at));
        (!self.sessions.is_empty()).then(|| until_review.map_or(poll, |pause| pause.min(poll)))
    }

    fn is_due(&self) -> bool {
        let now = self.board.setup.host.now();
        let set_back = now < self.board.now;
        !self.sessions.is_empty()
            && (set_back || self.review_at.is_some_and(|at| at <= now) || self.board.is_stale())
    }

    fn tick(&mut self, messages: Vec<Message>) {
        let mut result = self.board.begin();
        let mut replies = Vec::new();
        for message in messages {
            match message {
                Message::Call(runtime, call) => {
                    self.board.runtime = runtime.or(self.board.runtime.take());
                    let (done, reply) = call(result.map(|()| &mut *self));
                    result = done;
                    replies.push(reply);
                }
                Message::Update(job, update) => {
                    result = result.and_then(|()| self.take_update(job, update))
                }
                Message::Close(_) => {}
            }
        }
        let result = result.and_then(|()| self.finish_tick());
        if let Err(error) = &result {
            self.abandon(error);
            self.board.recover();
        }
        replies.into_iter().for_each(|reply| reply(result.clone()));
        // While the first agent starts, nobody is waiting for this thread.
        if !self.running.is_empty() && !std::mem::replace(&mut self.has_started_any, true) {
            self.board.store.shorten_log();
        }
    }

    fn finish_tick(&mut self) -> Result<()> {
        self.obey_stops()?;
        self.fill_slots()?;
        self.close_sessions()?;
        self.board.commit()
    }

    /// Gives up all work. The store still has every job as it was, ready to be continued.
    fn abandon(&mut self, error: &Error) {
        self.running.clear();
        self.board.abort_tasks();
        for session in std::mem::take(&mut self.sessions).into_values() {
            self.board.publisher.send(&session.outlet, Signal::Failed(error.clone()));
        }
    }

    pub(crate) fn open_session(&mut self, session: Session) -> u64 {
        self.sessions_opened += 1;
        self.sessions.insert(self.sessions_opened, session);
        self.sessions_opened
    }

    /// Starts no more of a session's jobs and, if `halt` says so, stops those that run.
    pub(crate) fn halt(&mut self, id: u64, halt: Halt) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        session.halt(halt);
        if halt == Halt::Stopped {
            self.running
                .values()
                .filter(|running| running.session == id)
                .for_each(|running| running.interrupt(Failure::stopped()));
        }
    }

    /// Carries out what `fleet stop` has asked for, here or in another process.
    fn obey_stops(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.board.may_have_stops) {
            return Ok(());
        }
        for (job, batch) in self.board.store.take_stops(self.board.holder())? {
            let of_batch =
                self.sessions.iter().find(|(_, session)| batch.is_some() && session.batch == batch);
            match (job, of_batch) {
                (Some(job), _) => self.stop_job(job)?,
                (None, Some((&id, _))) => self.halt(id, Halt::Stopped),
                (None, None) => {}
            }
        }
        Ok(())
    }

    fn stop_job(&mut self, job: i64) -> Result<()> {
        if let Some(running) = self.running.get(&job) {
            running.interrupt(Failure::stopped());
        } else if let Some(session) =
            self.sessions.values_mut().find_map(|s| s.queue.remove(job).then_some(s))
        {
            let spec = self.board.store.spec(self.board.store.job(job)?.spec)?;
            session.give_up(&mut self.board, job, &spec, Failure::stopped())?;
        }
        Ok(())
    }

    fn close_sessions(&mut self) -> Result<()> {
        let over: Vec<_> =
            self.sessions.iter().filter(|(_, s)| s.is_over()).map(|(id, _)| *id).collect();
        for id in over {
            self.sessions.get_mut(&id).expect("it was just listed").close(&mut self.board)?;
            self.sessions.remove(&id);
        }
        Ok(())
    }
}
