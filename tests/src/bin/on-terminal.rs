//! Becomes the program in its arguments, as the leader of a session on the terminal that is its stdin.

#[cfg(unix)]
fn main() -> std::io::Result<()> {
    use std::{io::stdin, os::unix::process::CommandExt, process::Command};

    rustix::process::setsid()?;
    rustix::process::ioctl_tiocsctty(stdin())?;
    let mut args = std::env::args_os().skip(1);
    Err(Command::new(args.next().expect("a program")).args(args).exec())
}

#[cfg(not(unix))]
fn main() {
    panic!("only Unix has pseudo-terminals");
}
