//! Runs batches over `stand-in-moody` while killing fleet at random, and checks what came of it.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs,
    path::Path,
    time::{Duration, Instant},
};

use fleet_tests::{
    Sandbox, built,
    cli::{Ran, Running},
    eventually, procfs,
};
use serde_json::{Value, json};

/// The length of a line in the agents' log, near enough to count them by the file's size.
const LOG_LINE: u64 = 24;
/// How long the batches may go with no agent stirring.
pub(crate) const PATIENCE: Duration = Duration::from_mins(3);

pub(crate) struct Chaos {
    pub(crate) sandbox: Sandbox,
    pub(crate) random: fastrand::Rng,
    /// Every fleet process that has ended.
    pub(crate) ended: Vec<Ran>,
    pub(crate) kills: usize,
    pub(crate) most_descriptors: usize,
    jobs: usize,
    batches: usize,
}

/// One agent process, and the lines of the log between which it is known to have been alive.
pub(crate) struct Life {
    run: String,
    pub(crate) account: String,
    job: String,
    lines: (usize, usize),
}

/// A number from the environment, or else `usual`.
pub(crate) fn setting(variable: &str, usual: usize) -> usize {
    std::env::var(variable).map_or(usual, |text| text.parse().expect("a number"))
}

/// The config of a `command` account. More keys can be added after it.
pub(crate) fn moody_account(name: &str, slots: usize) -> String {
    let program = built("stand-in-moody");
    format!(
        "[accounts.{name}]\nvendor = \"command\"\ncommand = [{program:?}, {name:?}]\nslots = {slots}\n"
    )
}

pub(crate) fn assert_no_file_holds(path: &Path, secret: &str) {
    let kind = fs::symlink_metadata(path).unwrap().file_type();
    if kind.is_dir() {
        fs::read_dir(path)
            .unwrap()
            .for_each(|entry| assert_no_file_holds(&entry.unwrap().path(), secret));
    } else if kind.is_file() {
        let holds = String::from_utf8_lossy(&fs::read(path).unwrap()).contains(secret);
        assert!(!holds, "a token is in {}", path.display());
    }
}

impl Chaos {
    /// Deals `jobs` into `batches`. Each of the `moods` is given to a job at random.
    pub(crate) fn new(jobs: usize, batches: usize, moods: &[&str]) -> Self {
        let seed = setting("FLEET_SOAK_SEED", 1);
        println!("FLEET_SOAK_SEED={seed}");
        let (sandbox, mut random) = (Sandbox::default(), fastrand::Rng::with_seed(seed as u64));
        let mut moods = moods.to_vec();
        moods.resize(jobs, "calm");
        random.shuffle(&mut moods);
        for batch in 0..batches {
            let job = |n: usize| {
                format!("{}\n", json!({"id": n, "prompt": format!("job {n} {}", moods[n])}))
            };
            let lines: String = (batch..jobs).step_by(batches).map(job).collect();
            sandbox.write(format!("project/{batch}.jsonl"), lines);
        }
        Self { sandbox, random, ended: Vec::new(), kills: 0, most_descriptors: 0, jobs, batches }
    }

