//! Confinement on macOS: a Seatbelt profile, which `sandbox-exec` applies.

use std::{
    ffi::{OsStr, OsString},
    io,
    os::unix::process::CommandExt,
    path::Path,
    process::Command,
};

use fleet_core::confinement::Policy;

use super::request::{Mechanism, Request, is_within};

/// Strongest first.
pub(super) const MECHANISMS: &[Mechanism] = &[Mechanism::Seatbelt];

/// What any command needs. The keychain's services are left out, since they hold logins.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read* pseudo-tty ipc-posix-sem ipc-posix-shm)
(allow signal process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow user-preference-read)
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.logd"))
(allow file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow system-socket (socket-domain AF_UNIX))
"#;

/// Addresses, names and certificates, but no other program's Unix socket.
const NETWORK: &str = r#"(allow system-socket)
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.networkd")
  (global-name "com.apple.ocspd")
  (global-name "com.apple.trustd.agent"))
"#;

/// Rules, of which the last that matches wins. Paths go apart from them, and so need no quoting.
struct Profile {
    rules: String,
    paths: Vec<OsString>,
}

impl Profile {
    fn new(rules: &str) -> Self {
        Self { rules: rules.to_owned(), paths: Vec::new() }
    }

    fn of(policy: &Policy) -> Self {
        let mut profile = Self::new(BASE);
        if policy.network {
            profile.rules.push_str(NETWORK);
        }
        let (inside, outside): (Vec<_>, Vec<_>) =
            policy.hidden.iter().partition(|path| is_within(path, &policy.writable));
        for path in outside {
            profile.add("deny file-read-data", path);
        }
        for folder in &policy.writable {
            profile.add("allow file-read-data file-write* network-bind network-outbound", folder);
        }
        for path in &policy.read_only {
            profile.add("deny file-write*", path);
        }
        for path in inside {
            profile.add("deny file-read-data file-write*", path);
        }
        // Rules go by name, so moving a writable folder would take its exceptions out of their reach.
        for folder in &policy.writable {
            profile.add_matching("deny file-write-unlink", "literal", folder);
        }
        profile
    }

    fn add(&mut self, rule: &str, path: &Path) {
        self.add_matching(rule, "literal", path);
        self.add_matching(rule, "subpath", path);
    }

    fn add_matching(&mut self, rule: &str, filter: &str, path: &Path) {
        let name = format!("P{}", self.paths.len());
        self.rules.push_str(&format!("({rule} ({filter} (param \"{name}\")))\n"));
        let mut definition = OsString::from(format!("-D{name}="));
        definition.push(path);
        self.paths.push(definition);
    }
}

/// The command that runs `program` as `request` says.
pub(super) fn restrict(request: &Request, program: &OsStr) -> io::Result<Command> {
    let profile = match request {
        Request::Confine { policy, .. } => Profile::of(policy),
        Request::Protect(folder) => {
            let mut profile = Profile::new("(version 1)\n(allow default)\n");
            profile.add("deny file-write*", folder);
            profile
        }
    };
    let mut command = Command::new("/usr/bin/sandbox-exec");
    command.arg("-p").arg(profile.rules).args(profile.paths).arg("--").arg(program);
    Ok(command)
}

pub(super) fn execute(mut command: Command) -> io::Error {
    command.exec()
}

/// Seatbelt can forbid a name that does not exist, so none is ever made.
pub(super) fn remove_placeholder(_path: &Path) {}
