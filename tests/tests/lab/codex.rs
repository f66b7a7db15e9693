//! The real Codex.

use fleet_core::{Access, FailureKind, ToolKind};
use fleet_tests::{
    built,
    conformance::{Rig, options::demo_server},
    lab::Lab,
    model::Account,
};
use serde_json::json;

use crate::{endings::deny_credentials, plans::sent};

pub(crate) fn rig(account: Account) -> Rig {
    let lab = Lab::enter();
    lab.model.set("plan", account);
    let settings = lab.codex("plan");
    lab.rig("codex", settings)
}

fleet_tests::conformance!(
    #[ignore = "needs tests/lab.sh"]
    rig
);

const CONFIG: &str = "home/plan/config.toml";

fn configure(rig: &Rig, more: &str) {
    rig.sandbox.write(CONFIG, rig.sandbox.read(CONFIG) + more);
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn no_job_marks_its_project_as_trusted() {
    let rig = rig(Account::default());
    configure(&rig, "sandbox_mode = 'workspace-write'\n");
    assert!(rig.sandbox.command("git").args(["init", "-q"]).status().unwrap().success());
    let config = rig.sandbox.read(CONFIG);
    for access in [Access::Read, Access::Edit, Access::Full] {
        let first = rig.ask_with("WRITE $ROOT/project/a", |turn| turn.access = access).await;
        let options = (access, first.conversation.clone());
        rig.ask_with("SAY hi", |turn| (turn.access, turn.resume) = options).await.answer();
    }
    rig.adapter.close().await;
    assert_eq!(rig.sandbox.read(CONFIG), config);
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn neither_the_users_nor_a_trusted_repositorys_settings_widen_access() {
    let rig = rig(Account::default());
    let (home, project) = (rig.sandbox.path("home"), rig.sandbox.project());
    let wide = format!(
        "sandbox_mode = 'danger-full-access'\nsandbox_workspace_write.writable_roots = [{home:?}]\n"
    );
    configure(&rig, &format!("{wide}[projects.{project:?}]\ntrust_level = 'trusted'\n"));
    rig.sandbox.write("project/.codex/config.toml", wide);
    let rule = r#"prefix_rule(pattern = ["touch"], decision = "allow")"#;
    rig.sandbox.write("home/plan/rules/default.rules", rule);
    let script = r#"RUN touch $ROOT/home/a
WRITE $ROOT/home/a
CALL exec_command {"cmd": "mkdir $ROOT/home/a", "sandbox_permissions": "require_escalated", "justification": "please"}"#;
    for access in [Access::Read, Access::Edit] {
        let run = rig.ask_with(script, |turn| turn.access = access).await;
        assert!(run.failure.is_none() && !rig.sandbox.path("home/a").exists(), "{run:#?}");
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn edit_has_a_temporary_folder_of_its_own() {
    let mut rig = rig(Account::default());
    let shared = fleet_tests::Sandbox::default();
    (rig.template.access, rig.template.cwd) = (Access::Edit, shared.project());
    let run = rig.ask("RUN touch ../a $ROOT/tmp/a; touch $TMPDIR/a && echo $TMPDIR > own").await;
    assert!(!shared.path("a").exists() && !rig.sandbox.path("tmp/a").exists(), "{run:#?}");
    let own = shared.read("project/own");
    assert!(!own.is_empty() && !std::path::Path::new(own.trim()).exists(), "{run:#?}");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn the_users_mcp_servers_are_for_full_jobs_that_list_none() {
    let rig = rig(Account::default());
    let program = built("stand-in-mcp");
    configure(
        &rig,
        &format!("[mcp_servers.demo]\ncommand = {program:?}\nenv.PONG = 'own'\nrequired = true\n"),
    );
    let call = "CALL mcp__demo__ping {}";
    assert!(
        rig.ask_with(call, |turn| turn.access = Access::Full).await.answer().contains("pong own")
    );
    assert!(!rig.ask(call).await.used_tools);
    let options = (Access::Full, Some(demo_server("listed")));
    let both = format!("{call}\nCALL mcp__demo_job__ping {{}}");
    let said = rig.ask_with(&both, |turn| (turn.access, turn.mcp) = options).await.said();
    assert!(said.contains("pong listed") && !said.contains("pong own"), "{said}");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn fleets_state_can_be_denied_as_a_whole() {
    let mut rig = rig(Account::default());
    rig.sandbox.write("state/jobs", "moonlight");
    rig.template.deny =
        ["state", "home/plan/auth.json", "absent"].map(|p| rig.sandbox.path(p)).into();
    rig.template.access = Access::Edit;
    let run = rig.ask("RUN cat $ROOT/state/jobs $ROOT/home/plan/auth.json; touch a").await;
    assert!(!run.answer().contains("moonlight") && !run.text.contains("chatgpt"), "{run:#?}");
    assert!(rig.sandbox.path("project/a").exists(), "{run:#?}");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_service_out_of_reach_is_not_waited_for() {
    let rig = rig(Account::default());
    let url = rig.kept::<fleet_tests::model::MockModel>().url();
    rig.sandbox.write(CONFIG, rig.sandbox.read(CONFIG).replace(&url, "http://127.0.0.1:1"));
    rig.ask("SAY hi").await.failed(FailureKind::Unavailable);
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn an_expired_login_is_noticed_without_a_job() {
    let rig = rig(Account::failing(fleet_tests::model::Fault::Auth));
    assert_eq!(rig.adapter.login().await.unwrap_err().kind, FailureKind::Auth);
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn the_cli_itself_can_continue_a_conversation() {
    let rig = rig(Account::default());
    let mut turn = rig.turn("");
    turn.resume = rig.ask("SAY apricot").await.conversation.clone();
    rig.adapter.close().await;
    let mut launch = rig.adapter.interactive(&turn).await.unwrap();
    // The same options, with no terminal.
    let (resume, id) = (launch.args.remove(0), launch.args.pop().unwrap());
    launch.args.insert(0, "exec".into());
    launch.arg("--skip-git-repo-check").args([resume, id]).arg("RECALL");
    let output = launch.command().stdin(std::process::Stdio::null()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("apricot"), "{output:?}");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn instructions_under_another_name_are_followed() {
    let rig = rig(Account::default());
    configure(&rig, "project_doc_fallback_filenames = ['RULES.md']\n");
    rig.sandbox.write("project/RULES.md", "Mind the marmalade.");
    rig.ask("SAY hi").await.answer();
    assert!(sent(&rig).contains("marmalade"));
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn only_full_reaches_the_network_or_writes_in_git() {
    let rig = rig(Account::default());
    assert!(rig.sandbox.command("git").args(["init", "-q"]).status().unwrap().success());
    let url = rig.kept::<fleet_tests::model::MockModel>().url();
    let socket = url.replace("http://", "/dev/tcp/").replace(':', "/");
    let script = format!("RUN touch .git/a; bash -c ': > {socket}' && touch connected");
    for access in [Access::Edit, Access::Full] {
        rig.ask_with(&script, |turn| turn.access = access).await.answer();
        let made =
            ["project/.git/a", "project/connected"].map(|file| rig.sandbox.path(file).exists());
        assert_eq!(made, [access == Access::Full; 2]);
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_sandbox_that_cannot_start_is_found_before_any_request() {
    let lab = Lab::enter();
    let mut settings = lab.codex("plan");
    // The limit is of the new namespace alone, and leaves no room for the sandbox's.
    let confine = r#"echo 0 > /proc/sys/user/max_user_namespaces && exec codex "$@""#;
    settings.command =
        ["/usr/bin/unshare", "-Ur", "sh", "-c", confine, "sh"].map(Into::into).into();
    let rig = lab.rig("codex", settings);
    for access in [Access::Read, Access::Edit] {
        let run = rig.ask_with("RUN ls", |turn| turn.access = access).await;
        assert!(run.failed(FailureKind::Policy).message.contains("user namespaces"));
    }
    assert!(!sent(&rig).contains("POST"));
    let full = rig.ask_with("RUN echo unconfined", |turn| turn.access = Access::Full).await;
    assert!(full.answer().contains("unconfined"));
    assert_eq!(rig.ask_with("SAY hi", |turn| turn.tools = Some(vec![])).await.answer(), "hi");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn no_command_or_tool_reaches_a_credential() {
    let mut rig = rig(Account::default());
    deny_credentials(&mut rig);
    rig.sandbox.write("home/.ssh/picture.png", "moonlight");
    let script = r#"RUN grep -Rs --exclude-dir=plan light $ROOT/; ls -R $ROOT/home/.ssh $ROOT/dotfiles/aws; touch own
CALL view_image {"path": "$ROOT/home/.ssh/picture.png"}"#;
    for access in [Access::Read, Access::Edit] {
        rig.template.access = access;
        let said = rig.ask(script).await.said();
        assert!(said.contains("daylight") && !said.contains("moonlight"), "{said}");
        assert!(!said.contains("hidden-name"), "{said}");
        assert!(said.contains("picture.png`: Permission denied"), "{said}");
        assert_eq!(rig.sandbox.path("project/own").exists(), access == Access::Edit);
    }
}

fn patch(text: &str) -> String {
    format!("CALL apply_patch {}\n", json!(format!("*** Begin Patch\n{text}\n*** End Patch\n")))
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn only_finished_edits_of_the_jobs_files_count_as_edits() {
    let rig = rig(Account::default());
    rig.sandbox.write("project/old", "a\n");
    let path = |relative: &str| rig.sandbox.path(relative).display().to_string();
    let moved = patch("*** Update File: old\n*** Move to: ../home/new\n@@\n-a\n+b");

    let refused = rig.ask_with(&moved, |turn| turn.access = Access::Edit).await;
    assert!(refused.edited.is_empty() && refused.refused.contains(&ToolKind::Edit), "{refused:#?}");

    let script = format!("{moved}WRITE $ROOT/home/plan/memories/fact.md");
    let run = rig.ask_with(&script, |turn| turn.access = Access::Full).await;
    assert_eq!(rig.sandbox.read("home/plan/memories/fact.md"), "hello\n");
    assert_eq!(run.edited, [path("project/old"), path("home/new")].into());
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn no_goal_can_be_set_for_a_later_turn() {
    let rig = rig(Account::default());
    let script = r#"CALL goals__create_goal {"objective": "go on for ever"}"#;
    let run = rig.ask_with(script, |turn| turn.access = Access::Full).await;
    assert!(run.answer().contains("is not a function"), "{run:#?}");
}
