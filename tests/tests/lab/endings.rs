//! Which turns of Claude Code and Codex end well, and whose fault the others are.

use std::os::unix::fs::symlink;

use fleet_core::{Access, FailureKind, adapter::McpServer};
use fleet_tests::{
    built,
    conformance::Rig,
    model::{Account, Fault, MockModel},
};

use crate::{claude, codex};

fn both(account: Account) -> [Rig; 2] {
    [claude::rig(account), codex::rig(account)]
}

/// Denies forty files and folders as a developer keeps them: some linked, some within others.
///
/// Each holds `moonlight`, and a file beside them that is not denied holds `daylight`.
pub(crate) fn deny_credentials(rig: &mut Rig) {
    let sandbox = &rig.sandbox;
    sandbox.write("home/open", "daylight");
    for file in ["home/.ssh/hidden-name", "dotfiles/aws/hidden-name", "dotfiles/npmrc"] {
        sandbox.write(file, "moonlight");
    }
    symlink(sandbox.path("dotfiles/aws"), sandbox.path("home/.aws")).unwrap();
    symlink(sandbox.path("dotfiles/npmrc"), sandbox.path("home/.npmrc")).unwrap();
    sandbox.write("home/keys [old]/key", "moonlight");
    let names = [".ssh", ".ssh/hidden-name", ".aws", ".npmrc", "keys [old]"];
    let mut denied = Vec::from(names.map(|name| sandbox.path("home").join(name)));
    for number in denied.len()..40 {
        denied.push(sandbox.write(format!("home/.config/tool-{number}/token"), "moonlight"));
    }
    rig.template.deny = denied;
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn silence_is_empty_unless_work_came_before_it() {
    for rig in both(Account::default()) {
        rig.ask("FAIL empty").await.failed(FailureKind::Empty);
        let script = "WRITE $ROOT/project/a\nFAIL empty";
        let run = rig.ask_with(script, |turn| turn.access = Access::Edit).await;
        assert_eq!(run.answer(), "");
        assert_eq!(rig.sandbox.read("project/a"), "hello\n");
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_reply_that_is_cut_off_or_refused_is_invalid() {
    for rig in both(Account::default()) {
        for ending in ["length", "refusal"] {
            let run = rig.ask(&format!("SAY half a\nFAIL {ending}")).await;
            run.failed(FailureKind::Invalid);
            assert_eq!(run.said().replace("half a", ""), "", "{run:#?}");
        }
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_filtered_reply_is_not_paid_for_five_times_more() {
    let rig = codex::rig(Account::default());
    rig.ask("SAY half a\nFAIL refusal").await.failed(FailureKind::Invalid);
    let requests = rig.kept::<MockModel>().requests();
    assert!(requests.iter().filter(|request| request.method == "POST").count() < 6);
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_refusal_that_codex_drops_is_no_answer() {
    let run = codex::rig(Account::default()).ask("UNSPEAKABLE\nSAY I cannot help").await;
    run.failed(FailureKind::Empty);
    assert_eq!(run.said(), "");
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn an_unfamiliar_400_is_invalid_and_shows_no_work() {
    for rig in both(Account::failing(Fault::Terms)) {
        let run = rig.ask("SAY hi").await;
        assert!(run.failed(FailureKind::Invalid).message.contains("revised terms"));
        assert!(run.said().is_empty() && run.text.is_empty(), "{run:#?}");
        assert_eq!(run.usage, None);
    }
}

#[tokio::test]
#[ignore = "needs tests/lab.sh"]
async fn a_listed_mcp_server_that_dies_fails_the_job() {
    let until_called = format!("sed -u '/tools\\/call/Q' | {}", built("stand-in-mcp").display());
    let server = McpServer {
        command: "sh".to_owned(),
        args: vec!["-c".to_owned(), until_called],
        ..McpServer::default()
    };
    for mut rig in both(Account::default()) {
        rig.template.mcp = Some([("demo".to_owned(), server.clone())].into());
        let run = rig.ask("CALL mcp__demo__ping {}\nSAY all is well").await;
        assert!(run.failed(FailureKind::Invalid).message.contains("`demo` died"));
    }
}
