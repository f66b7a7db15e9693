//! What a job takes from where it is submitted: the repository, the folder, its rules and aliases.

use serde_json::json;

use crate::{
    limits::{git, make_repository},
    rig::{Cluster, Machine, account, column},
};

/// Makes a repository that shares no commit with any other.
fn begin_project(machine: &Machine, name: &str) {
    git(machine, &["init", "--quiet"]);
    machine.sandbox.write("project/name", name);
    machine.sandbox.write("project/web/name", format!("{name}/web"));
    machine.sandbox.write("project/web/src/name", format!("{name}/web/src"));
    commit(machine);
}

fn commit(machine: &Machine) {
    git(machine, &["add", "."]);
    git(machine, &["commit", "--quiet", "--allow-empty", "--message", "Go on"]);
}

fn clone(machine: &Machine, original: &Machine, flags: &[&str]) {
    let url = format!("file://{}", original.sandbox.project().display());
    git(machine, &[&["clone", "--quiet"], flags, &[&url, "."]].concat());
}

fn head(machine: &Machine) -> String {
    git(machine, &["rev-parse", "HEAD"]).trim().to_owned()
}

#[test]
#[ignore = "needs Temporal"]
fn a_worker_in_another_repository_is_refused_unless_the_job_names_its_root() {
    let cluster = Cluster::default();
    let (desk, lap, me) =
        (cluster.machine("desk", ""), cluster.machine("lap", ""), cluster.submitter());
    begin_project(&desk, "theirs");
    begin_project(&me, "mine");
    clone(&lap, &me, &[]);
    let _elsewhere = desk.worker(&["--access", "edit"]);

    me.jobs(["READ name"]);
    me.batch(&["--access", "edit"]).exits(2).says("not in the submitter's repository");
    assert_eq!(desk.runs(), 0);
    let root = desk.sandbox.project().display().to_string();
    assert_eq!(me.batch(&["--cwd", &root]).ok().json()["text"], "theirs");

    let _at_home = lap.worker(&[]);
    me.jobs(["READ name"; 4]);
    assert_eq!(column(&me.batch(&[]).ok().lines(), "/text"), json!(vec!["mine"; 4]));
}

#[test]
#[ignore = "needs Temporal"]
fn a_shallow_clone_is_known_by_its_remote() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    begin_project(&me, "app");
    commit(&me);
    clone(&desk, &me, &["--depth", "1"]);
    git(&desk, &["remote", "set-url", "origin", "git@example.com:me/app.git"]);
    let _worker = desk.worker(&[]);
    me.jobs(["READ name"]);

    git(&me, &["remote", "add", "origin", "https://example.com/me/other"]);
    me.batch(&[]).exits(2).says("not in the submitter's repository");
    git(&me, &["remote", "set-url", "origin", "https://me:made-up@example.com/me/app"]);
    assert_eq!(me.batch(&[]).ok().json()["text"], "app");
}

#[test]
#[ignore = "needs Temporal"]
fn jobs_run_in_the_submitters_subfolder_and_name_the_workers_commit() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    begin_project(&me, "app");
    clone(&desk, &me, &[]);
    commit(&desk);
    let _worker = desk.worker(&["--access", "edit"]);
    me.jobs([
        json!({"prompt": "READ name", "access": "read"}),
        json!({"prompt": "READ name", "cwd": "src"}),
        json!({"prompt": "WRITE new\nSAY written"}),
    ]);

    let batch = ["batch", "../jobs.jsonl", "--ordered", "--access", "edit"];
    let outcomes = me.run_in("project/web", &batch).ok().lines();
    assert_eq!(column(&outcomes, "/text"), json!(["app/web", "app/web/src", "written"]));
    assert_eq!(outcomes[2]["changed"], json!(["web/new"]));
    assert_eq!(column(&outcomes, "/base"), json!(vec![head(&desk); 3]));

    let began_at = head(&desk);
    commit(&desk);
    let job = outcomes[2]["job"].as_str().unwrap();
    let resumed = me.run_in("tmp", &["resume", job, "READ name", "--json"]).ok().json();
    assert!(resumed["text"].as_str().unwrap().ends_with("app/web"), "{resumed}");
    assert_eq!(resumed["base"], began_at);
}

