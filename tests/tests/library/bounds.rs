//! Where an agent may edit, what it is kept from reading, and what counts as an answer.

use std::path::PathBuf;

use fleet::{
    Access, Failure, FailureKind, Job, Outcome, Request, Tool, ToolKind, ToolStatus,
    adapter::{Adapter, Answer, Capabilities, Progress, Reporter, Turn, async_trait},
};

use crate::support::*;

/// It reports its steps and ends well, with the denied paths as its data if it `lists_denied`.
#[derive(Default)]
struct Scripted {
    steps: Vec<Progress>,
    lists_denied: bool,
}

#[async_trait]
impl Adapter for Scripted {
    fn vendor(&self) -> &str {
        "scripted"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { reports_tools: true, deny_paths: true, ..Capabilities::default() }
    }

    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        for step in &self.steps {
            reporter.report(step.clone()).await;
        }
        let data = self.lists_denied.then(|| serde_json::json!(turn.deny));
        Ok(Answer { data, ..Answer::default() })
    }
}

fn edit(path: &str, status: ToolStatus) -> Progress {
    let (id, name) = ("1".to_owned(), "write".to_owned());
    Progress::Tool(Tool { id, name, kind: ToolKind::Edit, status, detail: Some(path.to_owned()) })
}

async fn run(machine: &Machine, steps: Vec<Progress>, access: Access) -> Outcome {
    let fleet = machine.fleet(Scripted { steps, ..Scripted::default() });
    soon(fleet.run(Request::new(Job::new("task").access(access)).retries(0))).await
}

#[tokio::test]
async fn an_edit_outside_the_folder_and_the_temporary_one_is_a_breach_below_full() {
    let machine = Machine::new();
    let absolute = |path: &str| machine.sandbox.path(path).display().to_string();
    std::os::unix::fs::symlink(absolute("home"), absolute("project/link")).unwrap();
    let breach = Some(FailureKind::Guard);
    for (path, access, error) in [
        (absolute("home/.bashrc"), Access::Edit, breach),
        (absolute("project-two/a"), Access::Read, breach),
        ("../home/new/../a".into(), Access::Edit, breach),
        ("~/.bashrc".into(), Access::Edit, breach),
        ("link/a".into(), Access::Edit, breach),
        (absolute("home/.bashrc"), Access::Full, None),
        (absolute("project/new/a"), Access::Edit, None),
        (absolute("project/new/a"), Access::Read, breach),
        (absolute("tmp/a"), Access::Read, None),
        (absolute("tmp/a"), Access::Edit, None),
        ("new/../a".into(), Access::Edit, None),
    ] {
        let outcome = run(&machine, vec![edit(&path, ToolStatus::Done)], access).await;
        assert_eq!(errors(&outcome), [error], "{path} with {access}");
    }
    let failed = run(&machine, vec![edit("~/a", ToolStatus::Failed)], Access::Edit).await;
    assert_eq!(errors(&failed), [None]);
}

#[tokio::test]
async fn an_edit_outside_the_folder_stops_the_turn() {
    let (machine, puppet) = (Machine::new(), Puppet::default());
    puppet.strings().opening = Some(edit("~/.bashrc", ToolStatus::Done));
    let outcome = soon(machine.fleet(puppet).run(Job::new("hold").access(Access::Edit))).await;
    assert!(outcome.error.unwrap().message.contains("home/.bashrc, which is outside its folder"));
}

#[tokio::test]
async fn a_turn_with_no_text_and_no_tool_call_is_empty() {
    let machine = Machine::new();
    let blank = vec![Progress::Thinking("hm".into()), Progress::Text(" \n".into())];
    assert_eq!(errors(&run(&machine, blank, Access::Read).await), [Some(FailureKind::Empty)]);
    assert!(run(&machine, vec![edit("a", ToolStatus::Done)], Access::Edit).await.is_ok());
}

#[tokio::test]
async fn a_turn_that_the_vendor_bills_is_recorded_as_billed() {
    let steps = vec![Progress::Billed, Progress::Cost(0.5), Progress::Text("hi".into())];
    let cost = run(&Machine::new(), steps, Access::Read).await.cost.unwrap();
    assert_eq!((cost.usd, cost.billed), (0.5, true));
}

#[tokio::test]
async fn credential_files_are_denied_below_full_unless_the_folder_holds_them() {
    let machine = Machine::new();
    let sandbox = &machine.sandbox;
    let files = [".ssh/id", ".aws/config", ".config/fleet/config.toml", ".codex/auth.json"];
    for file in files {
        sandbox.write(format!("home/{file}"), "");
    }
    let fleet = machine.fleet(Scripted { lists_denied: true, ..Scripted::default() });
    for (folder, access, denied) in [
        ("project", Access::Read, [true; 4]),
        ("project", Access::Edit, [true; 4]),
        ("project", Access::Full, [false; 4]),
        ("home/.aws", Access::Read, [true, false, true, true]),
        ("home/.config", Access::Read, [true, true, false, true]),
    ] {
        let job = Job::new("task").cwd(sandbox.path(folder)).access(access);
        let listed = soon(fleet.run(job)).await.data.unwrap();
        let listed: Vec<PathBuf> = serde_json::from_value(listed).unwrap();
        let is_denied =
            |file| listed.iter().any(|path| sandbox.path("home").join(file).starts_with(path));
        assert_eq!(files.map(is_denied), denied, "in {folder} with {access}");
    }
}
