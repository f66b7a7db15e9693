//! Holds jobs back until their parents are `ok`, and skips those whose parents are not.

use std::sync::Arc;

use fleet_core::{Event, Outcome, Status, Workspace, batch::Graph, text};

use super::{
    Accepted, Engine, Session,
    family::{Effect, Family},
};
use crate::{
    Result,
    error::refuse,
    ids::JobId,
    step::{Parents, Signal},
    store::JobRow,
    submit::batch::fingerprints,
};

impl Engine {
    /// Stores a batch's edges, and takes the jobs that have to wait out of their lanes.
    pub(super) fn link_batch(
        &mut self,
        session: &mut Session,
        graph: &Arc<Graph>,
        Accepted { row, continues, jobs, carried_over, .. }: &Accepted,
    ) -> Result<()> {
        self.store.save_lineup(row.seq, jobs, graph)?;
        if !graph.has_edges() {
            return if *continues { self.store.clear_parents(row.seq) } else { Ok(()) };
        }
        for (job, parents) in jobs.iter().zip(fingerprints(graph, jobs)) {
            self.store.set_parents(*job, parents)?;
        }
        let family = Family::new(jobs.clone(), graph.clone(), |job| carried_over.contains(&job));
        session.queue.hold(|job| family.waits(job));
        // A job that waits must not take a tree that its parent needs.
        session.half_done.retain(|ticket| !family.waits(ticket.job));
        session.family = Some(family);

        for &job in jobs.iter().filter(|job| carried_over.contains(job)) {
            if let Some((id, status)) = self.store.row_status(job)? {
                self.follow(session, job, &id, status)?;
            }
        }
        Ok(())
    }

    /// Acts on a job's outcome for those that come after it.
    pub(super) fn pass_on(
        &mut self,
        session: &mut Session,
        row: &JobRow,
        status: Status,
    ) -> Result<()> {
        if !row.record.life.state.is_final() {
            return Ok(());
        }
        self.follow(session, row.seq, row.label.as_deref().unwrap_or_default(), status)
    }

    pub(super) fn follow(
        &mut self,
        session: &mut Session,
        job: JobId,
        id: &str,
        status: Status,
    ) -> Result<()> {
        match session.family.as_mut().and_then(|family| family.end(job, id, status)) {
            Some(Effect::Start(jobs)) => jobs.into_iter().for_each(|it| session.queue.release(it)),
            // The list has every descendant, so skipping one of them skips nothing more.
            Some(Effect::Skip(jobs, cause)) => {
                for skipped in jobs {
                    if let Some(ticket) = session.queue.take_held(skipped) {
                        self.store.set_skipped_for(skipped, job)?;
                        self.turn_away(session, ticket, cause.clone())?;
                    }
                }
            }
            None => {}
        }
        Ok(())
    }

    /// Tells whoever has made a row `ok` outside its batch that jobs were skipped for it.
    pub(super) fn mention_skipped(
        &mut self,
        session: &Session,
        row: &JobRow,
        outcome: &Outcome,
    ) -> Result<()> {
        if session.batch.is_some() || !outcome.is_ok() {
            return Ok(());
        }
        let skipped = self.store.count_skipped_for(row.root.unwrap_or(row.seq))?;
        if skipped > 0 {
            let jobs = text::count(skipped, "skipped job");
            let text = format!("running its batch again goes on with the {jobs} after it");
            self.outbox.publish(&session.outlet, Signal::Event(Event::Note { text }));
        }
        Ok(())
    }

    pub(super) fn parents_of(&self, session: &mut Session, job: JobId) -> Result<Parents> {
        match &mut session.family {
            Some(family) => family.parents(&self.store, job),
            None => Ok(Parents::default()),
        }
    }

    /// The family of a row that is continued outside its batch. It is refused if it could not start.
    pub(super) fn family_of(&self, row: &JobRow) -> Result<Option<Family>> {
        let Some(batch) = row.batch else { return Ok(None) };
        if !self.store.has_parents(row.seq)? {
            return Ok(None);
        }
        let family = Family::at_rest(self.store.lineup(batch)?);
        for parent in family.parent_rows(row.seq) {
            if !matches!(self.store.row_status(parent)?, Some((_, Status::Ok))) {
                let parent = self.store.job(parent)?;
                let id = text::clip(parent.label.as_deref().unwrap_or_default(), 80);
                refuse!("job {} comes after `{id}` (job {}), which is not ok", row.id, parent.id);
            }
        }
        Ok(Some(family))
    }

    /// Refuses a follow-up whose outcome would count for a row whose own task has not ended.
    pub(super) fn check_can_follow(&self, root: &JobRow) -> Result<()> {
        let has_parents = self.store.has_parents(root.seq)?;
        if root.batch.is_none() && !has_parents {
            return Ok(());
        }
        let has_begun = match self.store.spec(root.spec)?.workspace() {
            Workspace::Worktree => root.record.worktree.is_some(),
            _ => root.record.started_at.is_some(),
        };
        let standing = self.store.job(self.store.standing_job(root.seq)?)?;
        let lack = if !has_begun {
            "has not begun"
        } else if !root.record.life.state.is_final() && !standing.record.life.state.is_final() {
            "has not finished"
        } else {
            return Ok(());
        };
        refuse!(
            "job {} {lack}, and a message would take the place of its task; resume it or its batch with no message first",
            root.id
        )
    }
}