#[test]
#[ignore = "needs Temporal"]
fn the_submitters_project_file_applies_though_no_worker_has_it() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    desk.sandbox.config(&(account("desk", "") + &account("approved", "")));
    make_repository(&desk);
    clone(&me, &desk, &[]);
    let _worker = desk.worker(&["--access", "edit"]);
    me.jobs(["SAY hello"]);

    let rules = "vendors = ['approved']\naccess = 'read'\n[defaults]\nmodel = 'small'";
    me.sandbox.write("project/.fleet.toml", rules);
    let first = me.batch(&["--access", "full"]).ok().says("lowers access from full to read").json();
    let job = first["job"].as_str().unwrap();
    let resumed = me.run_in("tmp", &["resume", job, "SAY more", "--access", "edit", "--json"]);
    let outcomes = [first.clone(), resumed.ok().json()];
    assert_eq!(column(&outcomes, "/account"), json!(["approved", "approved"]));
    assert_eq!(column(&outcomes, "/access"), json!(["read", "read"]));
    assert_eq!(first["model"], "small");

    me.sandbox.write("project/.fleet.toml", "vendors = ['claude']");
    me.batch(&[]).exits(2).says("the submitter's .fleet.toml allows only [claude]");
}

#[test]
#[ignore = "needs Temporal"]
fn attaching_from_outside_the_project_keeps_its_folder_and_its_limits() {
    let cluster = Cluster::default();
    let (desk, me) = (cluster.machine("desk", ""), cluster.submitter());
    begin_project(&me, "app");
    clone(&desk, &me, &[]);
    me.sandbox.write("project/.fleet.toml", "access = 'read'");
    me.jobs(["READ name"]);
    let jobs = me.sandbox.path("project/jobs.jsonl").display().to_string();
    let batch = ["batch", &jobs, "--name", "night", "--access", "edit"];
    me.run_in("project/web", &[&batch[..], &["--wait", "0"]].concat()).exits(75);

    let _worker = desk.worker(&["--access", "edit"]);
    let outcome = me.run_in("tmp", &batch).ok().says("continuing").json();
    assert_eq!((&outcome["text"], &outcome["access"]), (&json!("app/web"), &json!("read")));
}

#[test]
#[ignore = "needs Temporal"]
fn an_alias_that_a_worker_lacks_is_not_passed_on_as_a_model() {
    let cluster = Cluster::default();
    let desk = cluster.machine("desk", "[models.smart]\ndesk = 'large'");
    let (lap, me) = (cluster.machine("lap", ""), cluster.submitter());
    let _workers = [desk.worker(&[]), lap.worker(&[])];
    me.jobs(["SAY hello"]);

    me.batch(&["--model", "smart", "--prefer", "lap"])
        .exits(2)
        .says("lap: it has no alias `smart`");
    let outcome = me.batch(&["--model", "smart"]).ok().json();
    assert_eq!((&outcome["worker"], &outcome["model"]), (&json!("desk"), &json!("large")));
    let job = outcome["job"].as_str().unwrap();
    me.run(&["resume", job, "SAY more", "--prefer", "lap"]).exits(2).says("no alias `smart`");

    me.sandbox.config("[models.quick]\nclaude = 'haiku'");
    me.batch(&["--model", "quick"]).exits(2).says("no alias `quick`");
    assert_eq!(lap.runs(), 0);
    assert_eq!(me.batch(&["--model", "large", "--prefer", "lap"]).ok().json()["model"], "large");
}

#[test]
#[ignore = "needs Temporal"]
fn a_name_gives_no_other_folders_answers() {
    let cluster = Cluster::default();
    let (me, other) = (cluster.submitter(), cluster.machine("other", ""));
    begin_project(&me, "mine");
    begin_project(&other, "theirs");
    for machine in [&me, &other] {
        machine.jobs(["READ name"]);
    }
    me.batch(&["--name", "nightly", "--detach"]).ok();
    other.batch(&["--name", "nightly"]).exits(2).says("another folder's");
    me.batch(&["--name", "nightly", "--cwd", "web"]).exits(2).says("another folder's");
}
