//! What must hold once the storm is over. It goes by git and by the scripts' own logs.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{
    jobs::{BATCHES, Job, Kind},
    person::Person,
    site::{API_KEY, PASSWORD, SLOTS, Site},
    storm::{self, History},
};
use crate::chaos::assert_no_file_holds;

/// Each line of each file, as `PATH:LINE`.
type Tree = BTreeSet<String>;

pub(super) struct Audit<'a> {
    site: &'a Site,
    jobs: &'a [Job],
    history: &'a History,
    /// Each job's, by its number.
    outcomes: BTreeMap<usize, Value>,
}

impl<'a> Audit<'a> {
    /// Resumes each batch once in peace, which merges any message that came late.
    pub(super) fn new(site: &'a Site, jobs: &'a [Job], history: &'a History) -> Self {
        site.until_no_process_is_left();
        let mut outcomes = BTreeMap::new();
        for batch in 0..BATCHES {
            let ran = site.launch("last", &["resume", &storm::name(batch)]).finish();
            storm::assert_ended_well(&ran);
            for outcome in ran.lines() {
                let number = text(&outcome["id"]).parse().unwrap();
                assert!(outcomes.insert(number, outcome).is_none(), "job {number} ended twice");
            }
        }
        Self { site, jobs, history, outcomes }
    }

    pub(super) fn check(&self, person: &Person) {
        self.each_job_ended_as_it_should();
        self.each_ok_job_passed_on_the_tree_of_its_branch();
        (0..BATCHES).for_each(|batch| self.the_merged_branch_has_each_change_once(batch));
        self.no_turn_was_paid_for_twice();
        self.nothing_is_left();
        person.finds_all_as_they_left_it();
    }

    fn each_job_ended_as_it_should(&self) {
        assert_eq!(self.outcomes.len(), self.jobs.len(), "jobs were lost");
        for job in self.jobs {
            let outcome = &self.outcomes[&job.number];
            assert_eq!(outcome["status"], job.status, "{outcome}");
        }
    }

    fn each_ok_job_passed_on_the_tree_of_its_branch(&self) {
        let tip = |job: &Job| {
            let outcome = &self.outcomes[&job.number];
            outcome["branch"].as_str().unwrap_or_else(|| text(&outcome["base"]))
        };
        let trees = self.trees(self.ok_jobs().map(tip));
        for job in self.ok_jobs() {
            let (number, tree) = (job.number, &trees[tip(job)]);
            let passed = self.passed(&number.to_string());
            assert!(
                passed.contains(&as_checked(tree)),
                "job {number} has {tree:?}, and passed on {passed:?}"
            );
            let parents = job.parents.iter().map(|parent| &self.jobs[*parent]);
            for line in self.work_of(job).into_iter().chain(parents.filter_map(main_line)) {
                assert!(tree.contains(&line), "job {number} lacks {line}: {tree:?}");
            }
        }
    }

    fn the_merged_branch_has_each_change_once(&self, batch: usize) {
        let jobs = Vec::from_iter(self.ok_jobs().filter(|job| job.batch == batch));
        let branch = storm::target(batch);
        // The person only ever adds to their two branches.
        let own = format!("{branch} --not main side");
        let format = "--format='%x00%(trailers:key=Fleet-Job,valueonly)' --name-only";
        let log = self.site.sh(&format!("git log {format} {own}"));
        let (mut commits, mut landed) = (0, BTreeSet::new());
        for commit in log.split('\0').skip(1) {
            let mut words = commit.split_whitespace();
            let row = self.row(words.next().unwrap_or_default());
            let job = jobs.iter().find(|job| Some(job.number) == row);
            let job = job.unwrap_or_else(|| panic!("{branch} has a commit of no ok job: {commit}"));
            for path in words {
                assert!(job.writes(path), "job {} brought {path} to {branch}", job.number);
                assert!(landed.insert((job.number, path)), "{path} came to {branch} twice");
            }
            commits += 1;
        }

        let base = format!("{branch}~{commits}");
        let tips = self.site.sh(&format!("git reflog --format=%H {branch}"));
        let trees = self.trees(tips.lines().chain([&*base, &*branch]));
        let (mut expected, tree) = (trees[&base].clone(), &trees[&branch]);
        for job in jobs {
            expected.extend(self.work_of(job));
            let pair = job.pair;
            if job.kind == Kind::Rival {
                expected.insert(format!("work/shared-{pair}:both"));
            } else if job.kind == Kind::Clash {
                let claim = |number| format!("work/claim-{pair}-{number}:{number}");
                expected.insert(claim(if tree.contains(&claim(pair)) { pair } else { pair + 1 }));
            }
        }
        let wrong = Vec::from_iter(tree.symmetric_difference(&expected));
        assert!(wrong.is_empty(), "{branch} lacks, or should not have, {wrong:?}");
        let passed = self.passed("merge-");
        for tip in tips.lines() {
            assert!(passed.contains(&as_checked(&trees[tip])), "{branch} was at {tip} unchecked");
        }
    }

