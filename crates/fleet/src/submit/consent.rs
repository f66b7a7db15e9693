//! Who may see a job. Only the user can widen that; a job file or a project can only narrow it.

use fleet_core::{
    Access, Billing, Hint, Options, Workspace,
    permissions::{Excess, excesses},
    text,
};
use fleet_vendors::{VENDOR_NAMES, Vendor};

use crate::{
    Error, Problem, Result,
    config::project::Project,
    error::{left_out, refuse},
    setup::{Account, ONE_ACCOUNT, Setup},
    spec::Spec,
};

/// The accounts that a name means.
struct Meant {
    /// The one that it singles out, which is consent to that account's bills.
    named: Option<usize>,
    all: Vec<usize>,
}

/// What `name` means in the list `prefer`.
///
/// An account's name means that account. A vendor's means all its accounts, or where one has the
/// vendor's name, that one and the vendor's other plans.
fn meant(setup: &Setup, name: &str, prefer: &[String]) -> Result<Meant> {
    let accounts = &setup.accounts;
    let known = || Vec::from_iter(accounts.iter().map(|account| account.name.as_str()));
    let of_vendor = (0..accounts.len()).filter(|&index| accounts[index].vendor() == name);
    if let Some(named) = setup.index_of(name) {
        // One that the list names has its own place there.
        let comes_along =
            |other: &Account| may_be_vendors_plan(other) && !prefer.contains(&other.name);
        let others = of_vendor
            .filter(|&index| accounts[named].vendor() == name && comes_along(&accounts[index]));
        return Ok(Meant { named: Some(named), all: [named].into_iter().chain(others).collect() });
    }
    if let Some(name) = name.strip_prefix(ONE_ACCOUNT) {
        let Some(named) = setup.index_of(name) else {
            refuse!("{}", text::unknown("account", name, &known()))
        };
        return Ok(Meant { named: Some(named), all: vec![named] });
    }
    let all = Vec::from_iter(of_vendor);
    match all[..] {
        [] if VENDOR_NAMES.contains(&name) && Vendor::named(name).is_none() => {
            refuse!("{}", left_out(&format!("the vendor `{name}`"), name))
        }
        [] => refuse!("{}", text::unknown("account or vendor", name, &known())),
        [only] => Ok(Meant { named: Some(only), all }),
        _ => Ok(Meant { named: None, all }),
    }
}

fn may_be_vendors_plan(account: &Account) -> bool {
    account.limits.billing != Some(Billing::Metered) && !account.capabilities.third_party
}

fn push_new(list: &mut Vec<usize>, indices: impl IntoIterator<Item = usize>) {
    for index in indices {
        if !list.contains(&index) {
            list.push(index);
        }
    }
}

/// The accounts that the user's preference allows, and the names of those that it singles out.
pub(super) fn candidates(
    setup: &Setup,
    prefer: Option<&[String]>,
) -> Result<(Vec<usize>, Vec<String>)> {
    let mut accounts = Vec::new();
    let mut named = Vec::new();
    let names = prefer.unwrap_or_default();
    for name in names {
        let meant = meant(setup, name, names)?;
        named.extend(meant.named.map(|index| setup.accounts[index].name.clone()));
        push_new(&mut accounts, meant.all);
    }
    if prefer.is_none() {
        accounts = setup.configured();
    }
    if accounts.is_empty() {
        return Err(super::nothing_set_up(setup));
    }
    Ok((accounts, named))
}

/// Applies a job file's preference to the accounts that the user allows.
pub(super) fn narrow(
    setup: &Setup,
    allowed: Vec<usize>,
    prefer: Option<&[String]>,
) -> Result<Vec<usize>> {
    let Some(prefer) = prefer else { return Ok(allowed) };
    let mut accounts = Vec::new();
    for name in prefer {
        push_new(
            &mut accounts,
            meant(setup, name, prefer)?.all.into_iter().filter(|i| allowed.contains(i)),
        );
    }
    if accounts.is_empty() {
        return Err(adds_accounts(prefer.join(",")));
    }
    Ok(accounts)
}

