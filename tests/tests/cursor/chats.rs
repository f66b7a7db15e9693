//! Continuing a conversation, whoever began it.

use fleet_core::{Access, FailureKind, adapter::Conversation};
use fleet_tests::cursor::{Quirk, chat_file};
use serde_json::{Value, json};

use crate::*;

const USER_CONFIG: &str = "home/.cursor/cli-config.json";

/// A rig whose turns continue a chat that the user began, under `config`.
fn adopting(config: &Value) -> Rig {
    let mut rig = rig();
    let store = chat_file(&rig.sandbox.project(), "theirs");
    rig.sandbox.write(format!("home/.cursor/{store}"), "earlier words\n");
    rig.sandbox.write(USER_CONFIG, config.to_string());
    rig.template.resume = Some(Conversation::new("theirs"));
    rig
}

#[tokio::test]
async fn an_id_that_is_not_a_name_starts_nothing() {
    let rig = rig();
    for id in ["-1", "--force", "", "../other"] {
        let run = rig.ask_with("hi", |turn| turn.resume = Some(Conversation::new(id))).await;
        run.failed(FailureKind::Invalid);
    }
    assert!(stand_in(&rig).calls().is_empty());
}

#[tokio::test]
async fn a_different_id_coming_back_is_reported() {
    let rig = rig();
    let first = rig.ask("hi").await.conversation.clone().unwrap();
    stand_in(&rig).behave(&[Quirk::NewChatOnResume]);
    let second = rig.ask_with("hi", |turn| turn.resume = Some(first.clone())).await;
    assert_ne!(second.conversation.as_ref().unwrap().id, first.id);
    assert_mentions(&second.notes.concat(), &first.id);
}

#[tokio::test]
async fn a_chat_that_cursor_would_not_find_is_refused() {
    let mut rig = rig();
    let first = rig.ask("hi").await.conversation.clone().unwrap();
    let lost = Conversation { id: "lost".into(), ..first.clone() };
    let run = rig.ask_with("hi", |turn| turn.resume = Some(lost)).await;
    assert_mentions(&run.failed(FailureKind::Invalid).message, "no chat lost");
    rig.template.cwd = rig.sandbox.path("tmp");
    let run = rig.ask_with("hi", |turn| turn.resume = Some(first)).await;
    assert_mentions(&run.failed(FailureKind::Invalid).message, "/project");

    let mut adopted = adopting(&json!({}));
    adopted.template.cwd = adopted.sandbox.path("tmp");
    adopted.ask("hi").await.failed(FailureKind::Invalid);
}

#[tokio::test]
async fn a_chat_outlasts_a_change_of_rules_and_obeys_the_new_ones() {
    let mut rig = rig();
    rig.template.resume = rig.ask("SAY apricot").await.conversation.clone();
    rig.template.deny = vec![rig.sandbox.write("project/secret", "moonlight")];
    let said = rig.ask("READ secret\nRECALL").await.said();
    assert!(said.contains("apricot") && !said.contains("moonlight"), "{said}");
}

#[tokio::test]
async fn a_created_chat_can_be_resumed() {
    let mut rig = rig();
    rig.ask("hi").await.answer();
    let cursor = Cursor::new(rig.kept::<Profile>().clone());
    let chat = cursor.create_chat(rig.sandbox.project()).await.unwrap();
    rig.template.resume = Some(chat.clone());
    rig.ask_with("SAY apricot", |turn| turn.access = Access::Edit).await.answer();
    let run = rig.ask("RECALL").await;
    assert_mentions(run.answer(), "apricot");
    assert_eq!(run.conversation.as_ref().unwrap().id, chat.id);
}

#[tokio::test]
async fn an_adopted_chat_stays_in_the_users_folder_and_leaves_their_default_model() {
    let config = json!({"version": 1, "model": {"modelId": "composer-2.5"}});
    let mut rig = adopting(&config);
    let run = rig.ask("RECALL").await;
    assert_mentions(run.answer(), "earlier words");
    rig.template.resume = run.conversation.clone();
    assert_mentions(rig.ask("RECALL").await.answer(), "earlier words");
    assert_eq!(serde_json::from_str::<Value>(&rig.sandbox.read(USER_CONFIG)).unwrap(), config);
    let store = chat_file(&rig.sandbox.project(), "theirs");
    assert_mentions(&rig.sandbox.read(format!("home/.cursor/{store}")), "RECALL");
}

#[tokio::test]
async fn an_adopted_chat_runs_under_the_same_rules_as_any_other() {
    let mut rig = adopting(&json!({"approvalMode": "unrestricted"}));
    rig.template.deny = vec![rig.sandbox.write("project/secret", "moonlight")];
    for access in [Access::Read, Access::Edit] {
        rig.template.access = access;
        let run = rig.ask("RUN touch a\nREAD secret\nRECALL").await;
        assert_mentions(run.answer(), "earlier words");
        assert!(!run.any_tool_ran, "{run:#?}");
    }
}

#[tokio::test]
async fn each_turn_of_a_chat_has_its_own_access() {
    let mut rig = rig();
    rig.template.resume = rig.ask("SAY apricot").await.conversation.clone();
    for (access, expected) in [
        (Access::Full, [true, true]),
        (Access::Read, [false, false]),
        (Access::Edit, [true, false]),
    ] {
        rig.template.access = access;
        let run = rig.ask(&format!("WRITE {access}-written\nRUN touch {access}-run\nRECALL")).await;
        assert_mentions(run.answer(), "apricot");
        let made = |how| rig.sandbox.path(format!("project/{access}-{how}")).exists();
        assert_eq!(["written", "run"].map(made), expected, "{access}");
        rig.template.resume = run.conversation.clone();
    }
    rig.template.access = Access::Read;
    assert_mentions(rig.ask("RECALL").await.answer(), "full-written");
}

#[tokio::test]
async fn the_interactive_interface_opens_the_same_chat_with_the_same_access() {
    let mut rig = rig();
    let chat = rig.ask("hi").await.conversation.clone().unwrap();
    rig.template.resume = Some(chat.clone());
    let launch = rig.adapter.interactive(&rig.template).await.unwrap();
    let args = launch.args.join(" ".as_ref()).into_string().unwrap();
    assert_eq!(
        args,
        format!("--disable-project-configs --model auto --mode ask --resume {}", chat.id)
    );
    let variable = |name: &str| launch.env.get(std::ffi::OsStr::new(name));
    let config_dir = std::path::Path::new(variable("CURSOR_CONFIG_DIR").unwrap());
    assert!(config_dir.join(chat_file(&rig.sandbox.project(), &chat.id)).exists());
    // The person may approve a command.
    let rules = std::fs::read_to_string(config_dir.join("cli-config.json")).unwrap();
    assert!(!rules.contains("Shell(*)"), "{rules}");
    assert_eq!((variable("NO_COLOR"), &launch.cwd), (None, &rig.sandbox.project()));
}