    /// A turn may be taken again only if its fleet was killed before the work came to be checked.
    fn no_turn_was_paid_for_twice(&self) {
        let log = self.site.read("home/steps");
        let mut steps: HashMap<usize, Vec<(&str, &str)>> = HashMap::new();
        for line in log.lines() {
            let [job, step, fleet] = line.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            if let Ok(job) = job.parse() {
                steps.entry(job).or_default().push((step, fleet));
            }
        }
        let (mut cut_off, mut merge_repairs) = (HashMap::<&str, usize>::new(), BTreeSet::new());
        for job in self.jobs {
            let (steps, mut turns) = (steps.remove(&job.number).unwrap_or_default(), Vec::new());
            let is_told = self.history.told.contains(&job.number);
            for (index, &(step, fleet)) in steps.iter().enumerate() {
                let is_taken_over = |next: &(&str, &str)| next.0 == step && next.1 != fleet;
                if step == "check" {
                    continue;
                }
                if self.history.killed.contains(fleet)
                    && steps.get(index + 1).is_some_and(is_taken_over)
                {
                    *cut_off.entry(fleet).or_default() += usize::from(!is_told);
                } else {
                    turns.push(step);
                }
            }
            let mut needed = job.turns().to_vec();
            let merge_repair = turns.iter().find(|turn| turn.starts_with("merge"));
            if let Some(turn) = merge_repair.filter(|_| job.is_paired()) {
                assert!(merge_repairs.insert(job.pair), "both of pair {} were repaired", job.pair);
                needed.push(turn);
            }
            // A message cuts a turn short, or brings one more.
            let is_as_needed =
                if is_told { turns.len() <= needed.len() + 1 } else { turns == needed };
            assert!(is_as_needed, "job {} needed {needed:?}, and had {steps:?}", job.number);
        }
        assert!(cut_off.values().all(|turns| *turns <= SLOTS), "a kill cost too much: {cut_off:?}");
    }

    fn nothing_is_left(&self) {
        let site = self.site;
        site.until_no_process_is_left();
        site.launch("last", &["prune"]).finish().ok();
        let in_git = files_in(&site.path("project/.git"));
        let mut left = Vec::from_iter(in_git.into_iter().filter(|it| is_lock(it)));
        let checkouts = files_in(&site.path("state/checkouts"));
        left.extend(
            checkouts.into_iter().filter(|it| !it.parent().unwrap().ends_with("checkouts")),
        );
        left.extend(files_in(&site.path("state/set-aside")));
        left.extend(files_in(&site.path("tmp")));
        assert!(left.is_empty(), "files are left: {left:?}");

        let mut known = BTreeSet::from(["main", "side", "stash"].map(str::to_owned));
        known.extend((0..BATCHES).map(storm::target));
        known.extend(self.outcomes.values().filter_map(|it| it["branch"].as_str().map(Into::into)));
        let refs = site.sh("git for-each-ref --format='%(refname:short)'");
        let strays = Vec::from_iter(refs.lines().filter(|name| !known.contains(*name)));
        assert!(strays.is_empty(), "refs are left: {strays:?}");

        site.sh("git fsck --no-dangling");
        let objects = site.sh("git cat-file --batch-all-objects --batch");
        for secret in [API_KEY, PASSWORD] {
            assert!(!objects.contains(secret), "a secret is in the repository");
            assert_no_file_holds(&site.path("state"), secret);
            assert_no_file_holds(&site.path("runs"), secret);
        }
    }

    fn ok_jobs(&self) -> impl Iterator<Item = &'a Job> {
        self.jobs.iter().filter(|job| job.status == "ok")
    }

    /// The number of the row that fleet knows by this id.
    fn row(&self, id: &str) -> Option<usize> {
        let branch = format!("fleet/{id}");
        self.outcomes.iter().find(|(_, it)| it["branch"] == *branch).map(|(number, _)| *number)
    }

    /// The lines that a job adds, but for those of its pair's files.
    fn work_of(&self, job: &Job) -> Vec<String> {
        let mut lines = Vec::from_iter(main_line(job));
        if self.history.told.contains(&job.number) {
            lines.push(format!("work/told-{}:yes", job.number));
        }
        lines
    }

    fn trees<'r>(&self, revisions: impl Iterator<Item = &'r str>) -> HashMap<String, Tree> {
        let revisions = Vec::from_iter(BTreeSet::from_iter(revisions)).join(" ");
        let mut trees: HashMap<String, Tree> = HashMap::new();
        for line in self.site.sh(&format!("git grep '' {revisions} --")).lines() {
            let (revision, line) = line.split_once(':').unwrap();
            trees.entry(revision.to_owned()).or_default().insert(line.to_owned());
        }
        trees
    }

    /// The trees on which the check passed for a job, or for any merge.
    fn passed(&self, name: &str) -> Vec<Tree> {
        let folder = self.site.path("home/passed");
        let mut logs = vec![folder.join(name)];
        if name == "merge-" {
            logs = files_in(&folder);
            logs.retain(|log| log.file_name().unwrap().to_string_lossy().starts_with(name));
        }
        let log = String::from_iter(logs.iter().map(|log| self.site.read(log)));
        let tree = |seen: &str| seen.split_whitespace().map(str::to_owned).collect();
        log.split("\n\n").map(tree).collect()
    }
}

fn main_line(job: &Job) -> Option<String> {
    (job.kind != Kind::Idle).then(|| format!("work/{}:good", job.number))
}

/// A commit's files, with the copy and what `setup` makes of that commit's notes.
fn as_checked(tree: &Tree) -> Tree {
    let notes = tree.iter().find_map(|line| line.strip_prefix("notes:")).unwrap();
    let brought = [format!("node_modules/built:{notes}"), format!(".env:PASSWORD={PASSWORD}")];
    tree.iter().cloned().chain(brought).collect()
}

fn is_lock(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "lock")
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().unwrap().is_dir() {
            files.extend(files_in(&entry.path()));
        } else {
            files.push(entry.path());
        }
    }
    files
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}
