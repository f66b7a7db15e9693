//! What confinement adds to a command.

use std::time::Duration;

use fleet::confine::{self, Policy};
use fleet_tests::Sandbox;

use crate::measure::{ms, race, row, time};

const GOAL: Duration = Duration::from_millis(5);
/// Hiding a file costs a rule for each entry beside it, and beside each folder above it.
const CROWDED: [&str; 3] = ["home", "home/.config", "home/.local/share"];
const ENTRIES: usize = 50;

/// `bash -c :` through a shim and by itself, with the policy of a job in a lived-in home folder.
pub(crate) fn overhead() {
    for limit in ["", "landlock"] {
        let mut sandbox = Sandbox::default();
        let host = sandbox.set("FLEET_CONFINE", limit).confining_host();
        let confiner = confine::probe(&host).expect("a machine that confines commands");
        let mut policy = Policy::default();
        for folder in CROWDED {
            for entry in 0..ENTRIES {
                sandbox.write(format!("{folder}/{entry}/file"), "");
            }
            policy.hidden.extend((0..4).map(|entry| sandbox.path(format!("{folder}/{entry}"))));
        }
        let temp = host.private_dir("tmp").unwrap();
        policy.writable =
            vec![sandbox.project(), temp.clone(), host.private_dir("caches").unwrap()];
        if confiner.shortfall().is_none() {
            let names = [".git", ".claude", ".mcp.json"];
            policy.read_only.extend(names.map(|name| sandbox.project().join(name)));
        }
        let shim = confiner.shell(&host, &policy, &temp).unwrap().program;
        let bash = host.find_program("bash").unwrap();
        let run = |shell| time(sandbox.command(shell).args(["-c", ":"]));
        let [confined, alone] = race(201, [&mut || run(&shim), &mut || run(&bash)]);
        let added = confined.wall.saturating_sub(alone.wall);
        row(&[
            &format!("A command under {}", confiner.mechanism()),
            &ms(confined.wall),
            &format!("alone {}", ms(alone.wall)),
            &format!("adds {}{}", ms(added), if added > GOAL { ", over the goal" } else { "" }),
        ]);
    }
}
