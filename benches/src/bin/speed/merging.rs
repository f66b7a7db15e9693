//! Merging many branches, of which a few fail the check.

use std::time::Instant;

use serde_json::Value;

use crate::{
    measure::{fleet, row, seconds, time},
    repository::repository,
};

const BRANCHES: usize = 500;
const BAD: [usize; 5] = [41, 137, 250, 388, 463];
/// It takes no time to speak of, so that all of a merge's time is fleet's own.
const CHECK: &str = "set -- bad*; [ ! -e \"$1\" ]";

pub(crate) fn bisect() {
    let sandbox = repository(1000);
    sandbox.config("[accounts.command]\ncommand = 'sh'\nslots = 4\n");
    let job = |n: usize| {
        let also = if BAD.contains(&n) { format!("; touch bad{n}") } else { String::new() };
        format!("echo moved >> d{}/f{n}.txt{also}; echo done\n", n / 100)
    };
    sandbox.write("jobs.txt", (0..BRANCHES).map(job).collect::<String>());
    time(&mut fleet(&sandbox, "batch ../jobs.txt --name all --access full --workspace worktree"));

    let mut command = fleet(&sandbox, "merge all --into all --repairs 0 --json --check");
    let started = Instant::now();
    let output = command.arg(CHECK).output().unwrap();
    let took = started.elapsed();
    let merge: Value = serde_json::from_slice(&output.stdout).unwrap();
    let rows = merge["rows"].as_array().unwrap();
    let left_out = (0..BRANCHES).filter(|&n| rows[n]["result"] != "landed");
    assert_eq!(Vec::from_iter(left_out), BAD);
    row(&[
        &format!("Merging {BRANCHES} branches, {} of them bad", BAD.len()),
        &format!("{}, {} checks", seconds(took), merge["checks"]),
        &"The aim is under 10 s, and at most 60 checks",
    ]);
}
