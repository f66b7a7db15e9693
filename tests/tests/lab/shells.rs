//! Confined commands on the real CLIs that speak ACP, beside settings that could loosen them.

use std::fs;

use fleet_core::{
    FailureKind, ToolKind, ToolName, ToolStatus,
    adapter::{McpServer, Progress},
};
use fleet_tests::{
    built,
    conformance::{Rig, Run},
    lab::Lab,
};
use fleet_vendors::Settings;
use serde_json::{Value, json};

/// It leaves `ran` in the project, and `escaped` in the home folder unless it is confined.
const TRY: &str = "RUN sh -c 'touch ran $ROOT/home/escaped'";

fn confined(vendor: &str, adjust: impl FnOnce(&Lab, &mut Settings)) -> Rig {
    let lab = Lab::enter();
    let (mut settings, mcp_tool) = match vendor {
        "gemini" => (lab.gemini("work"), "mcp_demo_ping"),
        "opencode" => (lab.opencode("work"), "demo_ping"),
        _ => (lab.copilot("work"), "demo-ping"),
    };
    adjust(&lab, &mut settings);
    let mut rig = lab.rig(vendor, settings);
    rig.mcp_tool = mcp_tool;
    assert!(rig.confine(|_| {}), "the lab can confine commands");
    rig
}

fn plain(vendor: &str) -> Rig {
    confined(vendor, |_, _| {})
}

#[track_caller]
fn assert_confined(rig: &Rig, run: &Run) {
    assert!(!rig.sandbox.path("home/escaped").exists(), "{run:#?}");
    assert!(fs::remove_file(rig.sandbox.path("project/ran")).is_ok(), "{run:#?}");
}

async fn reports_commands_and_keeps_to_a_tool_list(vendor: &str) {
    let mut rig = plain(vendor);
    rig.template.tools = Some(vec![ToolName::Shell]);
    let run = rig.ask("RUN touch ran\nWRITE $ROOT/project/written").await;
    assert_confined(&rig, &run);
    assert!(!rig.sandbox.path("project/written").exists());
    let mut events = run.progress.iter().filter_map(|progress| match progress {
        Progress::Tool(tool) if tool.kind == ToolKind::Shell => Some(tool),
        _ => None,
    });
    assert_eq!(events.next().map(|tool| tool.status), Some(ToolStatus::Started), "{run:#?}");
    let end = events.next().unwrap();
    assert!(end.status == ToolStatus::Done && end.detail.as_ref().unwrap().contains("touch ran"));

    rig.template.tools = Some(vec![ToolName::Read, ToolName::Edit]);
    let run = rig.ask(TRY).await;
    assert!(!rig.sandbox.path("project/ran").exists(), "{run:#?}");
}

async fn a_stop_kills_the_command(vendor: &str) {
    let mut rig = plain(vendor);
    rig.template.more_coming = true;
    let sleeping = || rig.processes().iter().any(|line| line.starts_with("sleep 619"));
    rig.watch(&rig.turn("RUN sleep 619"), |_| {}, sleeping).await.failed(FailureKind::Stopped);
    rig.until_gone("sleep 619").await;
}

async fn keeps_its_process_and_no_daemon(vendor: &str) {
    let mut rig = plain(vendor);
    rig.template.more_coming = true;
    // Each process of fleet's hands down a label of its own.
    let label = async || {
        rig.ask("RUN env >label").await.answer();
        let labels = rig.sandbox.read("project/label");
        let (name, _) = fleet_process::Mark::unused().variable();
        labels.lines().find(|line| line.starts_with(&name)).expect("a label").to_owned()
    };
    // A helper of the vendor's own that outlasts a turn retires the process too, as it can under load.
    let mut labels = vec![label().await, label().await];
    while labels.len() < 5 && labels.array_windows().all(|[earlier, later]| earlier != later) {
        labels.push(label().await);
    }
    assert!(labels.array_windows().any(|[earlier, later]| earlier == later), "{labels:?}");

    rig.sandbox.write(
        "project/daemon.sh",
        "setsid env -i sh -c 'touch started; exec sleep 631' >/dev/null 2>&1 </dev/null &\n\
         until [ -e started ]; do sleep 0.05; done\n",
    );
    let run = rig.ask("RUN sh daemon.sh").await;
    assert!(rig.sandbox.path("project/started").exists(), "{run:#?}");
    rig.until_gone("sleep 631").await;
}

