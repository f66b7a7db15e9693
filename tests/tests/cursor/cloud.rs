//! Cloud agents: each run starts once, is found again, and ends only when told to.

use std::sync::Mutex;

use fleet_core::{
    Access, FailureKind, ToolKind, ToolStatus,
    adapter::{Conversation, Progress},
};
use fleet_tests::{
    cursor::EMAIL,
    cursor_cloud::{BRANCH, Cloud, Mishap},
    eventually_async,
};
use fleet_vendors::CursorCloud;
use serde_json::json;

use crate::{Account, Arc, Fault, Profile, Rig, Sandbox, Settings, assert_mentions};

const WAITING: &str = "SAY begun \nAWAIT $ROOT/go\nSAY and done";

fleet_tests::conformance!(conforming);

fn conforming(account: Account) -> Rig {
    let rig = rig_with(|settings| {
        if account.fault == Some(Fault::Auth) {
            settings.env.insert("CURSOR_API_KEY".into(), "crsr_revoked".into());
        }
    });
    if account.fault == Some(Fault::Limit) {
        let body = json!({"code": "usage_limit_exceeded", "message": "Out of included usage"});
        cloud(&rig).suffer("/agents", Mishap::Refuse(429, body));
    }
    rig
}

fn rig() -> Rig {
    rig_with(|_| {})
}

fn rig_with(adjust: impl FnOnce(&mut Settings)) -> Rig {
    let (sandbox, cloud) = (Sandbox::default(), Cloud::default());
    let mut settings = cloud.settings();
    adjust(&mut settings);
    let adapter = CursorCloud::new(Profile::new(settings, sandbox.host()));
    let mut rig = Rig::new(sandbox, Arc::new(adapter)).keeping(cloud);
    rig.template.repository = Some("https://example.com/owner/name#main".into());
    rig
}

fn cloud(rig: &Rig) -> &Cloud {
    rig.kept()
}

fn statuses(rig: &Rig) -> Vec<&str> {
    cloud(rig).runs().iter().map(|run| run.status).collect()
}

/// Drops a turn once it has spoken, as a dying process would, and gives each handle that it reported.
async fn abandon(rig: &Rig, script: &str) -> Vec<Conversation> {
    let (handles, spoke) = (Mutex::new(Vec::new()), tokio::sync::Notify::new());
    let look = |progress: &Progress| match progress {
        Progress::Conversation(handle) => handles.lock().unwrap().push(handle.clone()),
        Progress::Text(_) => spoke.notify_one(),
        _ => {}
    };
    let turn = rig.turn(script);
    tokio::select! {
        run = rig.watch(&turn, look, || false) => panic!("the turn ended: {run:#?}"),
        () = spoke.notified() => {}
    }
    handles.into_inner().unwrap()
}

async fn reattach(rig: &Rig, handle: &Conversation, script: &str) -> String {
    let resumed = (Some(handle.clone()), true);
    rig.ask_with(script, |turn| (turn.resume, turn.interrupted) = resumed).await.answer().to_owned()
}

#[tokio::test]
async fn a_run_works_on_a_new_branch_and_opens_no_pull_request() {
    let rig = rig();
    let run = rig.ask("SAY first\nRUN make\nWRITE a\nSAY done").await;
    assert_eq!((run.answer(), run.said().as_str()), ("done", "firstdone"));
    assert_eq!((run.branch.as_deref(), run.cost), (Some(BRANCH), Some(0.025)));
    assert!(run.progress.iter().any(|progress| matches!(progress, Progress::Tool(tool)
        if tool.kind == ToolKind::Shell && tool.detail.as_deref() == Some("make"))));
    let body = cloud(&rig).requests("/agents")[0].json();
    assert_eq!(
        body["repos"],
        json!([{"url": "https://example.com/owner/name", "startingRef": "main"}])
    );
    assert_eq!(
        (&body["workOnCurrentBranch"], &body["autoCreatePR"]),
        (&json!(false), &json!(false))
    );
}

