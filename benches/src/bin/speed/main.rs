//! Times fleet beside what a user would run in its place. `benches/run.sh` builds and starts it.
//!
//! It prints the rows of the tables in docs/benchmarks.md. Memory and CPU come from Linux's `/proc`.

mod agent;
mod batches;
mod checkouts;
mod confinement;
mod growth;
mod interfaces;
mod measure;
mod merging;
mod repository;
mod requests;
mod runs;
mod vendors;

const GROUPS: [(&str, fn()); 15] = [
    ("throughput", batches::throughput),
    ("run", runs::overhead),
    ("confinement", confinement::overhead),
    ("failover", runs::failover),
    ("flood", runs::flood),
    ("streams", batches::streams),
    ("scale", batches::scale),
    ("options", batches::options),
    ("idle", batches::idle),
    ("interfaces", interfaces::compare),
    ("repository", repository::compare),
    ("checkouts", checkouts::compare),
    ("merging", merging::bisect),
    ("growth", growth::compare),
    ("requests", requests::compare),
];

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    if args.first().is_some_and(|first| first == "agent") {
        return agent::act(&args[1..]);
    }
    let names =
        [&GROUPS.map(|(name, _)| name)[..], &vendors::CONTENDERS.map(|it| it.vendor)].concat();
    assert!(args.iter().all(|arg| names.contains(&arg.as_str())), "the groups are {names:?}");
    let chosen = |name: &str| args.is_empty() || args.iter().any(|arg| arg == name);
    for (name, group) in GROUPS.into_iter().filter(|(name, _)| chosen(name)) {
        println!("\n{name}");
        group();
    }
    for contender in vendors::CONTENDERS.iter().filter(|it| chosen(it.vendor)) {
        vendors::compare_reading(contender);
        vendors::compare_editing(contender);
    }
}
