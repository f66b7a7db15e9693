//! Finds what each row has that the branch lacks.

use std::collections::{HashMap, hash_map::Entry};

use fleet_core::{
    Failure, Options,
    batch::Graph,
    merge::{Landing, LeftOutCause, subject},
};
use fleet_process::Redactor;

use super::{Stop, ground::Ground};
use crate::{
    Result,
    client::Fleet,
    ids::{BatchId, JobId, SpecId},
    report,
    store::{Holders, JobRow, Merged, RowRecord, Setback, Store},
    workspace::{
        Worktree,
        merging::{Change, Merger},
    },
};

/// The batch and the branch, as one round finds them.
pub(super) struct Survey<'a> {
    pub(super) git: Merger<'a>,
    /// Where the branch is, if it has been made.
    pub(super) head: Option<String>,
    /// That, or else where it would begin.
    pub(super) tip: String,
    pub(super) graph: Graph,
    /// The graph's nodes, each after its parents.
    pub(super) order: Vec<usize>,
    /// The row at each node that is a job.
    pub(super) rows: HashMap<usize, Row>,
    /// For each node, whether all its work is on the branch.
    pub(super) is_in: Vec<bool>,
}

pub(super) struct Row {
    pub(super) seq: JobId,
    pub(super) id: String,
    pub(super) subject: String,
    pub(super) standing: JobId,
    pub(super) worktree: Option<Worktree>,
    pub(super) repairs: u32,
    pub(super) record: RowRecord,
    /// What is left to land. If it is `None`, the record says how the row stands.
    pub(super) change: Option<Change>,
    /// The files in which that still has the markers of a conflict.
    pub(super) unresolved: Vec<String>,
    /// Whether its branch has been moved onto the tip of any merge.
    was_moved: bool,
    /// Why its work is not ready.
    obstacle: Option<Setback>,
    has_changed_files: bool,
    was_set_aside: bool,
    /// Whether its branch lacks some of its work.
    pub(super) is_partial: bool,
}

impl<'a> Survey<'a> {
    pub(super) async fn take(
        fleet: &'a Fleet,
        ground: &Ground,
        branch: &str,
    ) -> Result<Self, Stop> {
        let setup = fleet.setup();
        let batch = ground.batch.seq;
        let name = branch.to_owned();
        let secrets = (0..setup.accounts.len()).map(|index| setup.redactor(index)).collect();
        let (graph, rows) = fleet
            .read(move |store, holders| {
                Reader { store, holders, branch: name, secrets, repairs: HashMap::new() }
                    .rows(batch)
            })
            .await?;
        let git = Merger::open(&setup.host, &ground.origin).await?;
        let tips = git.branches().await?;
        let head = tips.get(branch).cloned();
        let tip = head.clone().unwrap_or_else(|| ground.start.clone());
        let order = graph.order();
        let is_in = vec![false; graph.nodes()];
        let mut survey = Self { git, head, tip, graph, order, rows, is_in };
        survey.find_changes(ground, &tips).await?;
        Ok(survey)
    }

    async fn find_changes(
        &mut self,
        ground: &Ground,
        tips: &HashMap<String, String>,
    ) -> Result<(), Failure> {
        let landed = self.git.landed(&ground.start, &self.tip).await?;
        let mut nodes = Vec::new();
        let mut pairs = Vec::new();
        for (&node, row) in &mut self.rows {
            let earlier = landed.get(&row.id).cloned();
            let earlier = earlier.map(|(source, commit)| Merged { source, commit });
            let worktree = row.worktree.as_ref().filter(|it| it.origin == ground.origin);
            let ends =
                worktree.and_then(|it| Some((it.base.clone(), tips.get(&it.branch)?.clone())));
            let Some((mut from, to)) = row.what_is_new(earlier.as_ref(), ends) else {
                self.is_in[node] = !matches!(row.record.landing, Landing::LeftOut { .. });
                continue;
            };
            // The branch had this change already, so no commit names it. Later ones may have built on it.
            if let Some(Merged { source, commit }) = &row.record.merged
                && *source == to
                && self.git.is_ancestor(commit, &self.tip).await
            {
                let landed = |it: Merged| Landing::Landed { commit: it.commit };
                row.record.landing = earlier.map_or(Landing::Unchanged, landed);
                self.is_in[node] = true;
                continue;
            }
            // A follow-up has added to work that has landed.
            if let Some(Merged { source, .. }) = &earlier
                && self.git.is_ancestor(&from, source).await
                && self.git.is_ancestor(source, &to).await
            {
                from.clone_from(source);
            }
            row.record.merged = earlier;
            nodes.push(node);
            pairs.push((from, to));
        }
        for (node, change) in nodes.into_iter().zip(self.git.changes(pairs).await?) {
            let row = self.rows.get_mut(&node).expect("it was just seen");
            if row.was_moved {
                row.unresolved = self.git.unresolved(&change).await?;
            }
            row.record.landing = RowRecord::default().landing;
            row.change = Some(change);
        }
        Ok(())
    }
}

