//! fleet is upgraded, over a store of format 1 or under a fleet that is running.

use std::fs::{self, File};

use fleet_tests::{
    Sandbox,
    batch::{BATCH, command_account},
    fixture,
    plan::Plan,
};
use serde_json::{Value, json};

use crate::prune::{PRUNE, with_room_for};

/// The prompt and state of each job that `store-v1-whole.sh` ran, oldest first.
const JOBS: [(&str, &str); 11] = [
    ("SAY hello", "ok"),
    ("SAY again", "ok"),
    ("FAIL crash", "failed"),
    ("SLEEP 60", "incomplete"),
    (GIVEN_UP, "incomplete"),
    ("WRITE first", "ok"),
    ("SAY one", "ok"),
    ("FAIL crash", "failed"),
    ("SAY three", "not_started"),
    ("SAY at last", "waiting"),
    (KILLED, "interrupted"),
];
const GIVEN_UP: &str = "SLEEP 61";
const KILLED: &str = "READ jobs.csv\nAWAIT go";

/// The machine as the older fleet left it.
struct Upgraded {
    sandbox: Sandbox,
    claude: Plan,
}

impl Upgraded {
    fn new() -> Self {
        let sandbox = Sandbox::default();
        let claude = Plan::install(&sandbox, "claude", "claude");
        sandbox.config(&(command_account("a", 1) + "[accounts.claude]"));
        sandbox.restore_store("store-v1-whole.db");
        sandbox.store().pragma_update(None, "journal_mode", "wal").unwrap();
        let machine = Self { sandbox, claude };

        let (bundle, job) = (fixture("store-v1-whole.bundle"), machine.job("WRITE first"));
        let worktree = machine.sandbox.path("state/worktrees").join(&job);
        machine.git(&["clone", "--branch=main", bundle.to_str().unwrap(), "."]);
        machine.git(&["worktree", "add", worktree.to_str().unwrap(), &format!("fleet/{job}")]);
        machine.git(&["remote", "remove", "origin"]);
        machine
    }

    fn git(&self, args: &[&str]) -> String {
        self.sandbox.start(self.sandbox.command("git").args(args)).finish().ok().stdout
    }

    fn job(&self, prompt: &str) -> String {
        let sql = "SELECT id FROM jobs WHERE prompt = ?";
        self.sandbox.store().query_row(sql, [prompt], |row| row.get(0)).unwrap()
    }

    /// Gives the vendor its side of a job's conversation, and returns that conversation's id.
    fn remind_claude(&self, prompt: &str, history: &str) -> String {
        let sql = "SELECT record ->> '$.thread.conversation.id' FROM jobs WHERE prompt = ?";
        let id: String = self.sandbox.store().query_row(sql, [prompt], |row| row.get(0)).unwrap();
        fs::write(self.claude.home().join(&id), format!("{}\n", json!(history))).unwrap();
        id
    }

    fn json(&self, args: &[&str]) -> Value {
        self.sandbox.fleet(&[args, &["--json"]].concat()).ok().json()
    }

    /// The prompt and state of each job, oldest first.
    fn jobs(&self) -> Value {
        let jobs = self.json(&["jobs"]);
        let oldest_first = jobs.as_array().unwrap().iter().rev();
        oldest_first.map(|job| json!([job["prompt"], job["state"]])).collect()
    }

    fn prompts_run(&self) -> Vec<Value> {
        self.sandbox.agent_runs().into_iter().map(|run| run["prompt"].clone()).collect()
    }

    /// Asserts that only what is unfinished or unmerged is left.
    #[track_caller]
    fn assert_pruned(&self) {
        let kept = [&JOBS[3..4], &JOBS[5..]].concat();
        assert_eq!(self.jobs(), json!(kept));
    }
}

fn format(sandbox: &Sandbox) -> i64 {
    sandbox.store().pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
}

#[test]
fn every_job_is_there_with_its_events_and_its_usage() {
    let machine = Upgraded::new();
    assert_eq!(machine.jobs(), json!(JOBS));
    assert_eq!(format(&machine.sandbox), 2);
    for job in machine.json(&["jobs"]).as_array().unwrap() {
        let shown = machine.json(&["show", job["job"].as_str().unwrap()]);
        let has_ended = job["state"] != "interrupted" && job["state"] != "not_started";
        let status = if has_ended { &job["state"] } else { &Value::Null };
        assert_eq!(&shown["outcome"]["status"], status);
        assert_eq!(shown["attempts"].as_array().unwrap().len(), usize::from(has_ended), "{shown}");
        assert_eq!(shown["options"]["cwd"], json!(machine.sandbox.project()));
    }
    for (prompt, event) in [("SAY again", "again"), (KILLED, "jobs.csv")] {
        let logs = machine.sandbox.fleet(&["logs", &machine.job(prompt), "--json"]).ok().stdout;
        assert!(logs.contains(event), "{logs}");
    }
    let usage = machine.json(&["usage"]);
    let total = |row: &Value| json!([row["account"], row["attempts"], row["usage"]["output"]]);
    let totals = Value::from_iter(usage.as_array().unwrap().iter().map(total));
    assert_eq!(totals, json!([["a", 6, null], ["claude", 3, 80]]));
}

#[test]
fn the_waiting_job_resumes() {
    let machine = Upgraded::new();
    let outcome = machine.json(&["resume", &machine.job("SAY at last")]);
    assert_eq!(outcome["text"], "at last");
    let attempts = json!([{"account": "a", "error": "quota"}, {"account": "a", "error": null}]);
    assert_eq!(outcome["attempts"], attempts);
    assert_eq!(machine.prompts_run(), ["SAY at last"]);
}

