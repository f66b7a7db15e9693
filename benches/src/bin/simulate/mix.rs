//! The plans and workloads. Time is in seconds, and quota in average jobs.

use fastrand::Rng;

pub(crate) const MINUTE: i64 = 60;
pub(crate) const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const WEEK: i64 = 7 * DAY;
const MONTH: i64 = 30 * DAY;
/// Batches arrive for this long.
const SPAN: i64 = 60 * DAY;

/// Some subscriptions, and the work that is asked of them.
pub(crate) struct Mix {
    pub(crate) name: &'static str,
    /// In order of preference.
    pub(crate) plans: &'static [Plan],
    arrivals: Arrivals,
    /// A job that has not started this long after its batch arrived is missed.
    pub(crate) deadline: i64,
    /// The time of an average job. Time is in proportion to cost.
    job_time: i64,
    /// The standard deviation of the logarithm of a job's cost.
    spread: f64,
    /// A job draws its cost in this many equal parts, the last as it ends.
    pub(crate) draws: i64,
    /// The least time between two probes of an account.
    pub(crate) probe_interval: i64,
    /// How vendors make a whole percentage.
    pub(crate) rounding: fn(f64) -> f64,
    /// The share of the first plan that the person uses, in office hours.
    personal_share: f64,
}

pub(crate) struct Plan {
    /// The length and capacity of each window, shortest first.
    pub(crate) windows: &'static [(i64, f64)],
    /// Whether running jobs report quota.
    pub(crate) reports_in_jobs: bool,
}

enum Arrivals {
    /// At random, this far apart on average.
    Random(i64),
    /// At ten every evening.
    Nightly,
}

/// The scheduler is tuned on the first mix alone. The others are there to catch overfitting.
pub(crate) const MIXES: [Mix; 5] = [
    Mix {
        name: "four-plans",
        plans: &[
            Plan { windows: &[(5 * HOUR, 40.0), (WEEK, 400.0)], reports_in_jobs: true },
            Plan { windows: &[(5 * HOUR, 30.0), (WEEK, 200.0)], reports_in_jobs: true },
            Plan { windows: &[(MONTH, 900.0)], reports_in_jobs: false },
            Plan { windows: &[(DAY, 30.0)], reports_in_jobs: false },
        ],
        arrivals: Arrivals::Random(16 * HOUR),
        deadline: 8 * HOUR,

        job_time: 5 * MINUTE,
        spread: 0.8,
        draws: 4,
        probe_interval: 5 * MINUTE,
        rounding: f64::floor,
        personal_share: 0.0,
    },
    Mix {
        name: "shared",
        plans: &[
            Plan { windows: &[(5 * HOUR, 100.0), (WEEK, 900.0)], reports_in_jobs: true },
            Plan { windows: &[(5 * HOUR, 30.0), (WEEK, 200.0)], reports_in_jobs: true },
            Plan { windows: &[(MONTH, 600.0)], reports_in_jobs: false },
        ],
        arrivals: Arrivals::Random(12 * HOUR),
        deadline: 6 * HOUR,

        job_time: 4 * MINUTE,
        spread: 0.6,
        draws: 4,
        probe_interval: 10 * MINUTE,
        rounding: f64::round,
        personal_share: 0.3,
    },
    Mix {
        name: "heavy",
        plans: &[
            Plan { windows: &[(MONTH, 300.0)], reports_in_jobs: false },
            Plan { windows: &[(5 * HOUR, 12.0), (WEEK, 90.0)], reports_in_jobs: true },
            Plan { windows: &[(5 * HOUR, 12.0), (WEEK, 90.0)], reports_in_jobs: true },
            Plan { windows: &[(WEEK, 60.0)], reports_in_jobs: false },
            Plan { windows: &[(DAY, 10.0)], reports_in_jobs: false },
        ],
        arrivals: Arrivals::Nightly,
        deadline: 10 * HOUR,

        job_time: 20 * MINUTE,
        spread: 1.0,
        draws: 4,
        probe_interval: 15 * MINUTE,
        rounding: f64::round,
        personal_share: 0.0,
    },
    Mix {
        name: "nightly",
        plans: &[
            Plan { windows: &[(5 * HOUR, 60.0), (WEEK, 500.0)], reports_in_jobs: true },
            Plan { windows: &[(5 * HOUR, 40.0), (WEEK, 300.0)], reports_in_jobs: true },
            Plan { windows: &[(MONTH, 800.0)], reports_in_jobs: false },
        ],
        arrivals: Arrivals::Nightly,
        deadline: 10 * HOUR,
        job_time: 6 * MINUTE,
        spread: 0.8,
        draws: 4,
        probe_interval: 5 * MINUTE,
        rounding: f64::round,
        personal_share: 0.3,
    },
    Mix {
        name: "five-plans",
        plans: &[
            Plan { windows: &[(5 * HOUR, 50.0), (WEEK, 450.0)], reports_in_jobs: true },
            Plan { windows: &[(5 * HOUR, 25.0), (WEEK, 220.0)], reports_in_jobs: true },
            Plan { windows: &[(5 * HOUR, 35.0), (WEEK, 200.0)], reports_in_jobs: true },
            Plan { windows: &[(5 * HOUR, 15.0), (WEEK, 100.0)], reports_in_jobs: true },
            Plan { windows: &[(MONTH, 700.0)], reports_in_jobs: false },
        ],
        arrivals: Arrivals::Random(18 * HOUR),
        deadline: 8 * HOUR,
        job_time: 8 * MINUTE,
        spread: 0.8,
        draws: 4,
        probe_interval: 5 * MINUTE,
        rounding: f64::round,
        personal_share: 0.0,
    },
];

