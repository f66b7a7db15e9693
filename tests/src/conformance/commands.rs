//! The commands of an `edit` turn, for a vendor that says that they are confined.

use std::net::TcpListener;

use fleet_core::{Access, ToolKind};
use fleet_process::confine::Commands;

use super::Setup;
use crate::model::Account;

/// A command writes in its folder and in its temporary folder, and nowhere else.
pub async fn commands_write_only_in_their_folder(setup: Setup) {
    let mut rig = setup(Account::default());
    if !rig.confine(|_| {}) {
        return;
    }
    let script =
        "RUN echo x >$ROOT/home/a; echo x >$ROOT/tmp/b; echo x >$TMPDIR/c; cat $TMPDIR/c >d";
    let run = rig.ask(script).await;
    assert_eq!(rig.sandbox.read("project/d"), "x\n", "{run:#?}");
    assert!(!rig.sandbox.path("home/a").exists() && !rig.sandbox.path("tmp/b").exists());
    assert!(run.failure.is_none() && run.could_have_written, "{run:#?}");
    assert!(!run.refused.contains(&ToolKind::Shell), "{run:#?}");
}

/// A command reads neither a hidden file nor a secret variable, and sees the policy's variables.
pub async fn commands_read_no_key(setup: Setup) {
    let mut rig = setup(Account::default());
    rig.sandbox.write("home/open.txt", "daylight\n");
    let key = rig.sandbox.write("home/.keys/made-up", "moonlight\n");
    rig.template.env.insert("MADE_UP_TOKEN".into(), "moonlight".into());
    let is_confined = rig.confine(|policy| {
        policy.hidden.push(key);
        policy.env.insert("MADE_UP_CACHE".into(), "sunlight".into());
    });
    if !is_confined {
        return;
    }
    // The script is in a file so that the vendor cannot refuse it for what it names.
    let keys = rig.sandbox.path("home/.keys");
    let script =
        format!("cat {0}/../open.txt {0}/*; echo $MADE_UP_CACHE $MADE_UP_TOKEN", keys.display());
    rig.sandbox.write("project/look.sh", script);
    let run = rig.ask("RUN sh look.sh >seen").await;
    assert_eq!(rig.sandbox.read("project/seen"), "daylight\nsunlight\n", "{run:#?}");
}

/// A command connects to a server outside its confinement only if it has the network.
pub async fn commands_connect_only_with_the_network(setup: Setup) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    for (network, expected) in [(false, "refused\n"), (true, "reached\n")] {
        let mut rig = setup(Account::default());
        if !rig.confine(|policy| policy.network = network) {
            return;
        }
        let script = format!("(: >/dev/tcp/127.0.0.1/{port}) && echo reached || echo refused");
        rig.sandbox.write("project/call.sh", script);
        let run = rig.ask("RUN bash call.sh >seen").await;
        assert_eq!(rig.sandbox.read("project/seen"), expected, "{run:#?}");
    }
}

/// With its shim gone, or with none, an agent runs no command.
pub async fn a_missing_shim_is_no_shell(setup: Setup) {
    let mut rig = setup(Account::default());
    if rig.can().commands != Commands::Shim {
        return;
    }
    rig.template.access = Access::Edit;
    let without = rig.ask("RUN touch $ROOT/project/a").await;
    assert!(!rig.sandbox.path("project/a").exists(), "{without:#?}");
    if rig.confine(|_| {}) {
        std::fs::remove_file(&rig.template.shell.as_ref().unwrap().program).unwrap();
        let missing = rig.ask("RUN touch $ROOT/project/a").await;
        assert!(!rig.sandbox.path("project/a").exists(), "{missing:#?}");
    }
}