pub(crate) fn adds_accounts(names: String) -> Error {
    let problem = Problem::new(format!("a job cannot add `{names}` to the accounts in use"));
    Error::NotPermitted(problem.hinting(Hint::Prefer(names)))
}

/// How far the options of a job itself are trusted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trust {
    /// They are the caller's own.
    Caller,
    /// They can only narrow the caller's, but may name any folder and any MCP server in the config.
    JobFile,
    /// They can only narrow the caller's.
    Stranger,
}

/// Keeps a job's `own` options within what the user `granted`. A longer timeout is cut short, and
/// anything else is refused.
pub(crate) fn confine(own: &mut Options, granted: &Options, trust: Trust) -> Result<()> {
    for excess in excesses(&own.clone().or(granted), granted) {
        let message = match &excess {
            Excess::Timeout => {
                own.timeout = granted.timeout;
                continue;
            }
            Excess::Mcp(_) if trust == Trust::JobFile && granted.mcp.is_none() => continue,
            Excess::Access(access) => format!(
                "the job asks for {access} access and has {}",
                granted.access.unwrap_or_default()
            ),
            Excess::Grant(grant) => format!("the job asks to {grant}"),
            Excess::Network => "the job asks for the network".to_owned(),
            Excess::Mcp(Some(name)) if trust == Trust::Stranger => {
                format!("the job asks for the MCP server `{name}`")
            }
            Excess::Setup => "a job cannot name a `setup` command".to_owned(),
            Excess::Check => "a job cannot name a `check` command".to_owned(),
            Excess::Base => "a job cannot choose the `base` that `setup` runs on".to_owned(),
            Excess::Copy => "a job cannot choose the files to `copy`".to_owned(),
            Excess::Repository => "a job cannot name a URL".to_owned(),
            other => format!("the job's `{}` allows more than it has been granted", other.option()),
        };
        return Err(Error::NotPermitted(Problem::new(message).hinting(excess.hint())));
    }
    Ok(())
}

/// One grant serves jobs of every kind, so this takes from a job what was meant for other kinds:
/// the options for a checkout if it has none, and those that judge changes if it can make none.
pub(super) fn leave_out_unneeded(options: &mut Options, granted: &Options) {
    fn unset<T: PartialEq>(own: &mut Option<T>, granted: &Option<T>) {
        if own == granted {
            *own = None;
        }
    }
    if options.workspace != Some(Workspace::Worktree) {
        unset(&mut options.base, &granted.base);
        unset(&mut options.copy, &granted.copy);
        unset(&mut options.setup, &granted.setup);
    }
    // Where no job may write, the check can only be meant for answers.
    if options.access <= Some(Access::Read) && granted.access > Some(Access::Read) {
        unset(&mut options.check, &granted.check);
        unset(&mut options.protect, &granted.protect);
        unset(&mut options.review, &granted.review);
        unset(&mut options.escalate, &granted.escalate);
        unset(&mut options.escalate_effort, &granted.escalate_effort);
    }
}

/// Applies a project's limits.
pub(crate) fn restrict(setup: &Setup, spec: &mut Spec, project: &Project) -> Result<()> {
    restrict_accounts(setup, spec, project)?;
    if let Some(most) = project.access.filter(|most| *most < spec.access()) {
        let file = project.path.display();
        spec.notes.push(format!("{file} lowers access from {} to {most}", spec.access()));
        spec.options.access = Some(most);
    }
    Ok(())
}

/// Keeps a job to the accounts that a project allows.
pub(crate) fn restrict_accounts(setup: &Setup, spec: &mut Spec, project: &Project) -> Result<()> {
    let file = project.path.display();
    if let Some(allowed) = &project.vendors {
        let is_allowed = |name: &String| {
            let vendor = setup.index_of(name).map(|index| setup.accounts[index].vendor());
            allowed.iter().any(|entry| entry == name || Some(entry.as_str()) == vendor)
        };
        let wanted = spec.accounts.join(", ");
        spec.accounts.retain(is_allowed);
        spec.reviewers.retain(is_allowed);
        if spec.accounts.is_empty() {
            refuse!(
                NotPermitted,
                "{file} allows only [{}], which leaves none of: {wanted}",
                allowed.join(", ")
            );
        }
    }
    Ok(())
}