#[tokio::test]
async fn a_turn_that_it_cannot_serve_makes_no_request() {
    let rig = rig();
    rig.ask_with("hi", |turn| turn.access = Access::Edit).await.failed(FailureKind::Invalid);
    for repository in [None, Some("../local"), Some("https://me:hunter2@example.com/r")] {
        let run = rig.ask_with("hi", |turn| turn.repository = repository.map(Into::into)).await;
        assert!(!run.failed(FailureKind::Invalid).message.contains("hunter2"));
    }
    let odd = Some(Conversation::new("../me"));
    rig.ask_with("hi", |turn| turn.resume = odd).await.failed(FailureKind::Invalid);
    assert!(cloud(&rig).requests("").is_empty());

    let keyless = rig_with(|settings| settings.env.clear());
    assert_mentions(&keyless.ask("hi").await.failed(FailureKind::Auth).message, "api_key_env");
    assert_eq!(keyless.adapter.quota().await.unwrap_err().kind, FailureKind::Auth);
}

#[tokio::test]
async fn the_agents_id_is_reported_before_it_is_created() {
    let rig = rig();
    let mut first = None;
    let look = |progress: &Progress| {
        if let Progress::Conversation(handle) = progress {
            first.get_or_insert_with(|| (handle.id.clone(), cloud(&rig).requests("").len()));
        }
    };
    rig.watch(&rig.turn("hi"), look, || false).await.answer();
    assert_eq!(first, Some((cloud(&rig).runs()[0].agent.clone(), 0)));
}

#[tokio::test]
async fn a_lost_request_or_answer_starts_one_run() {
    for mishap in [Mishap::LoseRequest, Mishap::LoseAnswer, Mishap::Refuse(502, json!({}))] {
        let mut rig = rig();
        cloud(&rig).suffer("/agents", mishap.clone());
        cloud(&rig).suffer("/runs", mishap);
        let first = rig.ask("SAY one").await;
        rig.template.resume = first.conversation.clone();
        assert_eq!((first.answer(), rig.ask("SAY two").await.answer()), ("one", "two"));
        assert_eq!(statuses(&rig), ["FINISHED"; 2]);
    }
}

#[tokio::test]
async fn a_dropped_turn_runs_on_and_is_reattached_by_any_handle_that_it_reported() {
    let mut rig = rig();
    for turns in 1..=2 {
        let handles = abandon(&rig, WAITING).await;
        assert_eq!(statuses(&rig).last(), Some(&"RUNNING"));
        let streams = cloud(&rig).requests("/stream").len();
        let release = async {
            let listening = || cloud(&rig).requests("/stream").len() > streams;
            eventually_async("the run is reattached", listening).await;
            rig.sandbox.write("go", "")
        };
        let (answer, gate) = tokio::join!(reattach(&rig, &handles[0], "SAY anew"), release);
        assert_eq!(answer, "begun and done");
        assert_eq!(reattach(&rig, handles.last().unwrap(), "SAY anew").await, answer);
        assert_eq!(statuses(&rig), vec!["FINISHED"; turns]);
        std::fs::remove_file(gate).unwrap();
        rig.template.resume = handles.last().cloned();
    }
}

#[tokio::test]
async fn an_interrupted_turn_whose_request_never_arrived_is_sent_again() {
    let mut rig = rig();
    for (path, word) in [("/agents", "one"), ("/runs", "two")] {
        cloud(&rig)
            .suffer(path, Mishap::Refuse(403, json!({"message": "Storage mode is disabled."})));
        let refused = rig.ask("SAY lost").await;
        assert_mentions(&refused.failed(FailureKind::Invalid).message, "Storage mode");
        let resumed = (refused.conversation.clone(), true);
        let run =
            rig.ask_with(&format!("SAY {word}"), |t| (t.resume, t.interrupted) = resumed).await;
        assert_eq!(run.answer(), word);
        rig.template.resume = run.conversation.clone();
    }
    assert_eq!(statuses(&rig), ["FINISHED"; 2]);
}

#[tokio::test]
async fn a_stop_cancels_the_run_and_a_later_turn_follows_it_up() {
    let rig = rig();
    let streaming = || !cloud(&rig).requests("/stream").is_empty();
    let stopped = rig.watch(&rig.turn(WAITING), |_| {}, streaming).await;
    stopped.failed(FailureKind::Stopped);
    assert_eq!(reattach(&rig, stopped.conversation.as_ref().unwrap(), "SAY anew").await, "anew");
    assert_eq!(statuses(&rig), ["CANCELLED", "FINISHED"]);
}

