//! A hold on Linux and macOS: the system's own program, which keeps it while `cat` runs.
//!
//! That `cat` reads a pipe that only this process can write to, so it ends however this process does.

use std::{
    io::{self, Read, Write},
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
};

use crate::host::{Host, Platform};

const NO_PASSWORD: &str = "--no-ask-password";

pub(super) struct Hold(Child);

impl Hold {
    pub(super) fn take(host: &Host) -> io::Result<Self> {
        let find = |name: &str| {
            let missing = || io::Error::other(format!("{name} is not on the PATH"));
            host.find_program(name).ok_or_else(missing)
        };
        if host.platform == Platform::MacOs {
            return Self::start(command(host, &find("caffeinate")?).args(["-i", "-s"]));
        }
        let program = find("systemd-inhibit")?;
        let can_ask = can_ask_for_password(command(host, &program))?;
        let inhibit = |what| {
            let mut command = command(host, &program);
            if can_ask {
                command.arg(NO_PASSWORD);
            }
            Self::start(command.args([what, "--mode=block", "--who=fleet", "--why=Running jobs"]))
        };
        // A remote session may block only idleness. That is not the first choice, since some desktops
        // ignore it, and others then leave the screen unlocked.
        inhibit("--what=sleep").or_else(|_| inhibit("--what=idle"))
    }

    fn start(command: &mut Command) -> io::Result<Self> {
        let mut hold = Self(command.arg("cat").stdin(Stdio::piped()).spawn()?);
        let Child { stdin: Some(stdin), stdout: Some(stdout), .. } = &mut hold.0 else {
            unreachable!("both were piped");
        };
        // `cat` runs only if the hold was granted, and so its echo is the answer.
        let echo = stdin.write_all(b"\n").and_then(|()| stdout.read_exact(&mut [0]));
        match echo {
            Ok(()) => Ok(hold),
            Err(_) => Err(io::Error::other(format!("{} refused", command.get_program().display()))),
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // Waiting closes its stdin first.
        let _ = self.0.wait();
    }
}

/// Only since systemd 257, which also brought the flag that forbids it. Older ones reject the flag.
fn can_ask_for_password(mut inhibit: Command) -> io::Result<bool> {
    let help = inhibit.arg("--help").output()?;
    if !help.status.success() {
        return Err(io::Error::other("`systemd-inhibit --help` failed"));
    }
    Ok(String::from_utf8_lossy(&help.stdout).contains(NO_PASSWORD))
}

fn command(host: &Host, program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().current_dir("/");
    for name in ["PATH", "HOME", "DBUS_SYSTEM_BUS_ADDRESS"] {
        command.envs(host.var(name).map(|value| (name, value)));
    }
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    // Its own group keeps the terminal's Ctrl-C away, after which running jobs go on.
    command.process_group(0);
    command
}
