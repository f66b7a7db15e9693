//! Compares the scheduler with simpler policies on simulated subscriptions.
//!
//! Usage: `simulate [SEEDS [FIRST_SEED [MIX]]]`

mod bound;
mod mix;
mod policy;
mod vendor;
mod world;

use std::{error::Error, ops::Range};

use mix::{MIXES, Mix};
use policy::Policy;

const LOADS: [f64; 4] = [0.5, 0.7, 0.9, 1.2];

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let seeds: u64 = args.next().map_or(Ok(40), |count| count.parse())?;
    let first: u64 = args.next().map_or(Ok(0), |seed| seed.parse())?;
    let only = args.next();
    println!("Work missed (jobs cut short per 1,000), as the mean of {seeds} seeds\n");
    println!("| Mix | Load | first-preferred | most-headroom | pace | fleet | bound |");
    println!("| --- | --- | --- | --- | --- | --- | --- |");
    for mix in MIXES.iter().filter(|mix| only.as_ref().is_none_or(|name| name == mix.name)) {
        for load in LOADS {
            println!("| {} | {load} | {} |", mix.name, row(mix, load, first..first + seeds));
        }
    }
    Ok(())
}

fn row(mix: &Mix, load: f64, seeds: Range<u64>) -> String {
    let weight = 1.0 / (seeds.end - seeds.start) as f64;
    let (mut means, mut bound) = ([(0.0, 0.0); Policy::ALL.len()], 0.0);
    for seed in seeds {
        let scenario = mix.scenario(load, seed);
        let missed = |done: f64| 100.0 * (1.0 - done / scenario.work()).max(0.0);
        let most = bound::most_work(&scenario);
        bound += weight * missed(most);
        for (policy, mean) in Policy::ALL.into_iter().zip(&mut means) {
            let score = world::play(&scenario, policy);
            assert!(score.done <= most + 1e-3, "seed {seed} beats the bound");
            mean.0 += weight * missed(score.done);
            mean.1 += weight * 1000.0 * f64::from(score.cut_short) / score.done;
        }
    }
    let cells = means.map(|(missed, cut_short)| format!("{missed:.2}% ({cut_short:.1})"));
    format!("{} | {bound:.2}%", cells.join(" | "))
}