impl Row {
    /// Gives the `ends` of its branch if there may be work to land, and else records how it stands.
    fn what_is_new(
        &mut self,
        earlier: Option<&Merged>,
        ends: Option<(String, String)>,
    ) -> Option<(String, String)> {
        let record = &mut self.record;
        let landed = earlier.map(|it| Landing::Landed { commit: it.commit.clone() });
        let is_same = |it: &Merged| ends.as_ref().is_none_or(|(_, tip)| *tip == it.source);
        record.landing = match (self.obstacle.take(), landed) {
            (Some(Setback { cause, mut evidence }), landed) => {
                if landed.is_some() {
                    evidence += "\n\nIts earlier work is on the branch.";
                }
                Landing::LeftOut { cause, evidence }
            }
            (None, Some(landed)) if earlier.is_some_and(is_same) => {
                record.merged = earlier.cloned();
                landed
            }
            _ if ends.is_some() => return ends,
            // A branch that had nothing new may have been pruned since.
            _ if !self.has_changed_files || record.landing == Landing::Unchanged => {
                Landing::Unchanged
            }
            _ => Landing::LeftOut {
                cause: LeftOutCause::NoBranch,
                evidence: "it changed files, and has no branch in this repository".to_owned(),
            },
        };
        None
    }

    /// Whether it changed files of which its branch has none, since they were set aside.
    pub(super) fn is_uncommitted(&self) -> bool {
        self.has_changed_files && self.record.merged.is_none() && self.was_set_aside
    }
}

struct Reader<'a> {
    store: &'a Store,
    holders: &'a Holders,
    branch: String,
    secrets: Vec<Redactor>,
    /// The option `repairs` of each spec so far.
    repairs: HashMap<SpecId, u32>,
}

impl Reader<'_> {
    fn rows(mut self, batch: BatchId) -> Result<(Graph, HashMap<usize, Row>)> {
        let lineup = self.store.lineup(batch)?;
        let mut rows = HashMap::new();
        for (node, &seq) in lineup.jobs.iter().enumerate() {
            let thread = self.store.thread(seq)?;
            if thread.first().is_some_and(|first| first.batch == Some(batch)) {
                rows.insert(node, self.row(&thread)?);
            }
        }
        Ok((lineup.graph, rows))
    }

    fn row(&mut self, thread: &[JobRow]) -> Result<Row> {
        let store = self.store;
        let first = &thread[0];
        let standing = store.standing_job(first.seq)?;
        let standing = thread.iter().find(|job| job.seq == standing).unwrap_or(first);
        let mut records = store.row_records(first.seq)?;
        let was_moved = records.values().any(|record| record.sent_back.is_some());
        let record = records.remove(&self.branch).unwrap_or_default();
        if let Entry::Vacant(unknown) = self.repairs.entry(first.spec) {
            let repairs = store.spec(first.spec)?.options.repairs;
            unknown.insert(repairs.unwrap_or(Options::DEFAULT_REPAIRS));
        }
        Ok(Row {
            seq: first.seq,
            id: first.id.clone(),
            subject: self.subject(first),
            standing: standing.seq,
            worktree: standing.record.worktree.clone(),
            repairs: self.repairs[&first.spec],
            obstacle: self.obstacle(thread, standing, &record)?,
            has_changed_files: thread.iter().any(|job| job.record.has_changed_files()),
            was_set_aside: standing.record.uncommitted,
            is_partial: standing.record.is_partial,
            record,
            change: None,
            unresolved: Vec::new(),
            was_moved,
        })
    }

    /// Secrets are masked before anything is cut, since half of one would not be known.
    fn subject(&self, job: &JobRow) -> String {
        let mut task = job.prompt.trim().lines().next().unwrap_or_default().to_owned();
        let mut label = job.label.clone();
        let mut input = job.input.clone();
        for secrets in self.secrets.iter().filter(|secrets| !secrets.is_empty()) {
            secrets.value(&mut label);
            secrets.value(&mut input);
        }
        self.secrets.iter().for_each(|secrets| secrets.message(&mut task));
        subject(report::row_name(label.as_deref(), &input).as_deref(), &task)
    }

    fn obstacle(
        &self,
        thread: &[JobRow],
        standing: &JobRow,
        record: &RowRecord,
    ) -> Result<Option<Setback>> {
        // A follow-up that has not ended may have put half its work on the branch.
        let is_under_way = |job: &&JobRow| {
            let has_begun =
                job.record.worktree.is_some() && job.record.life.state.status().is_none();
            job.seq > standing.seq && (has_begun || job.check_idle(self.holders).is_err())
        };
        let job = thread.iter().find(is_under_way).unwrap_or(standing);
        let how = match self.store.outcome(job.seq)? {
            Some(outcome) if outcome.is_ok() => return Ok(None),
            Some(outcome) => match outcome.error {
                Some(failure) => format!("is `{}`: {failure}", outcome.status),
                None => format!("is `{}`", outcome.status),
            },
            None => "has not ended".to_owned(),
        };
        Ok(Some(match &record.sent_back {
            Some(Setback { cause, evidence }) if record.repairs.contains(&job.id) => {
                let evidence = format!("{evidence}\n\nIts repair, job {}, {how}", job.id);
                Setback { cause: *cause, evidence }
            }
            _ => Setback { cause: LeftOutCause::NotOk, evidence: format!("job {} {how}", job.id) },
        }))
    }
}
