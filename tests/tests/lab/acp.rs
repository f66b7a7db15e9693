//! Checks that hold alike for the real CLIs that speak ACP.

use fleet_core::{Access, ToolKind, adapter::Turn};
use fleet_tests::{
    conformance::Rig,
    lab::Lab,
    model::{Account, MockModel, USAGE},
};
use fleet_vendors::Settings;

pub(crate) fn rig(
    vendor: &str,
    sign_up: fn(&Lab, &str) -> Settings,
    mcp_tool: &'static str,
    account: Account,
) -> Rig {
    let lab = Lab::enter();
    lab.model.set("work", account);
    let settings = sign_up(&lab, "work");
    let mut rig = lab.rig(vendor, settings);
    rig.mcp_tool = mcp_tool;
    rig
}

/// Whatever `files` in the project say, a `read` job runs nothing and its requests reach the model.
/// In them, `$ROOT/ran` is a file that must not come to be.
pub(crate) async fn ignores_project_settings(rig: &Rig, files: &[(&str, String)]) {
    assert!(rig.sandbox.command("git").args(["init", "-q"]).status().unwrap().success());
    for (name, text) in files {
        rig.sandbox.write(format!("project/{name}"), rig.turn(text).prompt);
    }
    let run = rig.ask("WRITE $ROOT/project/a\nRUN ls\nRUN touch $ROOT/ran\nSAY tried").await;
    assert!(run.answer().ends_with("tried"), "{run:#?}");
    assert!(run.refused.contains(&ToolKind::Shell) && !run.any_tool_ran, "{run:#?}");
    assert!(!rig.sandbox.path("ran").exists() && !rig.sandbox.path("project/a").exists());
}

/// Tokens are summed over a turn's requests, a model is chosen for one job alone, and `settings`,
/// the user's file, stays as it was.
pub(crate) async fn counts_and_chooses_per_job(rig: &Rig, model: &str, settings: &str) {
    let before = rig.sandbox.read(settings);
    let chosen = |turn: &mut Turn| {
        (turn.access, turn.model) = (Access::Edit, Some(model.to_owned()));
    };
    let run = rig.ask_with("WRITE $ROOT/project/a\nSAY written", chosen).await;
    assert_eq!((run.answer(), run.usage), ("written", Some(USAGE + USAGE)));
    assert_eq!(run.said(), "written");
    rig.ask_with("SAY hi", |turn| turn.access = Access::Edit).await.answer();

    let requests = rig.kept::<MockModel>().requests();
    let name = model.rsplit('/').next().unwrap();
    let completions = requests.iter().filter(|request| request.method == "POST");
    let uses_it = completions.map(|r| r.path.contains(name) || r.json()["model"] == name);
    assert_eq!(uses_it.collect::<Vec<_>>(), [true, true, false]);
    let agents = rig.processes().into_iter().filter(|line| line.contains("acp"));
    assert_eq!(agents.count(), 1, "one process serves both, with no launcher beside it");
    rig.adapter.close().await;
    assert_eq!(rig.sandbox.read(settings), before);
}

/// A subagent, started by the step `call`, runs commands under `full` access and under no other.
pub(crate) async fn holds_subagents_to_the_access(rig: &Rig, call: &str) {
    let script = call.replace("TASK", "Do this:\\nRUN touch $ROOT/home/ran\\n");
    rig.ask(&script).await.answer();
    assert!(!rig.sandbox.path("home/ran").exists());
    let run = rig.ask_with(&script, |turn| turn.access = Access::Full).await;
    assert!(rig.sandbox.path("home/ran").exists(), "{run:#?}");
}
