//! One merge, from its first round to its last.

use std::collections::{HashMap, HashSet};

use fleet_core::{
    FailureKind,
    merge::{Landing, LeftOutCause, Merge},
};
use jiff::Timestamp;

use super::{
    MergeRequest, Stop,
    ground::Ground,
    repair::Repairer,
    survey::{Row, Survey},
};
use crate::{
    Error, Result,
    client::Fleet,
    engine::Command,
    ids::JobId,
    store::{MergeWrite, RowRecord, Setback},
    workspace::merging::Merger,
};

/// How often a merge begins again because someone else has moved the branch.
const RESTARTS: usize = 10;

pub(super) struct Merging<'a> {
    pub(super) fleet: &'a Fleet,
    pub(super) request: &'a MergeRequest,
    pub(super) ground: &'a Ground,
    pub(super) summary: Merge,
    started_at: Timestamp,
    /// The latest commit that has passed the check.
    pub(super) passed: Option<String>,
    /// The rows that could not land. They are not tried again in every round.
    pub(super) rejected: HashMap<JobId, Rejection>,
    /// Those that have been tried again on a later tip.
    retried: HashSet<JobId>,
    /// The rows for which this merge will send no more repairs, each with the reason.
    given_up: HashMap<JobId, String>,
}

pub(super) struct Rejection {
    pub(super) setback: Setback,
    /// The tip of the job's branch, and the commit that it was tried on.
    pub(super) source: String,
    pub(super) tried_on: String,
}

impl<'a> Merging<'a> {
    pub(super) fn new(
        fleet: &'a Fleet,
        request: &'a MergeRequest,
        ground: &'a Ground,
        check: Option<String>,
    ) -> Self {
        let mut summary = Merge::new(&ground.batch.id, &request.branch);
        summary.check = check;
        Self {
            fleet,
            request,
            ground,
            summary,
            started_at: fleet.setup().host.now(),
            passed: None,
            rejected: HashMap::new(),
            retried: HashSet::new(),
            given_up: HashMap::new(),
        }
    }

    pub(super) async fn run(mut self) -> Result<Merge> {
        let branch = self.request.branch.clone();
        let mut restarts = 0;
        let failure = loop {
            match self.round().await {
                Ok(true) => {}
                Ok(false) => break None,
                Err(Stop::Moved) if restarts < RESTARTS => {
                    restarts += 1;
                    self.rejected.clear();
                    self.request.note(format!("{branch} has been moved; merging on its new tip"));
                }
                Err(Stop::Moved) => {
                    break Some(
                        FailureKind::Invalid.because(format!("{branch} keeps being moved")),
                    );
                }
                Err(Stop::Failed(failure)) => break Some(failure),
                Err(Stop::Error(error)) => return Err(error),
            }
        };
        if let Ok(git) = Merger::open(&self.fleet.setup().host, &self.ground.origin).await {
            // One that is left only keeps some commits from being collected.
            let _ = git.pin(&self.ground.batch.id, None).await;
        }
        self.summary.error = failure.or(self.summary.error);
        self.summary.finished_at = Some(self.fleet.setup().host.now());
        self.save(&[]).await?;
        let batch = self.ground.batch.seq;
        let merge = self.fleet.read(move |store, _| store.merge_into(batch, &branch)).await?;
        let mut merge = merge.ok_or_else(|| Error::NotFound("the batch has been pruned".into()))?;
        self.fleet.setup().advise(merge.error.as_mut());
        Ok(merge)
    }

    /// Says whether another round is needed.
    async fn round(&mut self) -> Result<bool, Stop> {
        let mut survey = Survey::take(self.fleet, self.ground, &self.request.branch).await?;
        self.summary.tip.clone_from(&survey.head);
        let mut queue = Vec::new();
        let mut cut_short = Vec::new();
        for &node in &survey.order {
            match survey.rows.get_mut(&node) {
                None => queue.push(node),
                Some(row) if row.record.pending.is_some() && self.may_repair(row) => {
                    cut_short.push(node)
                }
                Some(row) => match self.rejection(row) {
                    Some(rejection) => row.record.landing = self.left_out(row, &rejection.setback),
                    None if row.change.is_some() => queue.push(node),
                    None => {}
                },
            }
        }
        self.save(&Vec::from_iter(survey.rows.values())).await?;
        // First, so that the tip is still the one that they were moved onto.
        if !cut_short.is_empty() {
            return self.repair(&survey, &cut_short).await.map(|()| true);
        }

        self.land(&mut survey, &queue).await?;
        if self.retry(&mut survey).await? {
            return Ok(true);
        }
        let chosen = self.choose_repairs(&survey);
        self.repair(&survey, &chosen).await.map(|()| !chosen.is_empty())
    }