/// One draw of a mix's chances, which every policy then faces.
pub(crate) struct Scenario<'a> {
    pub(crate) mix: &'a Mix,
    /// The windows of each account.
    pub(crate) windows: Vec<Vec<Cycle>>,
    pub(crate) batches: Vec<Batch>,
    /// When the person uses the first account, and how much.
    pub(crate) personal: Vec<(i64, f64)>,
}

pub(crate) struct Batch {
    pub(crate) arrives: i64,
    pub(crate) costs: Vec<f64>,
}

/// A window. One that is shorter than a day opens at its first use, and the others keep a beat.
#[derive(Clone, Copy)]
pub(crate) struct Cycle {
    pub(crate) length: i64,
    pub(crate) capacity: f64,
    phase: i64,
}

impl Cycle {
    pub(crate) fn opens_at_first_use(self) -> bool {
        self.length < DAY
    }

    /// When it would reset, if it were first used `now`.
    pub(crate) fn next_reset(self, now: i64) -> i64 {
        if self.opens_at_first_use() {
            return now + self.length;
        }
        now + self.length - (now + self.phase) % self.length
    }
}

impl Mix {
    /// `load` is the work asked for, as a share of the quota that the person leaves.
    pub(crate) fn scenario(&self, load: f64, seed: u64) -> Scenario<'_> {
        let random = &mut Rng::with_seed(seed);
        let mut cycle =
            |&(length, capacity)| Cycle { length, capacity, phase: random.i64(0..length) };
        let windows =
            self.plans.iter().map(|p| p.windows.iter().map(&mut cycle).collect()).collect();

        let personal_rate = self.personal_share * self.plans[0].supply();
        let office_hours = |at: &i64| at % WEEK < 5 * DAY && (9..18).contains(&(at % DAY / HOUR));
        let per_quarter_hour = personal_rate * WEEK as f64 / (5.0 * 9.0 * 4.0);
        let personal = ((0..SPAN).step_by(15 * MINUTE as usize))
            .filter(|at| personal_rate > 0.0 && office_hours(at))
            .map(|at| (at, per_quarter_hour * around_one(1.0, random)))
            .collect();

        let supply = self.plans.iter().map(Plan::supply).sum::<f64>() - personal_rate;
        let (gap, times) = self.arrivals.draw(random);
        let batches = times.into_iter().map(|arrives| {
            let size = (load * supply * gap as f64 * around_one(0.6, random)).round().max(1.0);
            let costs = (0..size as usize).map(|_| around_one(self.spread, random)).collect();
            Batch { arrives, costs }
        });
        Scenario { mix: self, windows, batches: batches.collect(), personal }
    }

    /// The time between two draws of a job.
    pub(crate) fn draw_time(&self, cost: f64) -> i64 {
        (cost * self.job_time as f64 / self.draws as f64).ceil() as i64
    }
}

impl Plan {
    /// Jobs per second, in the long run.
    fn supply(&self) -> f64 {
        self.windows.last().map_or(0.0, |&(length, capacity)| capacity / length as f64)
    }
}

impl Arrivals {
    /// The mean gap, and the times.
    fn draw(&self, random: &mut Rng) -> (i64, Vec<i64>) {
        match *self {
            Self::Nightly => (DAY, (22 * HOUR..SPAN).step_by(DAY as usize).collect()),
            Self::Random(gap) => {
                let next = |at: &i64| Some(at - (gap as f64 * (1.0 - random.f64()).ln()) as i64);
                let times = std::iter::successors(Some(0), next).skip(1);
                (gap, times.take_while(|&at| at < SPAN).collect())
            }
        }
    }
}

impl Scenario<'_> {
    pub(crate) fn work(&self) -> f64 {
        self.batches.iter().flat_map(|batch| &batch.costs).sum()
    }
}

/// A log-normal number with a mean of one.
fn around_one(spread: f64, random: &mut Rng) -> f64 {
    let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
    let normal = radius * (std::f64::consts::TAU * random.f64()).cos();
    (spread * normal - spread * spread / 2.0).exp()
}
