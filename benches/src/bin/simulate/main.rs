//! Compares the scheduler with simpler policies on simulated subscriptions.
//!
//! Usage: `simulate [SEEDS [FIRST_SEED [MIX [LOAD]]]]`

mod bound;
mod mix;
mod policy;
mod vendor;
mod world;

use std::error::Error;

use mix::{MIXES, Scenario};
use policy::Policy;

const LOADS: [f64; 4] = [0.5, 0.7, 0.9, 1.2];
/// The load at which policies differ most. The others get a quarter of its seeds, to save time.
const MAIN_LOAD: f64 = 0.9;
const EVERY_SLOT: usize = usize::MAX;
/// The values of `-j` that each baseline is tried at, besides the default.
const JOBS_AT_ONCE: [usize; 7] = [4, 2, 3, 6, 8, 12, 1];

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let seeds: u64 = args.next().map_or(Ok(40), |count| count.parse())?;
    let first: u64 = args.next().map_or(Ok(0), |seed| seed.parse())?;
    let only_mix = args.next();
    let loads = match args.next() {
        Some(load) => vec![load.parse()?],
        None => LOADS.to_vec(),
    };
    println!(
        "Work missed (jobs cut short per 1,000), as means of {seeds} seeds at load {MAIN_LOAD}"
    );
    println!("and of a quarter as many at the others\n");
    let baselines = Policy::BASELINES.map(|(_, name)| name).join(" | ");
    println!("| Mix | Load | {baselines} | Best at its best `-j` | fleet | fleet `--by` | Bound |");
    println!("|{}", " --- |".repeat(9));
    for mix in MIXES.iter().filter(|mix| only_mix.as_ref().is_none_or(|name| name == mix.name)) {
        for &load in &loads {
            let seeds = if load == MAIN_LOAD { seeds } else { seeds.div_ceil(4) };
            let scenarios = (first..first + seeds).map(|seed| mix.scenario(load, seed));
            println!("| {} | {load} | {} |", mix.name, Trials::new(scenarios).row());
        }
    }
    Ok(())
}

/// Scenarios, each with the most work that could be done in it.
struct Trials<'a>(Vec<(Scenario<'a>, f64)>);

/// Means over some scenarios.
#[derive(Clone, Copy, Default)]
struct Means {
    /// In percent.
    missed: f64,
    /// For each 1,000 jobs done.
    cut_short: f64,
}

impl<'a> Trials<'a> {
    fn new(scenarios: impl Iterator<Item = Scenario<'a>>) -> Self {
        let with_bound = |scenario| {
            let most = bound::most_work(&scenario);
            (scenario, most)
        };
        Self(scenarios.map(with_bound).collect())
    }

    fn row(&self) -> String {
        let cell = |means: Means| format!("{:.2}% ({:.1})", means.missed, means.cut_short);
        let at_default = |policy| self.play(policy, EVERY_SLOT, f64::INFINITY);
        let baselines = Policy::BASELINES.map(|(policy, _)| at_default(policy));
        let fleets = [Policy::Fleet, Policy::FleetBy].map(at_default);
        let bound: f64 = self.0.iter().map(|(scenario, most)| self.missed(scenario, *most)).sum();
        format!(
            "{} | {} | {} | {bound:.2}%",
            baselines.map(cell).join(" | "),
            self.best_baseline(baselines),
            fleets.map(cell).join(" | ")
        )
    }

    /// The baseline and the `-j` that miss least, given how each does `at_default`.
    fn best_baseline(&self, at_default: [Means; 3]) -> String {
        let (mut least, mut best) = (f64::INFINITY, String::new());
        for ((_, name), means) in Policy::BASELINES.into_iter().zip(at_default) {
            if means.missed < least {
                (least, best) = (means.missed, name.to_owned());
            }
        }
        for (policy, name) in Policy::BASELINES {
            for jobs in JOBS_AT_ONCE {
                let missed = self.play(policy, jobs, least).missed;
                if missed < least {
                    (least, best) = (missed, format!("{name} `-j {jobs}`"));
                }
            }
        }
        format!("{least:.2}%, {best}")
    }

    /// It gives up once the work that is missed has reached `hopeless`.
    fn play(&self, policy: Policy, jobs_at_once: usize, hopeless: f64) -> Means {
        let mut means = Means::default();
        for (scenario, most) in &self.0 {
            if means.missed >= hopeless {
                break;
            }
            let score = world::play(scenario, policy, jobs_at_once);
            assert!(score.done <= most + 1e-3, "a policy beats the bound");
            means.missed += self.missed(scenario, score.done);
            means.cut_short +=
                1000.0 * f64::from(score.cut_short) / score.done / self.0.len() as f64;
        }
        means
    }

    /// One scenario's part in the mean percentage of work that is missed.
    fn missed(&self, scenario: &Scenario, done: f64) -> f64 {
        100.0 * (1.0 - done / scenario.work()).max(0.0) / self.0.len() as f64
    }
}
