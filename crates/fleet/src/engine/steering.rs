//! Pausing a batch and adding jobs to it, from any process.
//!
//! Both are written to the store, where the fleet that runs the batch finds them at its next tick.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use fleet_core::lifecycle::Life;

use super::{Engine, Session, family::Family, queue::Ticket};
use crate::{
    Result,
    error::refuse,
    ids::{BatchId, HolderId, JobId},
    step::Signal,
    store::Lineup,
    submit::batch::{Addition, fingerprints},
    workspace::Pins,
};

impl Engine {
    fn runner_of(&self, batch: BatchId) -> Result<Option<HolderId>> {
        Ok(self.store.batch(batch)?.holder.filter(|&holder| self.presence.others.is_alive(holder)))
    }

    /// Pauses a batch, and says whether any fleet is running it.
    pub(super) fn pause_batch(&mut self, batch: BatchId) -> Result<bool> {
        let is_running = self.runner_of(batch)?.is_some();
        if is_running {
            self.store.set_paused(batch, true)?;
            self.may_have_requests = true;
        }
        Ok(is_running)
    }

    /// Stores the new jobs, and says whether a fleet will run them. It is `None` if the
    /// batch has changed since they were checked.
    pub(super) fn add_jobs(&mut self, addition: &Addition, pins: Pins) -> Result<Option<bool>> {
        let Addition { run, checked, new } = addition;
        if checked.is_behind(&self.store, *run)? {
            return Ok(None);
        }
        let runner = self.runner_of(*run)?;
        let is_running = runner.is_some() && !self.store.is_paused(*run)?;
        if *new == 0 {
            return Ok(Some(is_running));
        }
        let pins = pins.after(&self.store.batch(*run)?.pins);
        self.store.pin_batch(*run, &pins)?;
        let Lineup { mut jobs, graph: before } = self.store.lineup(*run)?;
        let old_prints = fingerprints(&before, &jobs);
        let mut specs = HashMap::new();
        let first_new = jobs.len();
        for index in first_new..checked.batch.entries.len() {
            let variant = checked.batch.entries[index].variant;
            let spec = match specs.get(&variant) {
                Some(spec) => *spec,
                None => self.store.intern_spec(checked.pinned_spec(variant, &pins)?)?,
            };
            specs.insert(variant, spec);
            let job = self.store.next_job_id()?;
            self.store.insert_job(job, &checked.new_job(index, *run, spec), runner, self.now)?;
            jobs.push(job);
        }

        let graph = &checked.prepared.graph;
        for (place, parents) in fingerprints(graph, &jobs).into_iter().enumerate() {
            if parents == old_prints.get(place).copied().unwrap_or_default() {
                continue;
            }
            let row = self.store.job(jobs[place])?;
            if row.record.started_at.is_some() {
                refuse!(
                    "job {} has begun, and its `after` matches a job that is being added",
                    row.id
                );
            }
            self.store.set_parents(row.seq, parents)?;
        }
        self.store.save_lineup(*run, &jobs, graph)?;
        checked.define(&self.setup, &self.store, *run, &jobs, first_new)?;
        self.store.reopen_batch(*run)?;
        self.may_have_requests = true;
        Ok(Some(is_running))
    }

    /// Takes in what has been asked of the batches that this fleet runs.
    pub(super) fn steer_batches(&mut self) -> Result<()> {
        let batches = self.sessions.iter().filter_map(|(caller, it)| Some((*caller, it.batch?)));
        for (caller, batch) in Vec::from_iter(batches) {
            self.with_session(caller, |engine, session| {
                session.is_paused = engine.store.is_paused(batch)?;
                if session.is_paused {
                    let note = "paused; letting the running jobs finish".to_owned();
                    session.note(&mut engine.outbox, note);
                }
                engine.take_added_jobs(session, batch)
            })?;
        }
        Ok(())
    }

    fn take_added_jobs(&mut self, session: &mut Session, batch: BatchId) -> Result<()> {
        let added = self.store.jobs_from(batch, session.first_unknown)?;
        let Some(&(last, _)) = added.last() else { return Ok(()) };
        session.first_unknown = last.next();
        let jobs = Vec::from_iter(added.iter().map(|(job, _)| *job));
        self.outbox.publish(&session.outlet, Signal::Added(jobs));
        let mut specs = HashMap::new();
        for (job, stored) in added {
            let spec = match specs.get(&stored) {
                Some(spec) => Arc::clone(spec),
                None => Arc::new(self.store.spec(stored)?),
            };
            specs.insert(stored, spec.clone());
            let ticket = Ticket { job, spec, stored, conversation: None };
            session.checks.try_first(&ticket);
            self.enqueue(session, ticket, &Life::default());
        }
        self.relink(session, self.store.lineup(batch)?)
    }

    /// Gives a session a graph that has grown, and tells the new graph of each job that has ended.
    fn relink(&mut self, session: &mut Session, Lineup { jobs, graph }: Lineup) -> Result<()> {
        if !graph.has_edges() {
            return Ok(());
        }
        let mut ended = Vec::new();
        for &job in &jobs {
            ended.extend(self.store.row_status(job)?.map(|end| (job, end)));
        }
        let ended_jobs: HashSet<JobId> = ended.iter().map(|(job, _)| *job).collect();
        let family = Family::new(jobs, Arc::new(graph), |job| ended_jobs.contains(&job));
        session.queue.hold(|job| family.waits(job));
        session.family = Some(family);
        for (job, (id, status)) in ended {
            self.follow(session, job, &id, status)?;
        }
        Ok(())
    }
}