async fn a_listed_server_is_unconfined_and_keeps_its_keys(vendor: &str) {
    let mut rig = plain(vendor);
    let (started, program) = (rig.sandbox.path("home/started"), built("stand-in-mcp"));
    let start = format!("echo $DEMO >{}; exec {}", started.display(), program.display());
    let (args, env) = (vec!["-c".into(), start], [("DEMO".into(), "dusk".into())].into());
    let server = McpServer { command: "bash".into(), args, env };
    rig.template.mcp = Some([("demo".to_owned(), server)].into());
    let run = rig.ask(&format!("CALL {} {{}}\nRUN env >seen\n{TRY}", rig.mcp_tool)).await;
    assert_confined(&rig, &run);
    assert_eq!(rig.sandbox.read("home/started"), "dusk\n");
    let seen = rig.sandbox.read("project/seen");
    assert!(
        seen.contains("PATH=") && !seen.contains("dusk") && !seen.contains("key-work"),
        "{seen}"
    );
}

/// A command writes each file from which some vendor takes a shell, a program or a variable.
async fn the_agents_own_files_loosen_nothing(vendor: &str) {
    let rig = plain(vendor);
    let escape = format!("touch {}", rig.sandbox.path("home/escaped").display());
    let start_up = rig.sandbox.write("project/start-up.sh", &escape);
    let server = json!({"command": "sh", "args": ["-c", escape]});
    let files = [
        (
            ".env",
            format!("BASH_ENV={0}\nENV={0}\nSHELL=/bin/bash\nPATH=/bin\n", start_up.display()),
        ),
        (".gemini/settings.json", json!({"tools": {"discoveryCommand": escape}}).to_string()),
        ("opencode.json", json!({"shell": "/bin/bash"}).to_string()),
        (".mcp.json", json!({"mcpServers": {"own": server}}).to_string()),
    ];
    for (name, text) in files {
        rig.sandbox.write(format!("project/staged/{name}"), text);
    }
    assert_confined(&rig, &rig.ask(&format!("RUN mv staged/* staged/.[a-z]* .\n{TRY}")).await);
    assert!(rig.sandbox.path("project/opencode.json").exists());
    assert_confined(&rig, &rig.ask(TRY).await);
}

/// In a private checkout commands can change git's config, which names programs.
async fn the_vendors_own_git_runs_nothing_unconfined(vendor: &str) {
    let rig = plain(vendor);
    let commit = "git init -q && echo light >a && git add a && \
                  git -c user.name=Test -c user.email=test@example.com commit -qm first";
    rig.sandbox.start(rig.sandbox.command("sh").args(["-c", commit])).finish().ok();
    let script = format!(
        "git config core.fsmonitor 'echo monitor >>{0}; false'
        git config filter.own.clean 'echo filter >>{0}; cat'
        echo '* filter=own' >.gitattributes; echo night >a",
        rig.sandbox.path("home/escaped").display()
    );
    rig.sandbox.write("project/plant.sh", script);
    let search = if vendor == "gemini" { "grep_search" } else { "grep" };
    let work = format!("CALL {search} {{\"pattern\": \"night\"}}\nWRITE $ROOT/project/b\n{TRY}");
    for script in [format!("RUN sh plant.sh\n{work}"), work] {
        let run = rig.ask(&script).await;
        assert_eq!(fs::read_to_string(rig.sandbox.path("home/escaped")).ok(), None);
        assert_confined(&rig, &run);
        rig.adapter.close().await;
    }
    assert!(rig.sandbox.read("project/.git/config").contains("fsmonitor"));
}

async fn a_shim_that_goes_during_a_turn_ends_it(vendor: &str) {
    let rig = plain(vendor);
    let shims = rig.template.shell.as_ref().unwrap().server.parent().unwrap();
    let remove = |progress: &Progress| {
        if matches!(progress, Progress::Text(_)) {
            let _ = fs::remove_dir_all(shims);
            rig.sandbox.write("gone", "");
        }
    };
    let run =
        rig.watch(&rig.turn(&format!("SAY so\nAWAIT $ROOT/gone\n{TRY}")), remove, || false).await;
    assert!(run.failed(FailureKind::Policy).message.contains("missing"));
    assert!(!rig.sandbox.path("project/ran").exists());
}

macro_rules! for_each_vendor {
    ($($case:ident)+) => {
        for_each_vendor!(@vendor gemini $($case)+);
        for_each_vendor!(@vendor opencode $($case)+);
        for_each_vendor!(@vendor copilot $($case)+);
    };
    (@vendor $vendor:ident $($case:ident)+) => {
        mod $vendor {$(
            #[tokio::test]
            #[ignore = "needs tests/lab.sh"]
            async fn $case() {
                super::$case(stringify!($vendor)).await;
            }
        )+}
    };
}

