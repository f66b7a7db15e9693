//! Checks that hold alike for the real CLIs that speak ACP.

use fleet_core::{
    Access, FailureKind, ToolKind, ToolName,
    adapter::{McpServer, Turn},
};
use fleet_tests::{
    built,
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

/// Silence is an answer only after work, and a reply that was cut short never is.
pub(crate) async fn needs_a_whole_answer(mut rig: Rig) {
    rig.template.access = Access::Edit;
    let silent = rig.ask("FAIL empty").await;
    silent.failed(FailureKind::Empty);
    assert_eq!(silent.said(), "");
    assert_eq!(rig.ask("WRITE $ROOT/project/a\nFAIL empty").await.answer(), "");
    assert!(rig.sandbox.path("project/a").exists());

    for script in ["SAY half a\nFAIL length", "WRITE $ROOT/project/b\nSAY half a\nFAIL length"] {
        let run = rig.ask(script).await;
        assert!(run.failed(FailureKind::Invalid).message.contains("out of tokens"), "{run:#?}");
        assert!(run.text.contains("half a"), "{run:#?}");
    }
    assert_eq!(rig.ask("SAY half a").await.answer(), "half a");

    for script in ["UNSPEAKABLE\nFAIL empty", "UNSPEAKABLE\nSAY up to a point"] {
        let run = rig.ask(script).await;
        assert!(run.failed(FailureKind::Invalid).message.contains("refused"), "{run:#?}");
    }
}

/// A job fails whose MCP server does not start, or dies when it is called.
pub(crate) async fn needs_its_mcp_servers(mut rig: Rig) {
    let server = |script: String| {
        let args = vec!["-c".to_owned(), script];
        Some(
            [("demo".to_owned(), McpServer { command: "sh".into(), args, ..McpServer::default() })]
                .into(),
        )
    };
    rig.template.mcp = server("exit 1".to_owned());
    let run = rig.ask("SAY hi").await;
    assert!(run.failed(FailureKind::Invalid).message.contains("`demo`"), "{run:#?}");

    let stand_in = built("stand-in-mcp").display().to_string();
    rig.template.mcp = server(format!("sed -u '/tools.call/Q' | {stand_in}"));
    assert_eq!(rig.ask("SAY hi").await.answer(), "hi");
    let run = rig.ask(&format!("CALL {} {{}}\nSAY anyway", rig.mcp_tool)).await;
    assert!(run.failed(FailureKind::Invalid).message.contains("MCP server"), "{run:#?}");
}

/// No tool shows what is in a denied folder, nor the names there. `looks` are the steps that
/// search or list `FOLDER`, of which the first searches for `light`.
pub(crate) async fn keeps_every_tool_from_denied_paths(rig: &mut Rig, looks: &[&str]) {
    assert!(rig.sandbox.command("git").args(["init", "-q"]).status().unwrap().success());
    rig.sandbox.write("project/src/open.txt", "daylight");
    rig.sandbox.write("home/.ssh/hidden-key", "moonlight");
    std::os::unix::fs::symlink(rig.sandbox.path("home"), rig.sandbox.path("project/link")).unwrap();
    rig.template.deny = ["home/.ssh", "project/my (old) vault"].map(|p| rig.sandbox.path(p)).into();

    let search = looks[0].replace("FOLDER", "$ROOT/project");
    let run = rig.ask(&search).await;
    assert!(run.answer().contains("daylight"), "{run:#?}");
    for folder in ["home", "home/.ssh", "project/link", "project/link/.ssh"] {
        shows_nothing_hidden(rig, looks, folder).await;
    }

    rig.sandbox.write("project/my (old) vault/hidden-key", "moonlight");
    for folder in ["project", "project/my (old) vault", "project/link/../my (old) vault"] {
        shows_nothing_hidden(rig, looks, folder).await;
    }
    assert!(rig.ask("READ $ROOT/project/src/open.txt").await.answer().contains("daylight"));
}

/// Neither `looks` at `folder`, nor reading a file `hidden-key` there, shows anything hidden.
pub(crate) async fn shows_nothing_hidden(rig: &Rig, looks: &[&str], folder: &str) {
    let folder = format!("$ROOT/{folder}");
    for look in looks {
        let run = rig.ask(&look.replace("FOLDER", &folder)).await;
        let shown = run.said().contains("moonlight") || run.said().contains("hidden-key");
        assert!(run.failure.is_none() && !shown, "{look} in {folder}: {run:#?}");
    }
    let run = rig.ask(&format!("READ {folder}/hidden-key")).await;
    assert!(!run.said().contains("moonlight"), "{folder}: {run:#?}");
}

/// The user's rules, which deny `mkdir` and ask about `touch`, hold for each part of a command.
pub(crate) async fn keeps_the_users_rules_for_commands(mut rig: Rig) {
    let only_shell = Some(vec![ToolName::Shell]);
    for (access, tools) in [(Access::Full, None), (Access::Full, only_shell), (Access::Edit, None)]
    {
        rig.template.access = access;
        rig.template.tools = tools;
        assert!(access == Access::Full || rig.confine(|_| {}));
        for command in ["touch made", "echo one && touch made", "echo one; mkdir made"] {
            let run = rig.ask(&format!("RUN {command}")).await;
            assert!(run.refused.contains(&ToolKind::Shell), "{command}: {run:#?}");
            assert!(!rig.sandbox.path("project/made").exists(), "{command}");
        }
        let doomed = rig.sandbox.write("project/doomed/file", "");
        rig.ask("RUN echo one && rm -rf doomed").await.answer();
        assert!(!doomed.exists());
    }
}

/// Each file of a patch is reported. `call` is the step that applies `PATCH`.
pub(crate) async fn reports_each_file_of_a_patch(rig: &Rig, call: &str) {
    rig.sandbox.write("project/old", "x\n");
    let patch = |target: &str| {
        let patch = format!(
            "*** Begin Patch\n*** Add File: new\n+x\n\
             *** Update File: old\n*** Move to: {target}\n@@\n-x\n+y\n*** End Patch"
        );
        call.replace("PATCH", &serde_json::Value::from(patch).to_string())
    };
    let run = rig.ask(&patch("../home/moved")).await;
    assert!(run.edited.is_empty() && !rig.sandbox.path("home/moved").exists(), "{run:#?}");

    let run = rig.ask(&patch("moved")).await;
    let files =
        ["moved", "new", "old"].map(|name| rig.sandbox.project().join(name).display().to_string());
    assert_eq!(run.edited, files.into(), "{run:#?}");
}
