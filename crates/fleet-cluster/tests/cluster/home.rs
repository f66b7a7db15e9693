//! Waiting for a batch, reporting on it, and bringing its work home to be merged.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    limits::{git, make_repository},
    rig::{Cluster, Machine, column, finish, until},
};

/// A submitter with a repository, and workers that each have a clone of it.
fn with_clones<const N: usize>(cluster: &Cluster, names: [&str; N]) -> (Machine, [Machine; N]) {
    let mut me = cluster.submitter();
    me.sandbox.set("FLEET_CONFINE", "off");
    make_repository(&me);
    let origin = me.sandbox.project().display().to_string();
    let machines = names.map(|name| cluster.machine(name, ""));
    for machine in &machines {
        git(machine, &["clone", "--quiet", &origin, "."]);
    }
    (me, machines)
}

fn names(rows: &Value) -> Value {
    column(rows.as_array().unwrap(), "/name")
}

#[test]
#[ignore = "needs Temporal"]
fn wait_and_report_need_only_a_batchs_name() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    let (_worker, onlooker) = (desk.worker(&[]), cluster.submitter());
    let job = |id, prompt| json!({"id": id, "prompt": prompt});
    me.jobs([job("a", "SAY done"), job("b", "FAIL crash"), job("c", "AWAIT gate\nSAY late")]);
    let id = me.batch(&["--detach", "--name=night", "--retries=0"]).ok().stdout.trim().to_owned();

    until("the batch is listed", || onlooker.run(&["status", "night"]).code == Some(0));
    let report = || onlooker.run(&["report", "night", "--json"]).ok().json();
    until("one is left", || {
        column(report()["pending"].as_array().unwrap(), "/state") == json!(["running"])
            && desk.runs() == 3
    });
    let early = report();
    assert_eq!((&early["state"], names(&early["pending"])), (&json!("running"), json!(["c"])));
    assert_eq!(names(&early["needs_you"][0]["rows"]), json!(["b"]));

    let waiting = onlooker.start(&["wait", &id]);
    desk.set_gate(true);
    let mut outcomes = finish(waiting).exits(1).says("2 ok, 1 failed").lines();
    outcomes.sort_by_key(|outcome| outcome["line"].as_u64());
    assert_eq!(column(&outcomes, "/text"), json!(["done", "", "late"]));
    until("it is no longer listed", || {
        onlooker.run(&["status", "--json"]).ok().json()["batches"] == json!([])
    });
    let job = |index: usize| outcomes[index]["job"].as_str().unwrap();
    assert_eq!(onlooker.run(&["wait", job(0)]).ok().stdout, "done\n");

    let page = onlooker.run(&["report", "night"]).ok().stdout;
    assert!(page.contains(&format!("fleet-cluster wait {} --json", job(1))), "{page}");
    // Follow-ups count for their row, and each one's attempt for its account.
    onlooker.run(&["resume", job(1), "SAY almost"]).ok();
    onlooker.run(&["resume", job(1), "SAY mended"]).ok();
    let late = report();
    assert_eq!(
        (&late["state"], names(&late["done"])),
        (&json!("finished"), json!(["a", "b", "c"]))
    );
    assert_eq!(late["accounts"][0]["account"], "desk@desk");
    assert_eq!(late["accounts"][0]["attempts"].as_array().unwrap().len(), 5);
    for command in ["wait", "report"] {
        onlooker.run(&[command, "day"]).exits(2).says("there is no batch");
    }
}

#[test]
#[ignore = "needs Temporal"]
fn wait_tells_of_a_stop_and_leaves_the_batch_to_be_continued() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", "slots = 1"), cluster.submitter());
    let _worker = desk.worker(&[]);
    me.jobs(["AWAIT gate"; 2]);
    me.batch(&["--detach", "--name=night"]).ok();
    desk.until_runs(1);
    me.until_listed(2);
    let waiting = me.start(&["wait", "night"]);
    me.run(&["stop", "night"]).ok();
    let stopped = finish(waiting).exits(1).says("its `fleet-cluster batch` command continues it");
    assert_eq!(stopped.says("1 not started").json()["status"], "stopped");

    desk.set_gate(true);
    me.batch(&["--name=night"]).ok().says("continuing");
}

