//! A fleet that keeps its history bounded by itself.

use std::time::Duration;

use fleet::{Access, FailureKind, Fleet, Job, JobFilter, Workspace, vendors::Command};
use fleet_tests::eventually_async;

use crate::support::*;

const DAY: Duration = Duration::from_hours(24);

fn tidy_fleet(machine: &Machine, puppet: Puppet) -> Fleet {
    machine.builder().account("main", puppet).keep_history(DAY).build().unwrap()
}

async fn prompts(fleet: &Fleet) -> Vec<String> {
    let jobs = soon(fleet.jobs(JobFilter::default())).await;
    jobs.into_iter().rev().map(|job| job.prompt).collect()
}

#[tokio::test]
async fn it_deletes_what_is_old_and_keeps_what_is_unfinished_or_unmerged() {
    let machine = Machine::new();
    let commit = "git init -q && git -c user.name=a -c user.email=a@b commit -qm x --allow-empty";
    machine.sandbox.start(machine.sandbox.command("sh").args(["-c", commit])).finish().ok();
    let puppet = Puppet::default().fails(FailureKind::Timeout.because("it took too long"));
    let writer = Command::program(["sh", "-c", "cat > notes"]);
    let fleet =
        machine.builder().account("main", puppet).account("writer", writer).build().unwrap();
    for prompt in ["cut short", "old"] {
        soon(fleet.run(Job::new(prompt).prefer(["main"]))).await;
    }
    let apart = Job::new("unmerged").access(Access::Edit).workspace(Workspace::Worktree);
    assert!(soon(fleet.run(apart.prefer(["writer"]))).await.branch.is_some());
    soon(soon(fleet.lease("")).await.succeeded(None)).await;
    machine.set_clock(START + DAY);
    soon(fleet.run(Job::new("recent").prefer(["main"]))).await;

    machine.set_clock(START + DAY + HOUR);
    let tidy = tidy_fleet(&machine, Puppet::default());
    soon(tidy.run("new")).await;
    tidy.close().await;
    assert_eq!(prompts(&fleet).await, ["cut short", "unmerged", "recent", "new"]);
    assert_eq!(soon(fleet.usage(&[], None)).await[0].attempts, 4);
}

#[tokio::test]
async fn it_goes_on_doing_so_while_it_is_open() {
    let machine = Machine::new();
    let fleet = tidy_fleet(&machine, Puppet::default());
    let work_until_it_is_gone = async {
        fleet.run("old").await?;
        machine.set_clock(START + 2 * DAY);
        while prompts(&fleet).await[0] == "old" {
            fleet.run("new").await?;
        }
        Ok(())
    };
    soon(work_until_it_is_gone).await;
    assert_eq!(prompts(&fleet).await[0], "new");
}

#[tokio::test]
async fn it_does_so_only_now_and_then_and_does_not_rebuild_the_store() {
    let machine = Machine::new();
    let observer = machine.fleet(Puppet::default());
    soon(observer.run("old ".repeat(100_000))).await;
    machine.set_clock(START + HOUR / 2);
    soon(observer.run("nearly old")).await;

    machine.set_clock(START + DAY);
    let fleet = tidy_fleet(&machine, Puppet::default());
    soon(fleet.run("new")).await;
    let sql = "SELECT count(*) FROM jobs";
    let count = || machine.sandbox.store().query_row(sql, [], |row| row.get(0));
    eventually_async("the old job is gone", || count() == Ok(2)).await;
    machine.set_clock(START + DAY + HOUR / 2);
    soon(fleet.run("newer")).await;
    fleet.close().await;
    assert_eq!(prompts(&observer).await, ["nearly old", "new", "newer"]);
    let free = machine.sandbox.store().pragma_query_value(None, "freelist_count", |row| row.get(0));
    assert!(free.is_ok_and(|pages: i64| pages > 0));
}
