//! `fleet resume`.

use fleet_tests::{Sandbox, built, model::Fault};
use serde_json::json;

use crate::support::*;

fn some_model(vendor: &str) -> &'static str {
    match vendor {
        "cursor" => "composer-2.5",
        "claude" => "haiku",
        _ => "gpt-novel",
    }
}

#[test]
fn it_keeps_the_account_folder_model_and_access_from_anywhere() {
    for_each_vendor(|vendor| {
        let more = agent("spare") + "[defaults]\nprefer = [\"spare\"]";
        let (sandbox, _login) = Login::set_up(vendor, &more);
        let model = some_model(vendor);
        let flags = format!("run --prefer main --access edit --model {model}");
        let first = ask(&sandbox, &flags, "SAY marmalade").ok().json();

        let mut command = sandbox.command(built("fleet"));
        command.args(["resume", text(&first["job"]), "--json", "WRITE a.txt\nRECALL"]);
        let second = sandbox.start(command.current_dir(sandbox.path("tmp"))).finish().ok().json();
        let conversation = &first["conversation"];
        assert_fields(
            &second,
            &json!({"account": "main", "model": model, "access": "edit", "conversation": conversation}),
        );
        assert_has(&second["text"], "marmalade");
        assert_eq!(sandbox.read("project/a.txt"), "hello\n");
    });
}

#[test]
fn last_is_the_newest_job_and_overrides_carry_on() {
    let (sandbox, _login) = Login::set_up("claude", "");
    ask(&sandbox, "resume --last", "SAY hi").exits(2).says("no job has been run");
    ask(&sandbox, "run", "SAY older").ok();
    let newest = ask(&sandbox, "run", "SAY newer").ok().json();
    ask(&sandbox, "resume --last --model haiku --access edit", "SAY more").ok();
    let third = ask(&sandbox, "resume --last", "RECALL").ok().json();
    assert_fields(
        &third,
        &json!({"conversation": newest["conversation"], "model": "haiku", "access": "edit"}),
    );
    assert_eq!(third["text"], "SAY newer\nSAY more\nRECALL");
}

#[test]
fn a_default_that_has_changed_does_not_widen_access() {
    let sandbox = Sandbox::default();
    sandbox.config(&agent("local"));
    ask(&sandbox, "run", "SAY hi").ok();
    sandbox.config(&(agent("local") + "[defaults]\naccess = \"full\""));
    assert_eq!(ask(&sandbox, "resume --last", "SAY hi").ok().json()["access"], "read");
}

#[test]
fn prefer_hands_the_conversation_over_without_its_model() {
    for_each_vendor(|vendor| {
        let (sandbox, _login) = Login::set_up(vendor, &agent("spare"));
        let flags = format!("run --prefer main --access edit --model {}", some_model(vendor));
        ask(&sandbox, &flags, "Mind the jam.\nWRITE a.txt\nSAY marmalade").ok();
        let moved = ask(&sandbox, "resume --last --prefer spare", "RECALL").ok().json();
        assert_fields(&moved, &json!({"account": "spare", "model": null}));
        for told in ["Mind the jam.", "Agent: marmalade", "a.txt"] {
            assert_has(&moved["text"], told);
        }
        assert_eq!(ask(&sandbox, "resume --last", "SAY hi").ok().json()["account"], "spare");
    });
}

#[test]
fn naming_the_same_account_by_its_vendor_keeps_the_model() {
    let (sandbox, _login) = Login::set_up("claude", "");
    ask(&sandbox, "run --model haiku", "SAY hi").ok();
    assert_eq!(ask(&sandbox, "resume --last --prefer claude", "hi").ok().json()["model"], "haiku");
}

#[test]
fn a_conversation_that_fleet_did_not_start_is_adopted() {
    for vendor in ["claude", "codex"] {
        let (mut sandbox, _login) = Login::set_up(vendor, "");
        let theirs = ask(&sandbox, "run", "SAY marmalade").ok().json();
        sandbox.set("FLEET_STATE_DIR", sandbox.path("other-state").display().to_string());
        let adopt =
            format!("resume --account main --conversation {}", text(&theirs["conversation"]));
        assert_has(&ask(&sandbox, &adopt, "RECALL").ok().json()["text"], "marmalade");
        let next = ask(&sandbox, "resume --last", "SAY hi").ok().json();
        assert_eq!(next["conversation"], theirs["conversation"]);
    }
}

#[test]
fn a_missing_session_is_final() {
    for_each_vendor(|vendor| {
        let (sandbox, _login) = Login::set_up(vendor, &agent("spare"));
        sandbox.write("home/.cursor/chats/folder/another/store.db", "");
        let adopt = "resume --account main --conversation 1cef6baa-e6e4-47d8-9918-159cb4a62f16";
        assert_eq!(attempts(&ask(&sandbox, adopt, "SAY hi").exits(1).json()), "main:invalid");
    });
}

#[test]
fn with_no_message_an_unfinished_job_goes_on() {
    let (sandbox, login) = Login::set_up("claude", "");
    login.fail(Some(Fault::Auth));
    let job = ask(&sandbox, "run", "SAY at last").exits(69).json()["job"].clone();
    login.fail(None);
    let done = sandbox.fleet(&["resume", text(&job), "--json"]).ok().json();
    assert_fields(&done, &json!({"job": job, "text": "at last"}));
    sandbox.fleet(&["resume", text(&job)]).exits(2).says("has finished");
    sandbox.fleet(&["resume", "zzzzzz", "hi"]).exits(2).says("zzzzzz");
}

#[test]
fn a_waiting_job_can_be_sent_elsewhere() {
    let (sandbox, login) = Login::set_up("claude", &agent("spare"));
    login.fail(Some(Fault::Limit));
    ask(&sandbox, "run --prefer main --model opus", "SAY hi").exits(75);
    let moved = sandbox.fleet(&["resume", "--last", "--prefer", "spare", "--json"]).ok().json();
    assert_fields(&moved, &json!({"account": "spare", "model": null, "text": "hi"}));
}
