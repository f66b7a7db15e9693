//! The seccomp filter: the ways out that neither Landlock nor a namespace closes.

use std::collections::BTreeMap;

use seccompiler::{
    BpfProgram, Error, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// x86-64 takes each call under a second number too, with this bit set.
const X32: i64 = 0x4000_0000;
const X32_IOCTL: i64 = X32 + 514;

/// The kinds of socket that a command may open. A connected pair is always allowed.
pub(super) struct Sockets {
    pub(super) internet: bool,
    /// Docker's, the session bus's or tmux's would run any command, unless something guards them.
    pub(super) unix: bool,
}

pub(super) fn restrict(sockets: Sockets) -> Result<(), Error> {
    let argument =
        |index, op, value| SeccompCondition::new(index, SeccompCmpArgLen::Dword, op, value);
    // Netlink only lists the interfaces, to a process with no capabilities.
    let mut families = vec![libc::AF_NETLINK];
    if sockets.internet {
        families.extend([libc::AF_INET, libc::AF_INET6]);
    }
    if sockets.unix {
        families.push(libc::AF_UNIX);
    }
    let is_other = families.iter().map(|&family| argument(0, SeccompCmpOp::Ne, family as u64));
    let other_socket = SeccompRule::new(is_other.collect::<Result<_, _>>()?)?;
    // It would type into the person's terminal.
    #[allow(clippy::unnecessary_cast, reason = "its type depends on the C library")]
    let typing = SeccompRule::new(vec![argument(1, SeccompCmpOp::Eq, libc::TIOCSTI as u64)?])?;

    let mut refused = BTreeMap::from([
        (libc::SYS_socket, vec![other_socket]),
        (libc::SYS_ioctl, vec![typing.clone()]),
        // A ring opens sockets with no call to filter.
        (libc::SYS_io_uring_setup, Vec::new()),
        // The kernel's keyrings hold logins.
        (libc::SYS_keyctl, Vec::new()),
    ]);
    if cfg!(target_arch = "x86_64") {
        refused.extend(refused.clone().into_iter().map(|(call, rules)| (X32 + call, rules)));
        refused.insert(X32_IOCTL, vec![typing]);
    }
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let arch = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(refused, SeccompAction::Allow, refusal, arch)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