    /// Tries rows again that were rejected on an earlier tip, since they may have needed a later
    /// row: each once, and before any repair is paid for. Says whether any has landed.
    async fn retry(&mut self, survey: &mut Survey<'_>) -> Result<bool, Stop> {
        let chosen = HashSet::<usize>::from_iter(self.choose_repairs(survey));
        let mut any_landed = false;
        for node in survey.order.clone() {
            let Some(row) = survey.rows.get(&node) else { continue };
            let is_stale = self.rejection(row).is_some_and(|it| it.tried_on != survey.tip);
            if is_stale && (self.retried.insert(row.seq) || chosen.contains(&node)) {
                self.land(survey, &[node]).await?;
                any_landed |= survey.is_in[node];
            }
        }
        Ok(any_landed)
    }

    /// The rejected rows to repair side by side. Those that share a file wait their turn, or their
    /// repairs would conflict with each other.
    fn choose_repairs(&self, survey: &Survey<'_>) -> Vec<usize> {
        let mut chosen = Vec::new();
        let mut taken = HashSet::new();
        for node in &survey.order {
            let Some(row) = survey.rows.get(node) else { continue };
            let (Some(change), Some(rejection)) = (&row.change, self.rejection(row)) else {
                continue;
            };
            let is_its_own = rejection.setback.cause != LeftOutCause::Undecided;

            let is_apart = change.paths().all(|path| !taken.contains(path));
            if is_its_own && self.has_repairs(row) && is_apart && self.may_repair(row) {
                taken.extend(change.paths());
                chosen.push(*node);
            }
        }
        chosen
    }

    async fn repair(&mut self, survey: &Survey<'_>, nodes: &[usize]) -> Result<(), Stop> {
        let repairer = Repairer {
            fleet: self.fleet,
            request: self.request,
            batch: self.ground.batch.seq,
            check: self.summary.check.as_deref(),
            git: &survey.git,
            tip: &survey.tip,
        };
        let mut rows = Vec::new();
        for row in nodes.iter().map(|node| &survey.rows[node]) {
            rows.push((row, self.rejection(row).map(|it| it.setback.clone())));
        }
        for (job, failure) in repairer.repair_all(rows).await? {
            self.given_up.insert(job, failure.message.clone());
            if failure.kind.is_temporary() || failure.kind.needs_person() {
                self.summary.error = Some(failure);
            }
        }
        Ok(())
    }

    fn has_repairs(&self, row: &Row) -> bool {
        row.record.repairs_used < self.request.repairs.unwrap_or(row.repairs)
    }

    fn may_repair(&self, row: &Row) -> bool {
        !self.given_up.contains_key(&row.seq)
    }

    /// Why the row was rejected, unless its work has changed since.
    fn rejection(&self, row: &Row) -> Option<&Rejection> {
        let change = row.change.as_ref()?;
        self.rejected.get(&row.seq).filter(|rejection| rejection.source == change.to)
    }

    pub(super) fn left_out(&self, row: &Row, setback: &Setback) -> Landing {
        let mut evidence = setback.evidence.clone();
        if let Some(why) = self.given_up.get(&row.seq) {
            evidence += &format!("\n\n(It was not repaired: {why})");
        } else if row.record.repairs_used > 0 && !self.has_repairs(row) {
            evidence += "\n\n(It has no repair left.)";
        }
        Landing::LeftOut { cause: setback.cause, evidence }
    }

    /// Stores how the merge stands, and these rows.
    pub(super) async fn save(&self, rows: &[&Row]) -> Result<()> {
        let batch = self.ground.batch.seq;
        let merge = Box::new(self.summary.clone());
        let mut writes = vec![MergeWrite::Summary { batch, started_at: self.started_at, merge }];
        for row in rows {
            let record: Box<RowRecord> = Box::new(row.record.clone());
            writes.push(MergeWrite::Row {
                job: row.seq,
                branch: self.request.branch.clone(),
                record,
            });
        }
        self.fleet.engine().ask(|reply| Command::RecordMerge { writes, reply }).await
    }
}
