//! The list of models, and the choice of one.

use fleet_core::{Speed, adapter::Turn};
use fleet_tests::cursor::{AUTH_FILE, MODELS, Quirk};

use crate::*;

fn at(model: &str, effort: &str) -> impl FnOnce(&mut Turn) {
    move |turn| (turn.model, turn.effort) = (Some(model.into()), Some(effort.into()))
}

#[tokio::test]
async fn each_model_has_its_label_pool_and_speed() {
    let rig = rig();
    stand_in(&rig).behave(&[Quirk::Colours]);
    let catalog = rig.adapter.models().await.unwrap();
    assert_eq!((catalog.models.len(), &catalog.fallback), (MODELS.len(), &None));
    assert_eq!(catalog.default_model().unwrap().id, "auto");
    for (id, label, pool, speed) in [
        ("auto", "Auto", "auto", Speed::Standard),
        ("composer-2.5", "Composer 2.5", "auto", Speed::Fast),
        ("grok-4.7-low-fast", "Grok 4.7 Low Fast", "auto", Speed::Fast),
        ("gpt-5.3-codex", "Codex 5.3", "api", Speed::Standard),
        ("claude-opus-5-thinking-high", "Claude Opus 5 Thinking (NO ZDR)", "api", Speed::Slow),
    ] {
        let model = catalog.find(id, None).unwrap();
        assert_eq!((model.label.as_deref(), model.pool.as_deref()), (Some(label), Some(pool)));
        assert_eq!(model.speed, speed, "{id}");
    }
}

#[tokio::test]
async fn effort_picks_the_id_from_a_list_that_is_read_once() {
    let mut rig = rig();
    let (high, low, fast) = tokio::join!(
        rig.ask_with("hi", at("gpt-5.3-codex", "high")),
        rig.ask_with("hi", at("gpt-5.3-codex-high", "low")),
        rig.ask_with("hi", at("grok-4.7-low-fast", "xhigh")),
    );
    let chosen = [high, low, fast].map(|run| run.model.clone().unwrap());
    assert_eq!(chosen, ["gpt-5.3-codex-high", "gpt-5.3-codex-low", "grok-4.7-xhigh-fast"]);
    restart(&mut rig);
    let run = rig.ask_with("hi", at("composer-2.5", "high")).await;
    assert_eq!(last_call(&rig).value("--model"), Some("composer-2.5"));
    assert_mentions(&run.notes.concat(), "no `composer-2.5` at high effort");
    assert_eq!(calls_with(&rig, "models"), 1);
}

#[tokio::test]
async fn an_id_that_carries_its_effort_needs_no_list() {
    let rig = rig();
    let run = rig.ask_with("hi", at("gpt-5.3-codex-high-fast", "high")).await;
    assert_eq!((run.answer(), run.notes.len(), stand_in(&rig).calls().len()), ("ok", 0, 1));
}

#[tokio::test]
async fn an_unlisted_or_bracketed_id_is_passed_on_with_a_note() {
    let rig = rig();
    rig.adapter.models().await.unwrap();
    for id in ["grok-4.7", "composer-2.5[fast=true]"] {
        let run = rig.ask_with("hi", |turn| turn.model = Some(id.into())).await;
        assert_eq!((run.answer(), last_call(&rig).value("--model")), ("ok", Some(id)));
        assert_mentions(&run.notes.concat(), "passed on as it is");
    }
}

#[tokio::test]
async fn a_fallback_says_why_and_is_not_kept() {
    let rig = rig();
    let login = rig.sandbox.read(format!("home/{AUTH_FILE}"));
    rig.sandbox.write(format!("home/{AUTH_FILE}"), "{}");
    let guess = rig.adapter.models().await.unwrap();
    assert_mentions(guess.fallback.as_ref().unwrap(), "Authentication required");
    assert_eq!(guess.default_model().unwrap().id, "auto");
    rig.ask_with("hi", at("gpt-5.3-codex", "high")).await;

    rig.sandbox.write(format!("home/{AUTH_FILE}"), login);
    let run = rig.ask_with("hi", at("gpt-5.3-codex", "high")).await;
    assert_eq!(run.model.as_deref(), Some("gpt-5.3-codex-high"));
}

#[tokio::test]
async fn the_recorded_list_is_read_whole() {
    let Some(listing) = recording("models-shortened.txt") else { return };
    let rig = rig_with(|sandbox, settings| {
        let print = format!("cat {}", sandbox.write("listing", listing).display());
        settings.command = program(&print);
    });
    let catalog = rig.adapter.models().await.unwrap();
    assert_eq!(catalog.models.len(), 48);
    for (name, effort, id) in [
        ("grok-4.7", "high", "grok-4.7-high"),
        ("gpt-5.3-codex-fast", "xhigh", "gpt-5.3-codex-xhigh-fast"),
        ("claude-sonnet-5-thinking-high", "xhigh", "claude-sonnet-5-thinking-xhigh"),
        ("kimi-k3", "max", "kimi-k3-max"),
    ] {
        assert_eq!(catalog.find(name, Some(effort)).unwrap().id, id);
    }
}
