//! Going on with a conversation.

use fleet_tests::plan::Plan;
use rustix::process::Signal;
use serde_json::Value;

use crate::rig::{Cluster, Machine, finish};

fn with_conversations(cluster: &Cluster, name: &str) -> Machine {
    let machine = cluster.machine(name, "");
    Plan::install(&machine.sandbox, "claude", "claude");
    machine.sandbox.config("[accounts.claude]");
    machine
}

#[test]
#[ignore = "needs Temporal"]
fn resume_goes_to_the_holder_or_hands_over_once_that_is_gone() {
    let cluster = Cluster::default();
    let [desk, lap] = ["desk", "lap"].map(|name| with_conversations(&cluster, name));
    let (holder, me) = (desk.worker(&[]), cluster.submitter());
    me.jobs(["SAY The word is heron."]);
    let first = me.batch(&["--prefer", "claude"]).ok().json();
    let _other = lap.worker(&[]);
    let resume = |earlier: &Value, message| {
        me.run(&["resume", earlier["job"].as_str().unwrap(), message, "--json"]).ok().json()
    };

    let second = resume(&first, "SAY The number is 41.");
    assert_eq!(second["worker"], "desk");
    assert!(second["conversation"].is_string() && second["conversation"] == first["conversation"]);

    holder.signal(Signal::TERM);
    finish(holder).ok();
    let third = resume(&second, "RECALL");
    assert_eq!(third["worker"], "lap");
    let recalled = third["text"].as_str().unwrap();
    for said in ["> Agent: The word is heron.", "> Agent: The number is 41."] {
        assert!(recalled.contains(said), "{recalled}");
    }
    assert!(third["notes"].to_string().contains("handed over from desk"));

    let plain = me.run(&["resume", third["job"].as_str().unwrap(), "SAY Goodbye."]).ok();
    assert_eq!(plain.says("on lap").stdout, "Goodbye.\n");
    me.run(&["resume", "b0-0", "Hello"]).exits(2).says("no worker has run");
}

#[test]
#[ignore = "needs Temporal"]
fn resume_hands_over_from_a_holder_that_has_just_died() {
    let cluster = Cluster::default();
    let [desk, lap] = ["desk", "lap"].map(|name| cluster.machine(name, ""));
    let (holder, me) = (desk.worker(&[]), cluster.submitter());
    me.jobs(["SAY The word is heron."]);
    let first = me.batch(&[]).ok().json();
    let _other = lap.worker(&[]);
    holder.kill();

    let next = me.run(&["resume", first["job"].as_str().unwrap(), "RECALL"]).ok().says("on lap");
    assert!(next.stdout.contains("> Agent: The word is heron."), "{}", next.stdout);
}

#[test]
#[ignore = "needs Temporal"]
fn resume_hands_over_when_the_holders_namesake_lacks_the_account() {
    let cluster = Cluster::default();
    let [desk, namesake] = ["desk"; 2].map(|name| cluster.machine(name, ""));
    namesake.sandbox.config(&crate::rig::account("other", ""));
    let (holder, me) = (desk.worker(&[]), cluster.submitter());
    me.jobs(["SAY The word is heron."]);
    let first = me.batch(&[]).ok().json();
    holder.signal(Signal::TERM);
    finish(holder).ok();
    let _namesake = namesake.worker(&[]);

    let next =
        me.run(&["resume", first["job"].as_str().unwrap(), "RECALL"]).ok().says("handed over");
    assert!(next.stdout.contains("> Agent: The word is heron."), "{}", next.stdout);
}

#[test]
#[ignore = "needs Temporal"]
fn a_resume_that_fails_prints_no_answer() {
    let cluster = Cluster::default();
    let desk = cluster.machine("desk", "");
    let (_worker, me) = (desk.worker(&[]), cluster.submitter());
    me.jobs(["SAY hello"]);
    let first = me.batch(&[]).ok().json();
    let job = first["job"].as_str().unwrap();
    let failed = me.run(&["resume", job, "SAY half\nFAIL crash", "--retries", "0"]).exits(1);
    assert_eq!(failed.says("failed as told").stdout, "");
}

#[test]
#[ignore = "needs Temporal"]
fn any_job_of_a_conversation_goes_on_from_its_latest_turn_and_its_branch_is_not_forgotten() {
    let cluster = Cluster::default();
    let [desk, lap] = ["desk", "lap"].map(|name| cluster.machine(name, ""));
    let _workers = [&desk, &lap].map(|machine| {
        crate::limits::make_repository(machine);
        machine.worker(&["--access", "edit"])
    });
    let me = cluster.submitter();
    me.jobs(["WRITE notes\nSAY The word is heron."]);
    let first = me.batch(&["--prefer", "desk", "--access", "edit"]).ok().json();
    let resume = |flags: &[&str]| {
        me.run(&[&["resume", first["job"].as_str().unwrap(), "--json"], flags].concat())
    };

    let moved = resume(&["SAY The number is 41.", "--prefer", "lap"]).ok().json();
    let left = format!("on desk, in the branch {}", first["branch"].as_str().unwrap());
    assert!(moved["notes"].to_string().contains(&left), "{moved}");
    resume(&["SAY refused", "--access", "full"]).exits(2);
    let recalled = resume(&["RECALL"]).ok().json();
    assert_eq!(recalled["worker"], "lap");
    assert!(recalled["text"].as_str().unwrap().contains("The number is 41."), "{recalled}");
}
