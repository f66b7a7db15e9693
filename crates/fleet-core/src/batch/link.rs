//! Finds the jobs that the names in each job's `after` mean.

use std::{cell::OnceCell, cmp::Ordering, collections::HashMap};

use super::Graph;

/// How many ids may be tried against patterns, for any batch and for each job in it.
const TRIES: usize = 10_000_000;
const TRIES_FOR_EACH_JOB: usize = 20;

/// Why a batch's jobs cannot be put in order. Jobs are known by their place in the list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LinkError {
    /// A name means no other job.
    Unknown {
        /// The job that has it in its `after`.
        job: usize,
        /// The id or the pattern.
        name: String,
    },
    /// Each of these jobs comes after the next, and the last after the first.
    Cycle(Vec<usize>),
    /// The patterns up to this job's would take too long to match.
    TooBroad(usize),
}

/// The graph of jobs with these `ids`, in which each comes after those that `after` names for it.
///
/// A name is an id or, failing that, a pattern in which `*` stands for any text. A pattern never
/// means the job that has it.
pub fn link<'a>(
    ids: &[Option<&'a str>],
    after: impl Fn(usize) -> &'a [String],
) -> Result<Graph, LinkError> {
    let jobs = ids.len();
    let mut index = Index::new(ids);
    let mut parents = vec![Vec::new(); jobs];
    // A pattern that matches the job that has it makes a group for that job alone.
    let mut groups: HashMap<(&str, bool), (usize, usize)> = HashMap::new();
    for job in 0..jobs {
        for name in after(job) {
            if let Some(&parent) = index.by_id.get(name.as_str()) {
                parents[job].push(parent);
                continue;
            }
            let unknown = || LinkError::Unknown { job, name: name.clone() };
            if !name.contains('*') {
                return Err(unknown());
            }
            let matches_itself = ids[job].is_some_and(|id| matches(name, id));
            let group = match groups.get(&(name.as_str(), matches_itself)) {
                Some(&(_, first)) if matches_itself && first != job => {
                    return Err(LinkError::Cycle(vec![first, job]));
                }
                Some(&(group, _)) => group,
                None => {
                    let mut members = index.matching(name).ok_or(LinkError::TooBroad(job))?;
                    members.retain(|&member| member != job);
                    if members.is_empty() {
                        return Err(unknown());
                    }
                    groups.insert((name, matches_itself), (parents.len(), job));
                    parents.push(members);
                    parents.len() - 1
                }
            };
            parents[job].push(group);
        }
    }
    for list in &mut parents {
        list.sort_unstable();
        list.dedup();
    }
    Graph::new(jobs, parents).map_err(LinkError::Cycle)
}

/// The ids, arranged so that a pattern is tried only on those that start or end as it does.
struct Index<'a> {
    by_id: HashMap<&'a str, usize>,
    by_start: OnceCell<Vec<(&'a str, usize)>>,
    by_end: OnceCell<Vec<(&'a str, usize)>>,
    tries_left: usize,
}

impl<'a> Index<'a> {
    fn new(ids: &[Option<&'a str>]) -> Self {
        Self {
            by_id: ids.iter().enumerate().filter_map(|(job, id)| Some(((*id)?, job))).collect(),
            by_start: OnceCell::new(),
            by_end: OnceCell::new(),
            tries_left: TRIES + TRIES_FOR_EACH_JOB * ids.len(),
        }
    }

    /// The jobs that `pattern` matches. It is `None` once too many ids have been tried.
    fn matching(&mut self, pattern: &str) -> Option<Vec<usize>> {
        let start = pattern.split('*').next().unwrap_or_default();
        let end = pattern.rsplit('*').next().unwrap_or_default();
        let by_start = self.by_start.get_or_init(|| self.sorted(str::cmp));
        let by_end = self.by_end.get_or_init(|| self.sorted(backwards));

        let starting = &by_start[by_start.partition_point(|(id, _)| *id < start)..];
        let starting = &starting[..starting.partition_point(|(id, _)| id.starts_with(start))];
        let ending = &by_end[by_end.partition_point(|(id, _)| backwards(id, end).is_lt())..];
        let ending = &ending[..ending.partition_point(|(id, _)| id.ends_with(end))];

        let candidates = if starting.len() < ending.len() { starting } else { ending };
        self.tries_left = self.tries_left.checked_sub(candidates.len())?;
        let found = candidates.iter().filter(|(id, _)| matches(pattern, id));
        Some(found.map(|(_, job)| *job).collect())
    }

    fn sorted(&self, order: fn(&str, &str) -> Ordering) -> Vec<(&'a str, usize)> {
        let mut ids = Vec::from_iter(self.by_id.iter().map(|(id, job)| (*id, *job)));
        ids.sort_unstable_by(|a, b| order(a.0, b.0));
        ids
    }
}

fn backwards(a: &str, b: &str) -> Ordering {
    a.bytes().rev().cmp(b.bytes().rev())
}

/// Whether `pattern`, which has a `*`, matches all of `id`.
fn matches(pattern: &str, id: &str) -> bool {
    let mut parts = pattern.split('*');
    let start = parts.next().unwrap_or_default();
    let end = parts.next_back().unwrap_or_default();
    let Some(mut rest) = id.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)) else {
        return false;
    };
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    true
}