#[test]
fn the_killed_job_goes_on_in_its_conversation_and_its_slot_is_free() {
    let machine = Upgraded::new();
    let conversation = machine.remind_claude(KILLED, KILLED);
    machine.sandbox.write("project/go", "");
    assert_eq!(machine.json(&["resume", &machine.job(KILLED)])["conversation"], conversation);
    let heard = fs::read_to_string(machine.claude.home().join(conversation)).unwrap();
    let [task, next] = Vec::from_iter(heard.lines())[..] else { panic!("{heard}") };
    assert_ne!(next, task, "it was sent as a new task");
    assert_eq!(machine.json(&["quota", "claude"])[0]["running"], 0);
}

#[test]
fn a_conversation_goes_on_after_its_follow_up() {
    let machine = Upgraded::new();
    machine.remind_claude("SAY again", "SAY so far");
    let reply = machine.json(&["resume", &machine.job("SAY hello"), "RECALL"]);
    assert_eq!(reply["text"], "SAY so far\nRECALL");
}

#[test]
fn the_batch_continues_and_repeats_no_job() {
    let machine = Upgraded::new();
    let continued = machine.sandbox.fleet(&["batch", "jobs.csv", "--prefer=a", "--ordered"]);
    assert_eq!(continued.exits(1).outcomes(), ["a ok earlier", "b failed earlier", "c ok"]);
    assert_eq!(machine.prompts_run(), ["SAY three"]);
}

#[test]
fn the_worktree_job_goes_on_in_its_branch() {
    let machine = Upgraded::new();
    let (job, conversation) =
        (machine.job("WRITE first"), machine.remind_claude("WRITE first", ""));
    let outcome = machine.json(&["resume", &job, "WRITE second"]);
    let branch = format!("fleet/{job}");
    assert_eq!([&outcome["branch"], &outcome["conversation"]], [&branch, &conversation]);
    assert_eq!(machine.git(&["diff", "--name-only", "main", &branch]), "first\nsecond\n");
    assert_eq!(machine.git(&["status", "--short"]), "");
}

#[test]
fn prune_knows_what_was_given_up() {
    let machine = Upgraded::new();
    let branch = format!("fleet/{}", machine.job("WRITE first"));
    assert_eq!(machine.sandbox.fleet(&PRUNE).ok().json(), json!({"jobs": 4, "unmerged": [branch]}));
    machine.assert_pruned();
}

#[test]
fn prune_needs_no_room_to_migrate() {
    let machine = Upgraded::new();
    let fill = "UPDATE jobs SET prompt = hex(zeroblob(500000)) WHERE prompt = ?";
    machine.sandbox.store().execute(fill, [GIVEN_UP]).unwrap();
    with_room_for(&machine.sandbox, 200, &["jobs"]).exits(1).says("free space");
    assert_eq!(format(&machine.sandbox), 1);

    assert_eq!(with_room_for(&machine.sandbox, 200, &PRUNE).ok().json()["jobs"], 4);
    machine.assert_pruned();
    assert_eq!(machine.json(&["resume", &machine.job("SAY at last")])["text"], "at last");
}

#[test]
fn a_store_that_an_older_fleet_is_using_is_refused_and_left_alone() {
    let machine = Upgraded::new();
    // All that shows a fleet to be running is its lock on such a file.
    let holder = machine.sandbox.write("state/store/holders/1", "4242");
    let lock = File::open(&holder).unwrap();
    lock.lock().unwrap();
    let files =
        || ["db", "db-wal"].map(|it| machine.sandbox.read(format!("state/store/fleet.{it}")));
    let before = files();
    for command in [&["jobs"][..], &["run", "--prefer=a", "SAY hi"], &PRUNE] {
        machine.sandbox.fleet(command).exits(1).says("an older fleet").says("process 4242");
    }
    assert!(before == files() && machine.prompts_run().is_empty());

    fs::remove_file(holder).unwrap();
    assert_eq!(machine.jobs(), json!(JOBS));
}

#[test]
fn a_running_fleet_writes_nothing_once_a_newer_one_has_migrated_its_store() {
    let sandbox = Sandbox::with_batch(1, &[("a", "AWAIT go"), ("b", "SAY two")]);
    let running = sandbox.start_fleet(&BATCH);
    sandbox.until_started(1);
    sandbox.store().pragma_update(None, "user_version", 999).unwrap();
    sandbox.write("project/go", "");

    let ran = running.finish().exits(1).says("a newer fleet wrote it");
    assert!(!ran.stderr.contains("aside"), "{}", ran.stderr);
    let sql = "SELECT group_concat(state ORDER BY seq) FROM jobs";
    let states: String = sandbox.store().query_row(sql, [], |row| row.get(0)).unwrap();
    assert_eq!((states.as_str(), sandbox.agent_runs().len()), ("running,queued", 1));
    assert_eq!(format(&sandbox), 999);
}

#[test]
fn an_older_fleets_batch_keeps_its_options_and_asks_for_its_grants() {
    let machine = Upgraded::new();
    let sql =
        "UPDATE specs SET spec = json_set(spec, '$.options.access', 'edit', '$.options.model', 'm')
               WHERE seq IN (SELECT spec FROM jobs WHERE batch IS NOT NULL)";
    machine.sandbox.store().execute(sql, []).unwrap();
    machine
        .sandbox
        .fleet(&["batch", "jobs.csv"])
        .exits(2)
        .says("fleet batch jobs.csv --access edit");
    let continued = machine.sandbox.fleet(&["batch", "jobs.csv", "--access", "edit"]).exits(1);
    continued.says("keeping that run's --model m --prefer a").says("2 carried over");
}
