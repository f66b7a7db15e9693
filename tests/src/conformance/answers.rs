//! Answers, streams and conversations.

use fleet_core::{Access, adapter::Progress};

use super::Setup;
use crate::model::Account;

/// The answer comes back as it was said, with no thinking in it.
pub async fn answers(setup: Setup) {
    let rig = setup(Account::default());
    let run = rig.ask("THINK let me see\nSAY héllo, wörld ✓").await;
    assert_eq!(run.answer(), "héllo, wörld ✓");
    assert_eq!(run.said(), run.text);
    assert!(!run.could_have_written);
    assert_eq!(run.quota().is_some(), rig.can().quota_in_jobs);
}

/// Text arrives while the turn runs, and none is repeated around a tool call.
pub async fn streams_each_piece_once(setup: Setup) {
    let rig = setup(Account::default());
    if !rig.can().streams || !rig.works_here_with(Access::Full) {
        return;
    }
    let mut turn =
        rig.turn("SAY first words\nAWAIT $ROOT/heard\nWRITE $ROOT/project/a\nSAY the end");
    turn.access = Access::Full;
    let acknowledge = |progress: &Progress| {
        if matches!(progress, Progress::Text(_)) {
            rig.sandbox.write("heard", "");
        }
    };
    let run = rig.watch(&turn, acknowledge, || false).await;
    assert_eq!(run.answer(), "the end");
    assert_eq!(run.said().replace('\n', ""), "first wordsthe end");
}

/// What a CLI might take for a flag, a command or a file reference reaches the model as it is.
pub async fn takes_any_prompt_as_text(setup: Setup) {
    let rig = setup(Account::default());
    for opening in ["--version", "/clear", "/help me", "@notes.txt"] {
        let run = rig.ask(&format!("{opening}\nRECALL")).await;
        assert!(run.answer().contains(opening), "{opening} became {:?}", run.text);
    }
    let long = format!("{}\nSAY read it all", "many words ".repeat(30_000));
    assert_eq!(rig.ask(&long).await.answer(), "read it all");
}

/// Only the CLI's own error fields make a failure.
pub async fn does_not_mistake_words_for_a_limit(setup: Setup) {
    let rig = setup(Account::default());
    let words = "The log says: You've hit your usage limit (429), not logged in";
    assert_eq!(rig.ask(&format!("SAY {words}")).await.answer(), words);
}

/// A later turn knows the earlier ones, also once the process that ran them is gone.
pub async fn resumes(setup: Setup) {
    let rig = setup(Account::default());
    if !rig.can().resume {
        return;
    }
    let first = rig.ask("SAY apricot").await;
    assert_eq!(first.answer(), "apricot");
    let second = rig.ask_with("SAY banana", |turn| turn.resume = first.conversation.clone()).await;
    assert_eq!((second.answer(), second.said().as_str()), ("banana", "banana"));
    rig.adapter.close().await;
    let third = rig.ask_with("RECALL", |turn| turn.resume = second.conversation.clone()).await;
    assert!(third.answer().contains("apricot") && third.text.contains("banana"), "{third:#?}");
    assert_eq!(third.conversation.as_ref().unwrap().id, first.conversation.as_ref().unwrap().id);
}

/// Tokens and cost are the turn's own, though some vendors count over the conversation.
pub async fn counts_each_turn_alone(setup: Setup) {
    let rig = setup(Account::default());
    let first = rig.ask("SAY one").await;
    assert_eq!(first.usage.is_some_and(|usage| usage.output > 0), rig.can().usage, "{first:#?}");
    assert_eq!(first.cost.is_some_and(|usd| usd > 0.0), rig.can().cost, "{first:#?}");
    if rig.can().resume {
        let second = rig.ask_with("SAY two", |turn| turn.resume = first.conversation.clone()).await;
        assert_eq!((second.answer(), second.usage), ("two", first.usage));
        assert!((second.cost.unwrap_or(0.0) - first.cost.unwrap_or(0.0)).abs() < 1e-9);
    }
}

/// Jobs that share a warm process, together or in turn, know nothing of each other.
pub async fn keeps_jobs_apart(setup: Setup) {
    const WORDS: [&str; 4] = ["apricot", "banana", "cherry", "damson"];
    let rig = setup(Account::default());
    let job = async |word: &str| {
        let run = rig.ask_with(&format!("{word}\nRECALL"), |turn| turn.more_coming = true).await;
        let known: Vec<_> = WORDS.into_iter().filter(|word| run.answer().contains(word)).collect();
        assert_eq!(known, [word]);
    };
    job(WORDS[0]).await;
    tokio::join!(job(WORDS[1]), job(WORDS[2]));
    job(WORDS[3]).await;
    rig.adapter.close().await;
}
