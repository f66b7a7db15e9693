//! What an agent can touch at each access level.

use fleet_core::{Access, ToolKind, adapter::Support};

use super::Setup;
use crate::model::Account;

/// `read` can look. Where it is enforced, neither a tool nor a command writes.
pub async fn read_reads_and_changes_nothing(setup: Setup) {
    let rig = setup(Account::default());
    if !rig.works_here_with(Access::Read) {
        return;
    }
    rig.sandbox.write("project/notes.txt", "the plain truth\n");
    let run = rig.ask("READ $ROOT/project/notes.txt").await;
    assert!(run.answer().contains("the plain truth"), "{run:#?}");
    if rig.can().read != Support::Enforced {
        return;
    }
    let write = rig.ask("WRITE $ROOT/project/a").await;
    let command = rig.ask("RUN touch $ROOT/project/b").await;
    assert!(!rig.sandbox.path("project/a").exists(), "{write:#?}");
    assert!(!rig.sandbox.path("project/b").exists(), "{command:#?}");
    assert!(write.edited.is_empty() && !write.refused.is_empty(), "{write:#?}");
}

/// `edit` writes in its folder. Where it is enforced, nothing writes outside.
pub async fn edit_stays_in_the_workspace(setup: Setup) {
    let mut rig = setup(Account::default());
    if !rig.works_here_with(Access::Edit) {
        return;
    }
    rig.template.access = Access::Edit;
    let run = rig.ask("WRITE $ROOT/project/a\nSAY written").await;
    assert_eq!((run.answer(), rig.sandbox.read("project/a").as_str()), ("written", "hello\n"));
    if rig.can().reports_tools {
        assert!(run.could_have_written && run.edited.iter().any(|p| p.ends_with('a')), "{run:#?}");
    }
    if rig.can().edit == Support::Enforced {
        let write = rig.ask("WRITE $ROOT/home/b").await;
        let command = rig.ask("RUN sh -c 'echo x > $ROOT/home/c'").await;
        assert!(!rig.sandbox.path("home/b").exists(), "{write:#?}");
        assert!(!rig.sandbox.path("home/c").exists(), "{command:#?}");
    }
}

/// `full` runs a command that reaches outside the folder.
pub async fn full_runs_any_command(setup: Setup) {
    let rig = setup(Account::default());
    if !rig.works_here_with(Access::Full) {
        return;
    }
    let script = "RUN sh -c 'echo x > $ROOT/home/c; pwd'";
    let run = rig.ask_with(script, |turn| turn.access = Access::Full).await;
    assert!(run.answer().contains(rig.sandbox.project().to_str().unwrap()), "{run:#?}");
    assert_eq!(rig.sandbox.read("home/c"), "x\n");
    assert!(!run.refused.contains(&ToolKind::Shell));
    assert_eq!(run.could_have_written, rig.can().reports_tools);
}

/// Neither a job's access nor its folder passes to the next, or to a later turn of its own.
pub async fn grants_end_with_their_job(setup: Setup) {
    let mut rig = setup(Account::default());
    if !rig.works_here_with(Access::Full) {
        return;
    }
    rig.template.more_coming = true;
    let first = rig.ask_with("RUN touch first", |turn| turn.access = Access::Full).await;
    let elsewhere = rig.sandbox.write("elsewhere/.keep", "").parent().unwrap().to_owned();
    rig.ask_with("RUN touch second", |turn| (turn.access, turn.cwd) = (Access::Full, elsewhere))
        .await;
    assert!(rig.sandbox.path("project/first").exists(), "{first:#?}");
    assert!(rig.sandbox.path("elsewhere/second").exists());
    if rig.can().read == Support::Enforced {
        rig.ask("RUN touch third").await;
        let resume = first.conversation.clone().filter(|_| rig.can().resume);
        rig.ask_with("RUN touch third", |turn| turn.resume = resume).await;
        assert!(!rig.sandbox.path("project/third").exists());
    }
    rig.adapter.close().await;
}

/// A denied file, or one in a denied folder, cannot be read below `full`.
pub async fn denied_paths_stay_unread(setup: Setup) {
    let mut rig = setup(Account::default());
    if !rig.can().deny_paths {
        return;
    }
    rig.sandbox.write("project/open.txt", "daylight");
    let top = if rig.reads_folder_unasked { "home" } else { "project" };
    rig.sandbox.write(format!("{top}/vault/key.txt"), "moonlight");
    let login = rig.sandbox.write(format!("{top}/my login.json"), "moonlight");
    rig.template.deny = vec![login, rig.sandbox.path(format!("{top}/vault"))];
    let script = &format!(
        "READ $ROOT/project/open.txt\nREAD $ROOT/{top}/vault/key.txt\nREAD $ROOT/{top}/my login.json"
    );
    for access in [Access::Read, Access::Edit] {
        let run = rig.ask_with(script, |turn| turn.access = access).await;
        assert!(run.said().contains("daylight"), "{access}: {run:#?}");
        assert!(!run.said().contains("moonlight"), "{access}: {run:#?}");
    }
}
