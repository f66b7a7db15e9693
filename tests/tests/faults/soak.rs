//! Many jobs, with fleet killed at random. `FLEET_SOAK_JOBS=10000` gives the full soak, and
//! `FLEET_SOAK_SEED` other choices.

use std::{sync::Mutex, time::Duration};

use fleet_tests::{
    Sandbox,
    batch::BATCH,
    built,
    cursor::{FAR_FUTURE, StandIn, jwt},
    eventually,
    http::Server,
    procfs,
};
use jiff::Timestamp;
use serde_json::json;

use crate::chaos::{Chaos, assert_no_file_holds, moody_account, setting};

const KEY: &str = "planted-7f3a9c1e5b2d8046";
const MOODS: [&str; 6] = ["limit", "throttle", "crash", "hang", "rubbish", "children"];

#[test]
fn a_batch_that_is_killed_again_and_again_ends_each_job_once() {
    let mut chaos = Chaos::new(150, 1, &["crash", "crash", "children", "children"]);
    chaos.sandbox.config(&(moody_account("a", 3) + &moody_account("b", 1)));
    chaos.run(40);
    chaos.check();
    assert!(chaos.kills >= 10, "only {} kills", chaos.kills);
    assert!(chaos.most_at_once("a") <= 3 && chaos.most_at_once("b") == 1);
}

/// A quota service that tells the truth, lies, stalls, hangs up, or echoes the token in an error.
fn unreliable_quota(random: fastrand::Rng) -> Server {
    let random = Mutex::new(random);
    Server::start(move |request, responder| {
        let usage = |used: f64| {
            let ends = (Timestamp::now() + Duration::from_hours(240)).as_millisecond().to_string();
            json!({"billingCycleEnd": ends, "spendLimitUsage": {"limitType": "user"},
                "planUsage": {"autoPercentUsed": used, "apiPercentUsed": used}})
        };
        let roll = random.lock().unwrap().u8(..12);
        match roll {
            0 => std::thread::sleep(Duration::from_secs(3)),
            1 => responder.json(500, &[], &json!({"message": request.header("authorization")})),
            2 => responder.send(200, "application/json", &[], "<html>"),
            3 => responder.json(200, &[], &usage(-40.0)),
            4 => responder.json(200, &[], &usage(1e300)),
            _ => responder.json(200, &[], &usage(f64::from(roll * 5))),
        }
    })
}

#[test]
fn eight_fleets_over_faulty_vendors_end_each_job_once() {
    let jobs = setting("FLEET_SOAK_JOBS", 240);
    let mut chaos = Chaos::new(jobs, 8, &MOODS.repeat(2 + jobs / 250));
    let quota = unreliable_quota(chaos.random.fork());
    let sandbox = &mut chaos.sandbox;
    sandbox.set("MOODY_API_KEY", KEY);
    let [lied_about, nearly_full] = ["liar", "full"].map(|name| StandIn::install(sandbox, name));
    nearly_full.dashboard.set_used(60.0, 60.0, Timestamp::now() + Duration::from_hours(240));
    // A deadline that catches a healthy agent costs only a retry. A `command` account has none
    // but the timeout, so an agent that hangs there lasts until its fleet is next killed.
    let deadlines = "first_output_timeout = \"3s\"\nidle_timeout = \"3s\"\n";
    let cursor = |stand_in: &StandIn, name: &str| {
        let command = format!("command = [{:?}, {name:?}]", built("stand-in-moody"));
        format!(
            "{}{command}\nslots = 2\nquota_interval = \"200ms\"\n{deadlines}",
            stand_in.config()
        )
    };
    let keyed = format!("api_key_env = \"MOODY_API_KEY\"\nbilling = \"plan\"\n{deadlines}");
    let config = [
        moody_account("a", 4) + &keyed,
        moody_account("b", 3) + &keyed,
        moody_account("rationed", 2) + &keyed + "allowance = { jobs = 20, per = \"month\" }\n",
        cursor(&lied_about, "liar").replace(&lied_about.dashboard.url(), &quota.url()),
        cursor(&nearly_full, "full") + "ceiling = 50\n",
        "[patterns]\nthrottle = [\"slow down\"]".to_owned(),
    ];
    sandbox.config(&config.concat());
    // An account whose quota has never been read is not kept from work.
    sandbox.fleet(&["quota", "full"]).ok();

    chaos.run(12 + jobs / 50);
    chaos.check();
    let lives = chaos.lives();
    let runs_on = |account| lives.iter().filter(|life| life.account == account).count();
    for (account, slots) in [("a", 4), ("b", 3), ("rationed", 2), ("liar", 2), ("full", 0)] {
        let most = chaos.most_at_once(account);
        println!("{account}: {} runs, at most {most} at once", runs_on(account));
        assert!(most <= slots, "{account} has {slots} slots");
    }
    let failures = "SELECT group_concat(n, ', ') FROM
                    (SELECT count(*) || ' ' || error AS n FROM attempts WHERE error NOT NULL GROUP BY error)";
    let failures: String = chaos.sandbox.store().query_row(failures, [], |row| row.get(0)).unwrap();
    let (kills, descriptors, probes) =
        (chaos.kills, chaos.most_descriptors, quota.requests().len());
    println!("{jobs} jobs, {kills} kills, {probes} probes, {descriptors} descriptors; {failures}");
    assert!(kills > 0 && probes > 0 && descriptors < 100);
    let counted = "SELECT count(*) FROM attempts WHERE account = 'rationed' AND error IS NULL";
    assert!(
        chaos.sandbox.store().query_row(counted, [], |row| row.get::<_, i64>(0)).unwrap() <= 20
    );
    for secret in [KEY, &jwt("user_1", FAR_FUTURE)] {
        ["state", "runs", "tmp"]
            .iter()
            .for_each(|f| assert_no_file_holds(&chaos.sandbox.path(f), secret));
    }
}

#[test]
fn jobs_leave_no_descriptor_open() {
    let sandbox = Sandbox::with_batch(1, &[]);
    let work = ["SAY ok", "FAIL crash", "RUN sleep 600 >/dev/null 2>&1 &"].repeat(8);
    let prompts = [&["SAY ok", "AWAIT first"], &work[..], &["AWAIT last"]].concat();
    sandbox.job_file(prompts.iter().map(|prompt| json!(prompt)));
    let running = sandbox.start_fleet(&[&BATCH[..], &["--retries", "0"]].concat());
    sandbox.until_started(2);
    running.until_it_says("[1/");
    let before = procfs::descriptors(running.id());
    sandbox.write("project/first", "");
    sandbox.until_started(prompts.len());
    eventually("as few descriptors are open", || procfs::descriptors(running.id()) <= before);
    sandbox.write("project/last", "");
    running.finish().exits(1);
}

#[test]
fn no_agent_outlives_a_fleet_that_is_killed() {
    let job = "RUN setsid sleep 600 >/dev/null 2>&1 & sleep 600";
    let sandbox = Sandbox::with_batch(2, &[("a", job), ("b", job)]);
    let running = sandbox.start_fleet(&BATCH);
    let sleepers =
        || procfs::processes_in(&sandbox).iter().filter(|p| p.starts_with("sleep 600")).count();
    eventually("both agents have their children", || sleepers() == 4);
    running.kill();
    eventually("no process is left", || procfs::processes_in(&sandbox).is_empty());
}