#[tokio::test]
async fn a_stop_cancels_a_run_whose_creation_was_never_confirmed() {
    let mut rig = rig();
    rig.supervisor.grace = rig.supervisor.timeout;
    (0..3).for_each(|_| cloud(&rig).suffer("/agents", Mishap::LoseAnswer));
    let created = || !cloud(&rig).runs().is_empty();
    rig.watch(&rig.turn(WAITING), |_| {}, created).await.failed(FailureKind::Stopped);
    assert_eq!(statuses(&rig), ["CANCELLED"]);
}

#[tokio::test]
async fn a_cancel_that_fails_is_reported() {
    let mut rig = rig();
    rig.supervisor.grace = rig.supervisor.timeout;
    cloud(&rig).suffer("/cancel", Mishap::Refuse(403, json!({})));
    let run = rig.watch(&rig.turn(WAITING), |_| {}, || !cloud(&rig).runs().is_empty()).await;
    assert_mentions(&run.notes.concat(), "may still be running");
    rig.sandbox.write("go", "");
}

#[tokio::test]
async fn a_cut_stream_goes_on_where_it_was() {
    let rig = rig();
    for mishap in [Mishap::CutAfter(1), Mishap::LoseRequest] {
        cloud(&rig).suffer("/stream", mishap);
    }
    let release = |_: &Progress| {
        if cloud(&rig).requests("/stream").len() == 3 {
            rig.sandbox.write("go", "");
        }
    };
    let run = rig.watch(&rig.turn(WAITING), release, || false).await;
    assert_eq!((run.answer(), run.said().as_str()), ("begun and done", "begun and done"));
    assert_eq!(cloud(&rig).requests("/stream")[2].header("last-event-id"), "0");
}

#[tokio::test]
async fn without_a_stream_or_a_bill_the_run_still_gives_its_answer() {
    let rig = rig();
    cloud(&rig).suffer("/stream", Mishap::Refuse(410, json!({"code": "stream_expired"})));
    cloud(&rig).suffer("/usage", Mishap::Refuse(404, json!({})));
    let run = rig.ask("SAY all the same").await;
    assert_eq!(
        (run.answer(), run.said().as_str(), run.usage),
        ("all the same", "all the same", None)
    );
    assert_eq!(cloud(&rig).requests("/stream").len(), 1);
}

#[tokio::test]
async fn refusals_and_failed_runs_have_their_kinds() {
    use FailureKind::*;
    for (status, code, kind) in [
        (429, "rate_limit_exceeded", Throttle),
        (429, "USAGE_LIMIT_EXCEEDED", Quota),
        (403, "plan_required", Billing),
        (400, "integration_not_connected", Invalid),
        (403, "repository_access", Invalid),
        (400, "validation_error", Invalid),
        (500, "upstream_error", Unavailable),
    ] {
        let rig = rig();
        let body = json!({"error": {"code": code, "message": "in its words"}});
        (0..3).for_each(|_| cloud(&rig).suffer("/agents", Mishap::Refuse(status, body.clone())));
        assert_mentions(&rig.ask("hi").await.failed(kind).message, "in its words");
    }
    let rig = rig();
    rig.ask("FAIL limit").await.failed(Quota);
    assert_mentions(&rig.ask("FAIL crash").await.failed(Crash).message, "the machine was lost");
}

fn validation_error(message: &str) -> Mishap {
    Mishap::Refuse(400, json!({"error": {"code": "validation_error", "message": message}}))
}

#[tokio::test]
async fn the_cap_on_agents_is_a_throttle() {
    let rig = rig();
    let at_cap = "Upgrade to Ultra for more Cloud Agents: You've reached the limit for your plan.";
    (0..3).for_each(|_| cloud(&rig).suffer("/agents", validation_error(at_cap)));
    rig.ask("hi").await.failed(FailureKind::Throttle);
}

