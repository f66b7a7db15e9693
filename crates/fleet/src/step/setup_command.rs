//! Runs the command that makes a checkout ready.

use std::{
    collections::VecDeque,
    fs,
    path::{Path, PathBuf},
};

use fleet_core::{Access, Failure, FailureKind, Hint, adapter::Launch, text, time};
use fleet_process::{Output, Process, Redactor, confine, suspension::timeout};

use crate::{
    blocking,
    setup::{Confinement, Place, Setup},
    spec::Spec,
    workspace::pool::PrivateCheckout,
};

/// How much of the end of its output a failure shows.
const LINES_SHOWN: usize = 30;
const LONGEST_LINE: usize = 300;

/// Runs the job's `setup` at the top of `checkout`.
pub(super) async fn run(
    setup: &Setup,
    spec: &Spec,
    checkout: &PrivateCheckout,
) -> Result<(), Failure> {
    let Some(command) = spec.setup() else { return Ok(()) };
    let mut launch = shell(setup, command, checkout.root());
    let (name, number) = checkout.variable();
    launch.env(name, number);
    let (launch, confinement) = match confined(setup, &launch, checkout) {
        Ok((launch, confinement)) => (launch, Some(confinement)),
        Err(_) if spec.access() == Access::Full => (launch, None),
        Err(why) => {
            return Err(failure(format!(
                "`setup` needs `full` access, as it cannot be confined: {why}"
            )));
        }
    };

    let mut tail = VecDeque::new();
    let ended = timeout(spec.timeout(), follow(setup, &launch, &mut tail)).await;
    blocking(move || drop(confinement)).await;
    let how = match ended {
        Ok(Ok(status)) if status.success() => return Ok(()),
        Ok(Ok(status)) => format!("failed ({status})"),
        Ok(Err(cause)) => format!("could not be run: {cause}"),
        Err(_) => format!("took longer than {}", time::approximate(spec.timeout())),
    };
    let mut message = format!("`setup` {how}");
    if !tail.is_empty() {
        message += &format!(":\n{}", Vec::from(tail).join("\n"));
    }
    Err(failure(message))
}

fn failure(message: String) -> Failure {
    FailureKind::Invalid.because(message).hinting(Hint::MendSetup)
}

fn shell(setup: &Setup, command: &str, folder: &Path) -> Launch {
    let (program, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("/bin/sh", "-c") };
    let env = (*setup.host.env).clone();
    let mut launch = Launch { program: program.into(), args: Vec::new(), env, cwd: folder.into() };
    launch.args([flag, command]);
    let is_accounts = |name: &std::ffi::OsString| setup.withheld.iter().any(|key| name == &**key);
    launch.env.retain(|name, _| !is_accounts(name));
    launch
}

/// As a job's own commands are confined, but with the network and the credentials named for it.
fn confined(
    setup: &Setup,
    launch: &Launch,
    checkout: &PrivateCheckout,
) -> Result<(Launch, Confinement), confine::Unconfinable> {
    let confiner = confine::probe(&setup.host)?;
    let (folder, project) = (checkout.root(), &*checkout.worktree.origin);
    let confinement = setup.confinement(Place { folder, is_private: true, project }, true)?;
    let mut policy = confinement.policy.clone();
    policy.kept.extend_from_slice(&setup.setup_credentials.env);
    let files = setup.setup_credentials.files.iter().map(|file| setup.host.expand(file));
    for file in files.flat_map(|file| dunce::canonicalize(&file).into_iter().chain([file])) {
        reveal(&file, &mut policy.hidden);
    }
    // The accounts' logins and the store are no registry's business.
    policy.hidden.extend(setup.denied_paths(Access::Full, folder));
    Ok((confiner.confine(launch, &policy)?, confinement))
}

/// Takes `path` out of what is `hidden`. The rest of a hidden folder that holds it stays hidden.
fn reveal(path: &Path, hidden: &mut Vec<PathBuf>) {
    let mut siblings = Vec::new();
    for (inner, folder) in path.ancestors().zip(path.ancestors().skip(1)) {
        if hidden.iter().any(|hidden| folder.starts_with(hidden)) {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            siblings.extend(entries.map(|entry| entry.path()).filter(|entry| entry != inner));
        }
    }
    hidden.retain(|hidden| !hidden.starts_with(path) && !path.starts_with(hidden));
    hidden.append(&mut siblings);
}

/// Waits for the command, and keeps the last lines that it prints, with secrets masked.
async fn follow(
    setup: &Setup,
    launch: &Launch,
    tail: &mut VecDeque<String>,
) -> Result<std::process::ExitStatus, Failure> {
    let given = setup.setup_credentials.env.iter().filter_map(|name| setup.host.var(name));
    let redactor =
        Redactor::new(Vec::from_iter(given.map(str::to_owned).chain(setup.secrets().to_vec())));
    let mut process = Process::spawn(&setup.host, launch).await?;
    process.close_stdin();
    loop {
        let mut line = match process.next().await {
            Output::Line(line) => String::from_utf8_lossy(line).into_owned(),
            Output::Stderr(line) => line,
            Output::Oversized => continue,
            Output::Exited(status) => return Ok(status),
        };
        redactor.message(&mut line);
        if tail.len() == LINES_SHOWN {
            tail.pop_front();
        }
        tail.push_back(text::clip(&line, LONGEST_LINE));
    }
}
