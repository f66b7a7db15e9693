//! How trees are found on macOS, tried on listings so that any system can run it.
//!
//! None of the listings was recorded on a Mac. They are written from the documented fields of
//! `proc_bsdinfo` and columns of `ps`.

use std::{
    io::Write,
    process::{Command, Stdio},
    time::{Duration, SystemTime},
};

use super::lineage::{Lineage, Listing, Row};

/// A process's id, its parent's, its group's, and the second at which it started.
type Entry = (i32, i32, i32, u64);

const BORN: u64 = 100;
const USERS_SHELL: Entry = (400, 1, 400, 10);
const FLEET: Entry = (500, 400, 500, 90);
const AGENT: Entry = (600, 500, 600, BORN);

fn time(second: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(second)
}

fn listing(second: u64, entries: &[Entry]) -> Listing {
    let row = |&(pid, parent, group, at): &Entry| Row { pid, parent, group, started: time(at) };
    Listing::new([USERS_SHELL, FLEET].iter().chain(entries).map(row).collect(), time(second))
}

fn agents_tree() -> Lineage {
    let mut tree = Lineage::new(time(BORN));
    tree.add(AGENT.0, time(BORN));
    tree
}

fn members(tree: &mut Lineage, second: u64, entries: &[Entry]) -> Vec<i32> {
    tree.update(&listing(second, entries)).iter().map(|row| row.pid).collect()
}

#[test]
fn an_orphan_in_the_leaders_group_is_found_after_the_leader_has_gone() {
    let (orphan, stranger) = ((601, 1, 600, 101), (602, 400, 602, 101));
    assert_eq!(members(&mut agents_tree(), 101, &[orphan, stranger]), [601]);
}

#[test]
fn one_sight_of_a_shell_finds_what_it_leaves_in_a_group_that_it_makes_later() {
    let mut tree = agents_tree();
    assert_eq!(members(&mut tree, 101, &[AGENT, (700, 600, 600, 101)]), [600, 700]);
    // The shell has gone, and its child came too late for this listing.
    assert_eq!(members(&mut tree, 102, &[AGENT]), [600]);
    let sleep = (701, 1, 700, 102);
    assert_eq!(members(&mut tree, 103, &[AGENT, sleep]), [600, 701]);
    assert_eq!(members(&mut tree, 9000, &[sleep]), [701]);
}

#[test]
fn a_process_that_was_seen_is_followed_into_a_session_of_its_own() {
    let mut tree = agents_tree();
    members(&mut tree, 101, &[AGENT, (700, 600, 700, 101), (701, 700, 700, 101)]);
    assert_eq!(members(&mut tree, 102, &[(701, 1, 701, 101), (702, 1, 701, 102)]), [701, 702]);
}

#[test]
fn parents_come_first_though_ids_have_wrapped() {
    let entries = [(120, 99_990, 99_990, 102), (99_990, 600, 99_990, 101), AGENT];
    assert_eq!(members(&mut agents_tree(), 102, &entries), [600, 99_990, 120]);
}

#[test]
fn an_id_that_has_passed_to_a_stranger_is_forgotten() {
    let mut tree = agents_tree();
    members(&mut tree, 101, &[AGENT, (700, 600, 700, 101), (800, 600, 800, 101)]);
    let (leader, orphan) = ((700, 400, 700, 5000), (801, 1, 800, 5000));
    assert_eq!(members(&mut tree, 5001, &[AGENT, leader, orphan]), [600]);
}

#[test]
fn a_marked_process_leads_to_the_hidden_ones_in_its_group() {
    let mut tree = agents_tree();
    let entries = [(701, 1, 700, 101), (702, 1, 700, 102)];
    assert_eq!(members(&mut tree, 102, &entries), [0; 0]);
    tree.add(702, time(102));
    assert_eq!(members(&mut tree, 102, &entries), [701, 702]);
}

#[test]
fn joining_a_strangers_group_does_not_give_it_to_the_tree() {
    let old_pipeline = (451, 400, 450, 20);
    let new_server = (650, 500, 650, 101);
    for group in [FLEET.2, old_pipeline.2, new_server.2] {
        let entries = [old_pipeline, new_server, AGENT, (700, 600, group, 102)];
        let mut tree = agents_tree();
        assert_eq!(members(&mut tree, 102, &entries), [600, 700]);
        assert!(!tree.has(group));
    }
}

#[test]
fn only_processes_as_new_as_a_mark_could_carry_it() {
    let listing = listing(102, &[AGENT, (700, 1, 700, 101)]);
    assert_eq!(Vec::from_iter(listing.since(time(BORN)).map(|row| row.pid)), [600, 700]);
}

/// As `ps -axEww -o pid= -o ppid= -o pgid= -o etime= -o command=` prints it.
const PS: &str = "\
    1     0     1 12-03:04:05 /sbin/launchd
  400     1   400    02:00:00 -zsh
  600     1   600       10:00 node cli.js HOME=/Users/a FLEET_TREE_11111111111=1
  601     1   600       09:00 /bin/sleep 600
  650   600   650       00:05 /bin/zsh -c make
  701     1   700       08:00 /bin/sleep 600
  702   701   702       00:01 /usr/bin/tail -f log
  800   400   800       00:30 vim
  850     1   850  1-00:00:01 /bin/sh -c serve
  900     1   900       10:00 node cli.js FLEET_TREE_22222222222=1
";

/// The processes that the watchdog would kill, if it was told of `groups` this many seconds ago.
fn doomed(groups: &str, age: u32) -> Vec<i32> {
    let mut awk = Command::new("awk");
    awk.args(["-v", "owner=11111111111", "-v", &format!("groups={groups}")]);
    awk.args(["-v", &format!("age={age}"), include_str!("watchdog.awk")]);
    let mut awk = awk.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    awk.stdin.take().unwrap().write_all(PS.as_bytes()).unwrap();
    let printed = String::from_utf8(awk.wait_with_output().unwrap().stdout).unwrap();
    let mut pids = Vec::from_iter(printed.lines().map(|line| line.parse().unwrap()));
    pids.sort_unstable();
    pids
}

#[test]
fn the_watchdog_takes_what_is_marked_and_the_groups_that_it_was_told_of() {
    assert_eq!(doomed("", 0), [600, 601, 650]);
    assert_eq!(doomed("600 700", 0), [600, 601, 650, 701, 702]);
}

#[test]
fn the_watchdog_spares_a_group_whose_id_has_passed_to_a_stranger() {
    assert_eq!(doomed("800 850", 20), [600, 601, 650, 800, 850]);
    assert_eq!(doomed("800 850", 86_000), [600, 601, 650, 850]);
}
