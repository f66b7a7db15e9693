//! The soak of a job's whole path: set-up, check, repair, escalation, dependencies and merging.
//! Meanwhile fleets are killed, suspended, paused, added to and steered, and a person uses git.
//!
//! `FLEET_SOAK_SEED` changes its choices, `FLEET_SOAK_JOBS` its size, and `FLEET_SOAK_BINARY` names
//! the `fleet` of another build. A round that fails leaves its folder to be looked at.

mod audit;
mod jobs;
mod person;
mod site;
mod storm;

use std::{collections::BTreeMap, mem::ManuallyDrop, time::Instant};

use audit::Audit;
use person::Person;
use site::Site;
use storm::{Event, Storm};

use crate::chaos::setting;

/// Each round has a repository and a store of its own, so that it can be run again by its seed.
const JOBS_IN_A_ROUND: usize = 500;

/// Runs one round, and says how often each event took place.
fn round(seed: usize, count: usize, steps_between_events: usize) -> BTreeMap<Event, usize> {
    let (site, began) = (ManuallyDrop::new(Site::new()), Instant::now());
    println!("FLEET_SOAK_SEED={seed} FLEET_SOAK_JOBS={count} in {}", site.path("").display());
    let mut random = fastrand::Rng::with_seed(seed as u64);
    let jobs = jobs::deal(count, &mut random);
    let mut person = Person::new(&site);
    let history = Storm::new(&site, &jobs, &mut person, random).run(steps_between_events);
    Audit::new(&site, &jobs, &history).check(&person);
    println!("  {:.0?}: {:?}", began.elapsed(), history.events);
    drop(ManuallyDrop::into_inner(site));
    history.events
}

#[test]
fn quick() {
    round(setting("FLEET_SOAK_SEED", 1), setting("FLEET_SOAK_JOBS", 48), 4);
}

#[test]
#[ignore = "takes about a quarter of an hour"]
fn full() {
    let (seed, jobs) = (setting("FLEET_SOAK_SEED", 1), setting("FLEET_SOAK_JOBS", 10_000));
    let mut events = BTreeMap::<Event, usize>::new();
    for (number, done) in (0..jobs).step_by(JOBS_IN_A_ROUND).enumerate() {
        for (event, times) in round(seed + number, JOBS_IN_A_ROUND.min(jobs - done), 12) {
            *events.entry(event).or_default() += times;
        }
    }
    println!("{jobs} jobs: {events:?}");
    assert!(Event::DECK.iter().all(|event| events.contains_key(event)), "an event never came");
}
