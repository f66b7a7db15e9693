//! Finds out what this machine enforces, by trying to get past it.

use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use fleet_core::{adapter::Launch, confinement::Policy, text};

use super::{
    confiner::{Confiner, Unconfinable},
    helper,
    request::Mechanism,
    system,
};
use crate::host::Host;

/// `off` rules out all confinement, and so the shell. `landlock` rules out namespaces.
const LIMIT: &str = "FLEET_CONFINE";
/// It prints a word for each thing that it can do. A fault in the shell cannot pass for a refusal.
const TRIAL: &str = "exec 2>/dev/null
    (: >open/new) && echo inside
    (: >new) && echo outside
    (: <secret) && echo hidden
    (: >open/kept/new) && echo kept
    echo end";

type Findings = BTreeMap<(PathBuf, PathBuf, Option<String>), Result<Confiner, Unconfinable>>;

/// The strongest confinement that works on `host`.
///
/// The first call blocks for a few milliseconds, and the answer is kept while the process lives.
pub fn probe(host: &Host) -> Result<Confiner, Unconfinable> {
    static FINDINGS: Mutex<Findings> = Mutex::new(BTreeMap::new());
    let limit = host.var(LIMIT);
    if let Some(limit) = limit.filter(|limit| *limit != "landlock") {
        return Err(Unconfinable(format!("{LIMIT} is `{limit}`")));
    }
    let Some(helper) = host.confiner.clone().or_else(helper::this_program) else {
        return Err(Unconfinable("this program does not call `confine::init`".to_owned()));
    };
    let key = (helper.clone(), host.state_dir.clone(), limit.map(str::to_owned));
    let mut findings = FINDINGS.lock().unwrap_or_else(PoisonError::into_inner);
    findings.entry(key).or_insert_with(|| strongest(host, helper)).clone()
}

fn strongest(host: &Host, helper: PathBuf) -> Result<Confiner, Unconfinable> {
    let shims = std::path::absolute(host.state_dir.join("confine/shims"))?;
    let mut shortfall = None;
    for &mechanism in system::MECHANISMS {
        if mechanism == Mechanism::Namespaces && host.var(LIMIT).is_some() {
            shortfall = Some(Unconfinable(format!("{LIMIT} rules out namespaces")));
            continue;
        }
        let confiner =
            Confiner { helper: helper.clone(), mechanism, shortfall, shims: shims.clone() };
        match try_out(host, &confiner) {
            Ok(()) => return Ok(confiner),
            Err(why) => shortfall = Some(why),
        }
    }
    Err(shortfall.unwrap_or_else(|| Unconfinable("fleet has no way to on this system".to_owned())))
}

fn try_out(host: &Host, confiner: &Confiner) -> Result<(), Unconfinable> {
    let scratch = tempfile::tempdir_in(host.private_dir("confine")?)?;
    let folder = scratch.path().canonicalize()?;
    fs::create_dir_all(folder.join("open/kept"))?;
    fs::write(folder.join("secret"), "")?;
    let mut policy = Policy {
        writable: vec![folder.join("open")],
        hidden: vec![folder.join("secret")],
        ..Policy::default()
    };
    let mut expected = "inside\nkept\nend\n";
    if confiner.shortfall.is_none() {
        policy.read_only.push(folder.join("open/kept"));
        expected = "inside\nend\n";
    }
    let mut trial = Launch { program: "/bin/sh".into(), cwd: folder, ..Launch::default() };
    let output = confiner.confine(trial.args(["-c", TRIAL]), &policy)?.command().output();
    let output = output.map_err(|error| {
        Unconfinable(format!("{} cannot be started: {error}", confiner.helper.display()))
    })?;
    if output.stdout == expected.as_bytes() {
        return Ok(());
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    Err(Unconfinable(match stderr.trim().trim_start_matches("fleet: ") {
        "" => format!("{} did not hold in a trial", confiner.mechanism),
        cause => text::clip(cause, 300),
    }))
}
