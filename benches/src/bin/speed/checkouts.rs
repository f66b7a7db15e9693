//! Writing jobs in the pool of checkouts, beside GNU parallel with a worktree for each.

use std::process::Command;

use fleet_tests::Sandbox;

use crate::{
    measure::{Sample, fleet, prompts, race, row, seconds, shell, time, times},
    repository::repository,
};

const FILES: usize = 10_000;
/// The script's worktrees are deleted after this many jobs, off the clock, to spare the disk.
const SHIFT: usize = 40;

pub(crate) fn compare() {
    for (jobs, rounds) in [(40, 3), (400, 1)] {
        let sandbox = repository(FILES);
        sandbox.config("[accounts.command]\ncommand = ['sh', '-c', 'cat >new']\nslots = 4\n");
        prompts(&sandbox, "../jobs.txt", jobs);
        prompts(&sandbox, "../shift.txt", SHIFT);
        let checkout = size(&sandbox, "project") - size(&sandbox, "project/.git");
        let (mut our_disk, mut their_disk) = (0, 0);
        let [ours, theirs] = race(
            rounds,
            [
                &mut || {
                    let batch = "batch ../jobs.txt --access edit --workspace worktree -j 4";
                    let sample = time_from_rest(&mut fleet(&sandbox, batch));
                    our_disk = size(&sandbox, "state");
                    // Each round begins with no checkout.
                    time(&mut fleet(&sandbox, "prune"));
                    sample
                },
                &mut || {
                    let mut sample = Sample::default();
                    their_disk = 0;
                    for _ in 0..jobs / SHIFT {
                        let (shift, disk) = with_parallel(&sandbox);
                        sample.wall += shift.wall;
                        their_disk += disk;
                    }
                    sample
                },
            ],
        );
        let disk =
            |kilobytes: u64| format!("{:.1} checkouts of disk", kilobytes as f64 / checkout as f64);
        row(&[
            &format!("{jobs} writing jobs on {FILES} files, 4 at once"),
            &format!("{}, {}", seconds(ours.wall), disk(our_disk)),
            &format!(
                "parallel and `git worktree` {}, {}: fleet is {} its rate",
                seconds(theirs.wall),
                disk(their_disk),
                times(theirs.wall, ours.wall)
            ),
        ]);
    }
}

/// A command for parallel, which does `work` in a new worktree and commits it.
///
/// git trips over a worktree that another git is adding, so only the checkouts run side by side.
pub(crate) fn in_worktree(work: &str) -> String {
    let add = "flock ../lock git worktree add -q --no-checkout -b b$$-{#} $w";
    format!(
        "w=../trees/{{#}}; {add} && cd $w && git reset -q --hard \
         && {work} && git add -A && git commit -qm {{}}"
    )
}

/// One shift of the script's jobs, and the disk that they took.
fn with_parallel(sandbox: &Sandbox) -> (Sample, u64) {
    let script = format!("exec parallel -j 4 '{}' :::: ../shift.txt", in_worktree("echo {} >new"));
    let sample = time_from_rest(&mut shell(sandbox, &script));
    let disk = size(sandbox, "trees");
    time(&mut shell(sandbox, "rm -rf ../trees && git worktree prune"));
    (sample, disk)
}

/// Neither pays for writing out what the other left.
fn time_from_rest(command: &mut Command) -> Sample {
    time(&mut Command::new("sync"));
    time(command)
}

/// The kilobytes of disk that a folder of the sandbox takes.
fn size(sandbox: &Sandbox, folder: &str) -> u64 {
    let output = Command::new("du").arg("-sk").arg(sandbox.path(folder)).output().unwrap();
    String::from_utf8_lossy(&output.stdout).split('\t').next().unwrap().parse().unwrap()
}