    /// Runs each batch to its end, killing a fleet about this many times.
    ///
    /// Most kills come after a random amount of work, so that a slow machine gets as many. The
    /// others come a random time after a start, to catch fleet as it opens the store and submits.
    pub(crate) fn run(&mut self, kills: usize) {
        let mut fleets: BTreeMap<_, _> = (0..self.batches).map(|n| (n, self.start(n))).collect();
        let stride = (6 * self.jobs / kills) as u64 * LOG_LINE;
        let (mut next_kill, mut stirred) = (self.random.u64(..stride), (0, Instant::now()));
        while !fleets.is_empty() {
            let logged = fs::metadata(self.sandbox.path("home/lives")).map_or(0, |log| log.len());
            if logged > stirred.0 {
                stirred = (logged, Instant::now());
            }
            assert!(
                stirred.1.elapsed() < PATIENCE,
                "stuck: {:?}",
                Vec::from_iter(fleets.values().map(Running::stderr))
            );
            if logged >= next_kill {
                next_kill = logged + 1 + self.random.u64(..stride);
                let victim = *self.random.choice(fleets.keys()).unwrap();
                let fleet = fleets.remove(&victim).unwrap();
                fleets.extend(self.kill(victim, fleet).map(|fleet| (victim, fleet)));
            }
            let most = fleets.values().map(|fleet| procfs::descriptors(fleet.id())).max();
            self.most_descriptors = self.most_descriptors.max(most.unwrap_or(0));
            let done = fleets.extract_if(.., |_, fleet| fleet.has_ended());
            self.ended.extend(done.map(|(_, fleet)| fleet.finish().ok()));
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    fn start(&self, batch: usize) -> Running {
        let (file, name) = (format!("{batch}.jsonl"), batch.to_string());
        self.sandbox.start_fleet(&["batch", &file, "--name", &name, "--retries", "50"])
    }

    /// Kills a batch's fleet and, unless that had just finished, starts the next.
    fn kill(&mut self, batch: usize, mut fleet: Running) -> Option<Running> {
        loop {
            let ran = fleet.kill();
            self.kills += usize::from(ran.code.is_none());
            self.ended.push(if ran.code.is_some() { ran.ok() } else { ran });
            let sql = "SELECT count(*) FROM batches WHERE name = ? AND finished_at IS NOT NULL";
            if self.sandbox.store().query_row(sql, [batch.to_string()], |row| row.get(0)) == Ok(1) {
                return None;
            }
            fleet = self.start(batch);
            if self.random.u8(..3) > 0 {
                return Some(fleet);
            }
            std::thread::sleep(Duration::from_millis(self.random.u64(..80)));
        }
    }

    /// Every agent, in the order in which they started.
    pub(crate) fn lives(&self) -> Vec<Life> {
        let mut lives = HashMap::new();
        for (number, line) in self.sandbox.read("home/lives").lines().enumerate() {
            let [run, account, job] = line.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            let (run, account, job) = (run.to_owned(), account.into(), job.into());
            let born = Life { run: run.clone(), account, job, lines: (number, number) };
            lives.entry(run).or_insert(born).lines.1 = number;
        }
        let mut lives = Vec::from_iter(lives.into_values());
        lives.sort_by_key(|life| life.lines);
        lives
    }

    /// The most agents of an account that were alive together.
    pub(crate) fn most_at_once(&self, account: &str) -> usize {
        most_at_once(self.lives().iter().filter(|life| life.account == account))
    }

    /// Checks all that must hold whatever the accounts are.
    pub(crate) fn check(&self) {
        self.check_each_job_ended_once();
        eventually("no process is left", || procfs::processes_in(&self.sandbox).is_empty());
        let store = self.sandbox.store();
        let count = |rows: &str| {
            let sql = format!("SELECT count(*) FROM {rows}");
            store.query_row(&sql, [], |row| row.get::<_, i64>(0)).unwrap() as usize
        };
        assert_eq!(count("pragma_integrity_check WHERE integrity_check != 'ok'"), 0);
        assert_eq!(
            (count("jobs"), count("jobs WHERE settled AND holder IS NULL")),
            (self.jobs, self.jobs)
        );
        assert_eq!(count("attempts WHERE error IS NULL"), self.jobs);
        assert_eq!(
            (count("batches"), count("batches WHERE finished_at")),
            (self.batches, self.batches)
        );
        let accounts = self.sandbox.fleet(&["quota", "--json"]).json();
        assert!(accounts.as_array().unwrap().iter().all(|a| a["running"] == 0), "{accounts}");
    }

    fn check_each_job_ended_once(&self) {
        let lives = self.lives();
        let mut lives_of: HashMap<&str, Vec<&Life>> = HashMap::new();
        lives.iter().for_each(|life| lives_of.entry(&life.job).or_default().push(life));
        for (job, lives) in &lives_of {
            assert_eq!(most_at_once(lives.iter().copied()), 1, "job {job} had two agents at once");
        }

        // A killed fleet may leave half a line.
        let lines = self.ended.iter().flat_map(|ran| ran.stdout.split_inclusive('\n'));
        let (mut printed, mut announced) = (HashSet::new(), HashSet::new());
        for line in lines.filter(|line| line.ends_with('\n')) {
            let outcome: Value = serde_json::from_str(line).unwrap();
            let job = outcome["id"].as_str().unwrap();
            assert_eq!(outcome["status"], "ok", "{line}");
            let last_run = &lives_of[job].last().unwrap().run;
            assert!(outcome["text"].as_str().unwrap().contains(last_run), "it ran again: {line}");
            let is_news = outcome["carried_over"] != true;
            assert!(!is_news || announced.insert(job.to_owned()), "it finished twice: {line}");
            printed.insert(job.to_owned());
        }
        assert_eq!(printed.len(), self.jobs, "jobs were lost");
    }
}

/// `lives` are in the order in which they started.
fn most_at_once<'a>(lives: impl Iterator<Item = &'a Life>) -> usize {
    let mut ends = Vec::new();
    let alive_with = |life: &Life| {
        ends.retain(|end| *end > life.lines.0);
        ends.push(life.lines.1);
        ends.len()
    };
    lives.map(alive_with).max().unwrap_or(0)
}