#[test]
#[ignore = "needs Temporal"]
fn fetch_brings_the_branches_of_several_workers_home_for_a_merge() {
    let cluster = Cluster::default();
    let (me, [desk, lap]) = with_clones(&cluster, ["desk", "lap"]);
    let (_desk, away) = (desk.worker(&["--access=full"]), lap.worker(&["--access=full"]));
    let on = |account, prompt| json!({"prompt": prompt, "prefer": account});
    // Random bytes, so that the pack takes several pieces.
    let large = "RUN head -c 2500000 /dev/urandom > large";
    me.jobs([on("desk", "WRITE a"), on("lap", "WRITE b"), on("desk", large), on("desk", "SAY no")]);
    let outcomes = me.batch(&["--name=night", "--access=full", "--ordered"]).ok().lines();
    let job = |index: usize| outcomes[index]["job"].as_str().unwrap();
    let files = |branch: &str| git(&me, &["ls-tree", "--name-only", branch]);

    away.signal(Signal::TERM);
    finish(away).ok();
    let partial = me.run(&["fetch", "night"]).exits(1).says("lap is not connected");
    assert!(partial.stdout.contains("2 of 3 branches"), "{}", partial.stdout);
    let merge = || me.sandbox.fleet(&["merge", "night", "--into=all", "--json"]);
    let rows = merge().exits(1).json()["rows"].take();
    assert_eq!(column(rows.as_array().unwrap(), "/cause"), json!([null, "no_branch", null, null]));

    let _back = lap.worker(&["--access=full"]);
    me.run(&["resume", job(0), "WRITE more"]).ok();
    me.run(&["fetch", "night", "--access=full", "--setup=touch ready", "--check=test -e ready"])
        .ok();
    let merged = merge().ok().json();
    assert_eq!((&merged["added"], &merged["check"]), (&json!(2), &json!("test -e ready")));
    assert_eq!(files("all"), "a\nb\nlarge\nmore\n");
    let blob = |machine, branch: &str| git(machine, &["rev-parse", &format!("{branch}:large")]);
    assert_eq!(blob(&me, "all"), blob(&desk, outcomes[2]["branch"].as_str().unwrap()));
    assert!(me.sandbox.fleet(&["show", job(1), "--diff"]).ok().stdout.contains("+++ b/b"));
    let report = me.sandbox.fleet(&["report", "night", "--json"]).ok().json();
    assert_eq!(report["landed"].as_array().unwrap().len(), 3, "{report}");

    me.sandbox.fleet(&["prune", report["batch"].as_str().unwrap()]).ok();
    assert_eq!(git(&me, &["branch", "--list", "fleet/*"]), "");
}

#[test]
#[ignore = "needs Temporal"]
fn a_conflict_is_repaired_at_home_and_a_later_fetch_keeps_the_repair() {
    let cluster = Cluster::default();
    let (me, [desk]) = with_clones(&cluster, ["desk"]);
    let _worker = desk.worker(&["--access=full"]);
    me.jobs(["RUN echo one > same", "RUN echo two > same"]);
    let outcomes = me.batch(&["--name=night", "--access=full", "--ordered"]).ok().lines();
    me.sandbox.config("[accounts.mine]\nvendor = 'command'\ncommand = ['sh', '-c', 'echo both > same; echo $FLEET_ACCESS']");
    me.run(&["fetch", "night"]).ok();
    let merged = me.sandbox.fleet(&["merge", "night", "--into=all", "--json"]).ok().json();
    assert_eq!(git(&me, &["show", "all:same"]), "both\n");
    // What the server says of a job gives it no more than `edit` here.
    let repair = merged["rows"][1]["repairs"][0].as_str().unwrap();
    assert_eq!(me.sandbox.fleet(&["wait", repair]).ok().stdout, "edit\n");

    let job = outcomes[1]["job"].as_str().unwrap();
    me.run(&["fetch", "night"]).ok();
    me.run(&["resume", job, "WRITE more"]).ok();
    me.run(&["fetch", "night"]).exits(1).says("changed both on the cluster and here");
    assert_eq!(git(&me, &["show", &format!("fleet/{job}:same")]), "both\n");
}

#[test]
#[ignore = "needs Temporal"]
fn fetch_says_what_keeps_it_from_the_work() {
    let cluster = Cluster::default();
    let (me, [desk]) = with_clones(&cluster, ["desk"]);
    git(&desk, &["commit", "--quiet", "--allow-empty", "--message", "Only here"]);
    let _worker = desk.worker(&["--access=edit"]);
    me.jobs(["SAY hello"]);
    me.batch(&["--name=asking"]).ok();
    me.run(&["fetch", "asking"]).exits(2).says("no job that writes");
    me.jobs(["WRITE a"]);
    let outcome = me.batch(&["--name=night", "--access=edit"]).ok().json();

    let stranger = cluster.submitter();
    stranger.run(&["fetch", "night"]).exits(2).says("no git repository");
    git(&stranger, &["init", "--quiet"]);
    git(&stranger, &["commit", "--quiet", "--allow-empty", "--message", "Another"]);
    stranger.run(&["fetch", "night"]).exits(2).says("another repository's");

    me.run(&["fetch", "night"]).exits(1).says("which this repository lacks");
    git(&me, &["pull", "--quiet", &desk.sandbox.project().display().to_string()]);
    git(&desk, &["branch", "--move", outcome["branch"].as_str().unwrap(), "renamed"]);
    me.run(&["fetch", "night"]).exits(1).says("no longer there");
    git(&desk, &["branch", "--move", "renamed", outcome["branch"].as_str().unwrap()]);
    me.run(&["fetch", "night"]).ok();
}
