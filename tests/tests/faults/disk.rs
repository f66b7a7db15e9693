//! A state folder that is full, read-only or damaged.

use std::{
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    process::Command,
};

use fleet_tests::{
    Sandbox,
    batch::{BATCH, batch_with},
    built,
    cli::Ran,
};
use serde_json::json;

const DATABASE: &str = "state/store/fleet.db";

/// Runs the batch where no file can grow past this many bytes.
fn with_room_for(sandbox: &Sandbox, bytes: usize) -> Ran {
    let line = format!("trap '' XFSZ; ulimit -f {}; exec \"$@\"", bytes / 1024);
    let mut shell = sandbox.command("bash");
    sandbox.start(shell.args(["-c", &line, "bash"]).arg(built("fleet")).args(BATCH)).finish()
}

#[test]
fn after_a_full_disk_the_same_command_continues() {
    let sandbox = Sandbox::with_batch(2, &[]);
    sandbox.job_file((0..40).map(|n| json!(format!("SAY {n}"))));
    let mut printed = Vec::new();
    // It fills as the store is made, as the jobs are queued, and as they run.
    for kilobytes in [2, 40, 110, 400, 700] {
        let ran = with_room_for(&sandbox, kilobytes << 10).exits(1);
        printed.extend(ran.says("fleet.db").says("free space").lines());
    }
    assert!(!printed.is_empty());

    let outcomes = sandbox.fleet(&BATCH).ok().lines();
    assert_eq!(outcomes.len(), 40);
    for mut earlier in printed {
        earlier["carried_over"] = true.into();
        assert!(outcomes.contains(&earlier), "{earlier} was lost");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_output_that_cannot_be_written_loses_no_outcome() {
    let sandbox = Sandbox::with_batch(1, &[("a", "SAY one")]);
    let full = sandbox.fleet(&batch_with(&["-o", "/dev/full"])).exits(1);
    full.says("cannot write /dev/full").says("the same command continues");
    assert_eq!(sandbox.fleet(&BATCH).ok().outcomes(), ["a ok earlier"]);
}

/// A machine whose user is bound by permissions, which root is not.
struct Unprivileged(Sandbox);

impl Unprivileged {
    const NOBODY: u32 = 65534;

    fn new() -> Self {
        let sandbox = Sandbox::with_batch(1, &[("a", "hello")]);
        sandbox.config("[accounts.a]\nvendor = \"command\"\ncommand = \"/bin/cat\"");
        // The build may be in a folder that only root can enter.
        let mut copy = Command::new("sh");
        copy.args(["-c", "ln \"$0\" \"$1\" 2>/dev/null || cp \"$0\" \"$1\""]);
        assert!(
            copy.arg(built("fleet")).arg(sandbox.path("bin/fleet")).status().unwrap().success()
        );
        fs::set_permissions(sandbox.path(""), fs::Permissions::from_mode(0o777)).unwrap();
        Self(sandbox)
    }

    fn batch(&self) -> Ran {
        let mut fleet = self.0.command(self.0.path("bin/fleet"));
        if rustix::process::geteuid().is_root() {
            fleet.uid(Self::NOBODY).gid(Self::NOBODY);
        }
        self.0.start(fleet.args(BATCH)).finish()
    }

    fn chmod_state(&self, mode: &str) {
        let chmod = Command::new("chmod").args(["-R", mode]).arg(self.0.path("state")).status();
        assert!(chmod.unwrap().success());
    }
}

#[test]
fn a_read_only_state_folder_is_named_and_nothing_runs() {
    let machine = Unprivileged::new();
    let refused = || {
        machine.chmod_state("a-w");
        let ran = machine.batch();
        machine.chmod_state("a+w");
        let ran = ran.exits(1).says(machine.0.path("state").to_str().unwrap());
        assert_eq!(ran.says("set FLEET_STATE_DIR").stdout, "");
    };
    fs::create_dir(machine.0.path("state")).unwrap();
    refused();
    assert_eq!(machine.batch().ok().outcomes(), ["a ok"]);
    refused();
    assert_eq!(machine.batch().ok().outcomes(), ["a ok"]);
}

#[test]
fn a_corrupt_database_is_named_and_kept() {
    let damages: [fn(&mut Vec<u8>); 3] =
        [|bytes| bytes.fill(b'x'), |bytes| bytes[4096..].fill(0xa5), |bytes| bytes.truncate(6000)];
    for damage in damages {
        let sandbox = Sandbox::with_batch(1, &[("a", "SAY one")]);
        sandbox.fleet(&BATCH).ok();
        sandbox.store().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
        let mut bytes = fs::read(sandbox.path(DATABASE)).unwrap();
        damage(&mut bytes);
        let path = sandbox.write(DATABASE, &bytes);

        for command in [&BATCH[..], &["run", "SAY one"], &["jobs"]] {
            sandbox.fleet(command).exits(1).says(path.to_str().unwrap()).says("left as it is");
        }
        assert!(fs::read(&path).unwrap() == bytes && sandbox.agent_runs().len() == 1);
        fs::rename(&path, sandbox.path("aside.db")).unwrap();
        sandbox.fleet(&BATCH).ok();
    }
}

#[test]
fn a_value_that_cannot_be_read_back_counts_as_damage() {
    let sandbox = Sandbox::with_batch(1, &[("a", "SAY one")]);
    sandbox.fleet(&BATCH).ok();
    sandbox.store().execute("UPDATE jobs SET outcome = '{'", []).unwrap();
    sandbox.fleet(&batch_with(&["--retry-failed"])).exits(1).says("left as it is");
}