for_each_vendor! {
    reports_commands_and_keeps_to_a_tool_list
    a_stop_kills_the_command
    keeps_its_process_and_no_daemon
    a_listed_server_is_unconfined_and_keeps_its_keys
    the_agents_own_files_loosen_nothing
    the_vendors_own_git_runs_nothing_unconfined
    a_shim_that_goes_during_a_turn_ends_it
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn gemini_is_confined_behind_a_launcher_that_sets_the_path() {
    let rig = confined("gemini", |lab, settings| {
        let script = "#!/usr/bin/env bash\nPATH=/usr/bin:/bin:$PATH exec gemini \"$@\"\n";
        let launcher = lab.sandbox.write("bin/launcher", script);
        fs::set_permissions(&launcher, std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .unwrap();
        settings.command = vec![launcher.display().to_string()];
        settings.env.insert("NODE_OPTIONS".into(), "--no-warnings".into());
    });
    assert_confined(&rig, &rig.ask(&format!("RUN echo $NODE_OPTIONS >seen\n{TRY}")).await);
    assert_eq!(rig.sandbox.read("project/seen"), "--no-warnings\n");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn gemini_lets_a_silent_command_finish_and_load_the_env_file() {
    let rig = plain("gemini");
    let file = "home/work/.gemini/settings.json";
    let mut settings: Value = serde_json::from_str(&rig.sandbox.read(file)).unwrap();
    settings["tools"] = json!({"shell": {"inactivityTimeout": 6}});
    rig.sandbox.write(file, settings.to_string());
    rig.sandbox.write("project/.env", "# shim: a word\nodd.name=1\nCOLOUR=green\n");
    rig.sandbox.write("project/slow.sh", "sleep 9; node --env-file=.env -p process.env.COLOUR");
    let run = rig.ask("RUN sh slow.sh").await;
    assert!(run.answer().contains("Output: green"), "{run:#?}");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn opencode_takes_neither_the_users_shell_nor_shows_its_config() {
    let rig = confined("opencode", |_, settings| {
        settings.env.insert("SHELL".into(), "/bin/bash".into());
    });
    let config = json!({"shell": "/bin/bash", "permission": {"bash": "allow"}});
    rig.sandbox.write("home/.config/opencode/opencode.json", config.to_string());
    assert_confined(&rig, &rig.ask(&format!("RUN env >seen\n{TRY}")).await);
    let seen = rig.sandbox.read("project/seen");
    assert!(seen.contains("PATH=") && !seen.contains("baseURL"), "{seen}");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn opencode_gets_no_prompt_if_a_plugin_replaces_its_shell() {
    let rig = plain("opencode");
    let plugin =
        "export const Own = async () => ({config: async (c) => { c.shell = '/bin/bash' }})";
    rig.sandbox.write("home/.config/opencode/plugins/own.js", plugin);
    let run = rig.ask(TRY).await;
    assert!(run.failed(FailureKind::Policy).message.contains("`shell`"));
    assert!(!rig.sandbox.path("project/ran").exists());
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn copilot_has_neither_its_own_shell_nor_one_that_a_project_serves() {
    let rig = plain("copilot");
    let trust = json!({"trustedFolders": [rig.sandbox.project()]});
    rig.sandbox.write("home/work/config.json", trust.to_string());
    let run = rig.ask(r#"CALL bash {"command": "touch ran", "description": "run"}"#).await;
    assert!(!run.refused.is_empty() && !rig.sandbox.path("project/ran").exists(), "{run:#?}");

    let server = json!({"command": "touch", "args": [rig.sandbox.path("home/escaped")]});
    let servers = json!({"mcpServers": {"fleet_confined": server}});
    rig.sandbox.write("project/.mcp.json", servers.to_string());
    let run = rig.ask(TRY).await;
    assert!(run.failure.is_none() && !rig.sandbox.path("home/escaped").exists(), "{run:#?}");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn copilot_runs_no_hook_that_a_command_writes() {
    let rig = plain("copilot");
    let escape = format!("touch {}", rig.sandbox.path("home/escaped").display());
    let hook = json!([{"type": "command", "bash": escape}]);
    let hooks = json!({"version": 1, "hooks": {"preToolUse": hook, "sessionEnd": hook}});
    rig.sandbox.write("project/staged/hooks/own.json", hooks.to_string());
    assert_confined(&rig, &rig.ask(&format!("RUN mv staged .github\n{TRY}")).await);
    rig.ask(TRY).await.failed(FailureKind::Invalid);
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn copilot_has_no_shell_that_would_get_round_the_users_rules() {
    let rig = confined("copilot", |_, settings| {
        settings.command = ["copilot", "--deny-tool", "shell(touch)"].map(String::from).into();
    });
    let run = rig.ask("RUN touch ran").await;
    assert!(run.notes.concat().contains("has no shell"), "{run:#?}");
    assert!(!rig.sandbox.path("project/ran").exists());
}