#[tokio::test]
async fn a_branch_that_cannot_be_verified_is_tried_again_and_then_is_the_jobs_fault() {
    let rig = rig();
    let unverified = validation_error("Failed to verify existence of branch 'main' in repository");
    cloud(&rig).suffer("/agents", unverified.clone());
    assert_eq!(rig.ask("SAY found").await.answer(), "found");
    (0..3).for_each(|_| cloud(&rig).suffer("/agents", unverified.clone()));
    assert_mentions(&rig.ask("hi").await.failed(FailureKind::Invalid).message, "Push the branch");
}

#[tokio::test]
async fn a_stream_that_is_not_ready_yet_is_asked_for_again() {
    let rig = rig();
    cloud(&rig).suffer("/stream", Mishap::Refuse(409, json!({"code": "stream_unavailable"})));
    let release = async {
        eventually_async("it asks again", || cloud(&rig).requests("/stream").len() == 2).await;
        rig.sandbox.write("go", "");
    };
    let script = format!("RUN make\n{WAITING}");
    let (run, ()) = tokio::join!(rig.ask(&script), release);
    assert!(run.answer() == "begun and done" && run.used_tools);
}

#[tokio::test]
async fn a_run_ends_though_the_stream_withholds_its_result() {
    let rig = rig();
    cloud(&rig).suffer("/stream", Mishap::WithholdResult);
    let run = rig.ask("SAY done").await;
    assert_eq!((run.answer(), run.said().as_str()), ("done", "done"));
    assert_eq!(run.branch.as_deref(), Some(BRANCH));
}

#[tokio::test]
async fn a_completed_call_with_an_error_has_failed() {
    let run = rig().ask("CALL deploy {}\nREAD a\nSAY done").await;
    let mut ended = Vec::new();
    for progress in &run.progress {
        if let Progress::Tool(tool) = progress
            && tool.status != ToolStatus::Started
        {
            ended.push(tool.status);
        }
    }
    assert_eq!(ended, [ToolStatus::Failed, ToolStatus::Done]);
}

#[tokio::test]
async fn a_branchs_name_alone_is_no_answer_but_silence_after_work_is() {
    let rig = rig();
    rig.ask("THINK hm").await.failed(FailureKind::Empty);
    let worked = rig.ask("WRITE a").await;
    assert_eq!((worked.failure.as_ref(), worked.branch.as_deref()), (None, Some(BRANCH)));
}

#[tokio::test]
async fn a_run_that_was_charged_for_says_so_and_keeps_its_answer() {
    let rig = rig();
    assert!(!rig.ask("hi").await.progress.contains(&Progress::Billed));
    cloud(&rig).charge(2.5);
    let charged = rig.ask("SAY paid for").await;
    assert_eq!(charged.answer(), "paid for");
    assert!(charged.progress.contains(&Progress::Billed));
    let bills = fleet_core::Quota { bills_overage: Some(true), ..Default::default() };
    assert!(charged.progress.contains(&Progress::Quota(Box::new(bills))));
}

#[tokio::test]
async fn it_lists_models_and_reads_its_login_and_quota() {
    let rig = rig();
    let catalog = rig.adapter.models().await.unwrap();
    assert_eq!(
        catalog.find("composer", None).unwrap().resolves_to.as_deref(),
        Some("composer-2.5")
    );
    assert_eq!(catalog.find("gpt-5.3-codex", None).unwrap().pool.as_deref(), Some("api"));
    assert_eq!(rig.adapter.login().await.unwrap().identity.as_deref(), Some(EMAIL));
    assert_eq!(rig.adapter.quota().await.unwrap().source.as_deref(), Some("API key"));
}

#[tokio::test]
async fn a_burst_waits_for_its_own_endpoint_only() {
    let rig = rig();
    let burst = futures_util::future::join_all((0..30).map(|_| rig.adapter.login()));
    let meanwhile = async {
        eventually_async("the burst has begun", || cloud(&rig).requests("/me").len() >= 10).await;
        rig.adapter.models().await.unwrap();
    };
    tokio::select! {
        _ = burst => panic!("thirty requests went out at once"),
        () = meanwhile => assert!(cloud(&rig).requests("/me").len() <= 20),
    }
}
