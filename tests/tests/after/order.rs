//! When a job starts, what it is told, and when it is skipped.

use serde_json::json;

use crate::*;

#[test]
fn a_job_waits_for_its_parents_and_is_given_their_answers() {
    let sandbox = with_jobs(&[
        ("sum", "review-*", "RECALL"),
        ("review-a", "", "AWAIT go\nRUN printf 'slow\\nFAIL crash'"),
        ("review-b", "", "SAY quick"),
        ("other", "", "SAY unrelated"),
    ]);
    let running = sandbox.start_fleet(&["batch", "jobs.jsonl"]);
    running.until_it_says("[2/4]");
    sandbox.until_started(3);
    assert_eq!(sandbox.fleet(&["jobs", "--json", "--status", "queued"]).json()[0]["id"], "sum");
    sandbox.write("project/go", "");
    let sum = running.finish().ok().lines().remove(3);
    let prompt = text(&sum, "text");
    assert!(prompt.starts_with("RECALL\n\nThis task comes after other jobs"), "{prompt}");
    let quoted = "Job `review-a`:\n> slow\n> FAIL crash\n\nJob `review-b`:\n> quick";
    assert!(prompt.ends_with(quoted), "{prompt}");
}

#[test]
fn long_answers_share_a_bounded_room() {
    let long = "RUN yes a line | head -c 300000";
    let ids = Vec::from_iter((0..6).map(|n| format!("long-{n}")));
    let mut rows = Vec::from_iter(ids.iter().map(|id| (id.as_str(), "", long)));
    rows.extend([("short", "", "SAY all of this"), ("sum", "*", "RECALL")]);
    let sum = with_jobs(&rows).fleet(&ORDERED).ok().lines().remove(7);
    let prompt = text(&sum, "text");
    assert!((45_000..52_000).contains(&prompt.len()), "{}", prompt.len());
    assert_eq!(prompt.matches("…\n\nJob").count(), 6);
    assert!(prompt.ends_with("Job `short`:\n> all of this"));
}

#[test]
fn all_that_come_after_a_failure_are_skipped_and_count_for_no_halt() {
    let sandbox = with_jobs(&[
        ("last", "middle,fine", "SAY no"),
        ("broken", "", FRAGILE),
        ("middle", "broken", "SAY no"),
        ("fine", "", "SAY yes"),
        ("next", "fine", "SAY yes"),
    ]);
    let ran = sandbox.fleet(&ordered_with(&["--retries", "0", "--halt", "2", "-j", "1"])).exits(1);
    let expected = ["last skipped", "broken failed", "middle skipped", "fine ok", "next ok"];
    assert_eq!(ran.outcomes(), expected);
    let last = ran.lines().remove(0);
    assert_eq!((&last["error"]["kind"], &last["attempts"]), (&json!("skipped"), &json!([])));
    ran.says("skipped last: it comes after `broken`, which ended as failed")
        .says("2 ok, 1 failed, 2 skipped");
    assert_eq!(sandbox.agent_runs().len(), 3);

    let listed = sandbox.fleet(&["jobs", "--json", "--status", "skipped"]).ok().json();
    assert_eq!([&listed[0]["id"], &listed[1]["id"]], ["middle", "last"]);
    sandbox.fleet(&["wait", text(&last, "job")]).exits(1).says("skipped: it comes after `broken`");
}

#[test]
fn a_job_that_is_stopped_while_it_waits_never_starts() {
    let sandbox = with_jobs(&[("a", "", "AWAIT go\nSAY done"), ("b", "a", "x"), ("c", "b", "x")]);
    let running = sandbox.start_fleet(&ORDERED);
    sandbox.until_started(1);
    let jobs = sandbox.fleet(&["jobs", "--json"]).json();
    sandbox.fleet(&["stop", text(&jobs[1], "job")]).ok();
    sandbox.write("project/go", "");
    assert_eq!(running.finish().exits(1).outcomes(), ["a ok", "b stopped", "c skipped"]);
    assert_eq!(sandbox.agent_runs().len(), 1);
}

#[test]
fn a_plan_allows_for_a_chain() {
    let sandbox = with_jobs(&[("a", "", "x"), ("b", "", "y"), ("c", "", "z")]);
    let finish = || {
        let plan = sandbox.fleet(&ordered_with(&["--plan", "--json"])).ok().json();
        text(&plan, "finishes_at").parse::<jiff::Timestamp>().unwrap().as_second()
    };
    let together = finish();
    write_jobs(&sandbox, &[("a", "", "x"), ("b", "a", "y"), ("c", "b", "z")]);
    // With nothing measured, a job is taken to last five minutes.
    assert!(finish() - together >= 600);
}
