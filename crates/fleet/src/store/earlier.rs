//! What an earlier run of a batch left behind.

use std::collections::{HashMap, hash_map::Entry};

use fleet_core::{Access, Status, batch::Past};
use rusqlite::Row;

use super::{Store, edges::Kin};
use crate::{
    Result,
    ids::{BatchId, JobId, JobKey, SpecId},
};

/// A job as an earlier run of its batch left it.
#[derive(Clone, Default)]
pub(crate) struct EarlierJob {
    /// It is `None` if the job was cut from the list before it began.
    pub(crate) seq: Option<JobId>,
    pub(crate) has_begun: bool,
    pub(crate) is_cut: bool,
    pub(crate) kin: Kin,
    /// How it ended, if that was for good.
    pub(crate) past: Option<Past>,
    /// The digest of the check that it had, if it ended with an answer that a check can judge.
    pub(crate) checked_by: Option<u64>,
}

impl EarlierJob {
    /// The same job, as if it had not ended.
    pub(crate) fn unsettled(&self) -> Self {
        Self { past: None, ..self.clone() }
    }
}

/// A job as it is stored, before its specs have been looked up.
struct EarlierRow {
    /// Its digest, or its whole key if it is cut.
    key: [u8; 16],
    job: EarlierJob,
    /// Its own, and that of the job whose outcome counts for it.
    specs: Option<[SpecId; 2]>,
    ending: Option<Ending>,
}

struct Ending {
    is_ok: bool,
    has_changed_files: bool,
    can_be_checked: bool,
}

impl EarlierRow {
    fn read(row: &Row) -> rusqlite::Result<Self> {
        let state = row.get_ref(9)?.as_str_or_null()?;
        let kin = Kin {
            parents: row.get::<_, Option<i64>>(4)?.unwrap_or_default(),
            has_started: row.get(5)?,
            was_skipped: state == Some(Status::Skipped.as_str()),
        };
        let job = EarlierJob {
            seq: row.get(1)?,
            is_cut: row.get(2)?,
            has_begun: row.get(3)?,
            kin,
            ..EarlierJob::default()
        };
        let mut ending = None;
        if row.get::<_, Option<bool>>(8)? == Some(true) {
            ending = Some(Ending {
                is_ok: state == Some(Status::Ok.as_str()),
                has_changed_files: row.get(10)?,
                can_be_checked: row.get(11)?,
            });
        }
        let specs = Option::zip(row.get(6)?, row.get(7)?).map(<[SpecId; 2]>::from);
        Ok(Self { key: row.get(0)?, job, specs, ending })
    }
}

/// What matters here of each spec that has been read.
#[derive(Default)]
struct SpecFacts(HashMap<SpecId, Facts>);

#[derive(Clone, Copy)]
struct Facts {
    folder: JobKey,
    access: Access,
    check: u64,
}

impl SpecFacts {
    fn of(&mut self, store: &Store, id: SpecId) -> Result<Facts> {
        Ok(match self.0.entry(id) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => {
                let spec = store.spec(id)?;
                let folder = JobKey::of_folder(spec.cwd());
                *place.insert(Facts { folder, access: spec.access(), check: spec.check_digest() })
            }
        })
    }
}

impl Store {
    /// The keys of [`earlier_jobs`](Self::earlier_jobs), and which are cut. It reads no record or outcome.
    pub(crate) fn earlier_keys(&self, batch: BatchId) -> Result<HashMap<JobKey, EarlierJob>> {
        let cut = |row: &Row| {
            let job = EarlierJob { is_cut: true, ..EarlierJob::default() };
            Ok((JobKey(u128::from_le_bytes(row.get(0)?)), job))
        };
        let mut jobs: HashMap<_, _> =
            self.rows("SELECT key FROM cut_jobs WHERE batch = ?", [batch], cut)?;
        let rows: Vec<([u8; 16], SpecId)> =
            self.rows("SELECT digest, spec FROM jobs WHERE batch = ?", [batch], |row| {
                row.try_into()
            })?;
        let mut specs = SpecFacts::default();
        jobs.reserve(rows.len());
        for (digest, spec) in rows {
            jobs.insert(specs.of(self, spec)?.folder.with(digest), EarlierJob::default());
        }
        Ok(jobs)
    }

    /// A run's jobs, those that were cut from its list included.
    pub(crate) fn earlier_jobs(&self, batch: BatchId) -> Result<HashMap<JobKey, EarlierJob>> {
        // A follow-up that has ended for good counts for its row.
        let sql = "SELECT key, job, is_cut, own.record IS NOT NULL,
                       own.parents, own.account IS NOT NULL,
                       own.spec, coalesce(later.spec, own.spec), coalesce(later.settled, own.settled),
                       coalesce(later.state, own.state),
                       coalesce(own.record ->> '$.changed[0]', own.record ->> '$.branch',
                           later.record ->> '$.changed[0]') IS NOT NULL,
                       iif(coalesce(later.state, own.state) = 'ok', true,
                           coalesce(later.outcome, own.outcome) ->> '$.error.kind' IS 'check')
                   FROM (SELECT digest AS key, seq AS job, false AS is_cut FROM jobs WHERE batch = ?1
                         UNION ALL SELECT key, job, true FROM cut_jobs WHERE batch = ?1)
                   LEFT JOIN jobs AS own ON own.seq = job
                   LEFT JOIN jobs AS later ON later.seq = own.succeeded_by AND later.settled";
        let mut specs = SpecFacts::default();
        let mut jobs = HashMap::new();
        self.each_row(sql, [batch], |row| {
            let read = EarlierRow::read(row).map_err(|error| self.failed(&error))?;
            let EarlierRow { key, mut job, specs: Some([own, last]), ending } = read else {
                jobs.insert(JobKey(u128::from_le_bytes(read.key)), read.job);
                return Ok(());
            };
            let own = specs.of(self, own)?;
            if let Some(Ending { is_ok, has_changed_files, can_be_checked }) = ending {
                job.past = Some(Past { is_ok, access: own.access, has_changed_files });
                job.checked_by = can_be_checked.then_some(specs.of(self, last)?.check);
            }
            let key =
                if job.is_cut { JobKey(u128::from_le_bytes(key)) } else { own.folder.with(key) };
            jobs.insert(key, job);
            Ok(())
        })?;
        Ok(jobs)
    }
}
