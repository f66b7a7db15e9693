//! The jobs of a round, and what each should come to.

use serde_json::json;

pub(super) const BATCHES: usize = 3;

/// What `agent.sh` does with a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Easy,
    /// It changes nothing.
    Idle,
    /// It makes a commit of its own.
    Commits,
    /// It spoils what `setup` made, and leaves a process.
    Messy,
    /// It passes after a repair.
    Mend,
    /// It passes once it is escalated.
    Hard,
    Hopeless,
    /// It comes after two others.
    Child,
    /// It conflicts with the other job of its pair.
    Rival,
    /// It passes alone, and fails beside the other job of its pair.
    Clash,
}

pub(super) struct Job {
    pub(super) number: usize,
    pub(super) batch: usize,
    pub(super) kind: Kind,
    /// The number of the first job of its pair, or else its own.
    pub(super) pair: usize,
    pub(super) parents: Vec<usize>,
    /// The status that it should end with.
    pub(super) status: &'static str,
}

/// Makes `count` jobs, in order of their batches. A job's number is its index.
pub(super) fn deal(count: usize, random: &mut fastrand::Rng) -> Vec<Job> {
    use Kind::*;
    let (mut jobs, mut deck) = (Vec::<Job>::new(), Vec::new());
    while jobs.len() < count {
        if deck.is_empty() {
            deck = vec![Idle, Commits, Messy, Mend, Mend, Mend, Hard, Hopeless, Rival, Clash];
            deck.extend([Child; 5]);
            deck.extend([Easy; 20]);
            random.shuffle(&mut deck);
        }
        let (kind, pair) = (deck.pop().unwrap(), jobs.len());
        let batch = pair * BATCHES / count;
        let mut parents = Vec::new();
        if kind == Child {
            let recent = jobs.iter().rev().take(8).filter(|job| job.batch == batch);
            let numbers = recent.filter(|job| !job.is_paired()).map(|job| job.number);
            parents.extend(numbers);
            random.shuffle(&mut parents);
            parents.truncate(2);
        }
        let status = match kind {
            Hopeless => "failed",
            _ if parents.iter().any(|parent| jobs[*parent].status != "ok") => "skipped",
            _ => "ok",
        };
        jobs.push(Job { number: pair, batch, kind, pair, parents, status });
        if jobs[pair].is_paired() {
            jobs.push(Job { number: pair + 1, batch, kind, pair, parents: Vec::new(), status });
        }
    }
    jobs
}

impl Job {
    pub(super) fn is_paired(&self) -> bool {
        matches!(self.kind, Kind::Rival | Kind::Clash)
    }

    /// Its line in a job file.
    pub(super) fn line(&self) -> String {
        let kind = format!("{:?}", self.kind).to_lowercase();
        let prompt = format!("job number {} {kind} {}", self.number, self.pair);
        let mut row = json!({"id": self.number.to_string(), "prompt": prompt});
        if !self.parents.is_empty() {
            row["after"] = self.parents.iter().map(usize::to_string).collect();
        }
        format!("{row}\n")
    }

    /// The turns that it needs before it is merged. Those from its escalation on have high effort.
    pub(super) fn turns(&self) -> &'static [&'static str] {
        match self.kind {
            _ if self.status == "skipped" => &[],
            Kind::Mend => &["task", "repair"],
            Kind::Hard => &["task", "repair", "repair-high"],
            Kind::Hopeless => &["task", "repair", "repair-high", "repair-high"],
            _ => &["task"],
        }
    }

    /// Whether its agent ever writes this file.
    pub(super) fn writes(&self, path: &str) -> bool {
        let (number, pair) = (self.number, self.pair);
        let names = [
            number.to_string(),
            format!("told-{number}"),
            format!("shared-{pair}"),
            format!("claim-{pair}-{number}"),
        ];
        path.strip_prefix("work/").is_some_and(|name| names.iter().any(|own| own == name))
    }
}
