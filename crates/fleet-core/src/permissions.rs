//! The one rule for whether a job's options are no wider than others.

use crate::{Access, Budget, Grant, Hint, Options, Workspace};

/// A way in which a job's options go beyond a limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Excess {
    /// It has this access.
    Access(Access),
    /// It has this grant.
    Grant(Grant),
    /// Its commands have the network.
    Network,
    /// It has another built-in tool.
    Tools,
    /// It has this MCP server, or else all of the vendor's own.
    Mcp(Option<String>),
    /// It names another hosted repository.
    Repository,
    /// It shares its tree with more jobs.
    Workspace,
    /// It starts on a fuller window.
    Ceiling,
    /// It can spend more.
    Budget,
    /// It can run for longer.
    Timeout,
    /// It chooses the commit whose scripts `setup` runs.
    Base,
    /// It gets other untracked files.
    Copy,
    /// It names another command.
    Setup,
    /// It names another check, or none.
    Check,
    /// It leaves a protected path open.
    Protect,
    /// It has other criteria for its review, or none.
    Review,
    /// It can ask for more repairs.
    Repairs,
}

impl Excess {
    /// Whether it concerns what the agent can do, and not how much or where.
    pub fn is_power(&self) -> bool {
        matches!(
            self,
            Self::Access(_) | Self::Grant(_) | Self::Network | Self::Tools | Self::Mcp(_)
        )
    }

    /// The option's name.
    pub fn option(&self) -> &'static str {
        match self {
            Self::Access(_) => "access",
            Self::Grant(_) => "grant",
            Self::Network => "network",
            Self::Tools => "tools",
            Self::Mcp(_) => "mcp",
            Self::Repository => "repository",
            Self::Workspace => "workspace",
            Self::Ceiling => "ceiling",
            Self::Budget => "budget",
            Self::Timeout => "timeout",
            Self::Base => "base",
            Self::Copy => "copy",
            Self::Setup => "setup",
            Self::Check => "check",
            Self::Protect => "protect",
            Self::Review => "review",
            Self::Repairs => "repairs",
        }
    }

    /// How whoever set the limit could allow it.
    pub fn hint(&self) -> Option<Hint> {
        match self {
            Self::Access(access) => Some(Hint::AllowAccess(*access)),
            Self::Grant(grant) => Some(Hint::Grant(*grant)),
            Self::Network => Some(Hint::Network),
            Self::Mcp(name) => name.clone().map(Hint::Mcp),
            Self::Repository => Some(Hint::Repository),
            _ => None,
        }
    }
}

/// Every way in which a job with `options` goes beyond one with `limit`.
///
/// Accounts and folders are left to the caller, since only it can tell what their names mean.
pub fn excesses(options: &Options, limit: &Options) -> Vec<Excess> {
    // No `..`, so that a new option does not compile until someone has decided about it.
    let Options {
        access,
        grant,
        network,
        tools,
        mcp,
        repository,
        workspace,
        ceiling,
        budget,
        timeout,
        base,
        copy,
        setup,
        check,
        protect,
        review,
        repairs,
        escalate: _,
        escalate_effort: _,
        prefer: _,
        cwd: _,
        strategy: _,
        model: _,
        effort: _,
        system: _,
        system_text: _,
        schema: _,
        priority: _,
    } = options;

    let mut found = Vec::new();
    let access = access.unwrap_or_default();
    if access > limit.access.unwrap_or_default() {
        found.push(Excess::Access(access));
    }
    if *grant > limit.grant {
        found.extend(grant.map(Excess::Grant));
    }
    // `full` has the network anyway.
    let has_network = limit.network == Some(true) || limit.access == Some(Access::Full);
    if *network == Some(true) && !has_network {
        found.push(Excess::Network);
    }
    if exceeds(tools, &limit.tools, |own, most| own.iter().any(|tool| !most.contains(tool))) {
        found.push(Excess::Tools);
    }
    match mcp {
        Some(names) => {
            let other = names.iter().find(|&name| !limit.mcp.iter().flatten().any(|it| it == name));
            found.extend(other.map(|name| Excess::Mcp(Some(name.clone()))));
        }
        None if limit.mcp.is_some() => found.push(Excess::Mcp(None)),
        None => {}
    }
    if repository.is_some() && *repository != limit.repository {
        found.push(Excess::Repository);
    }
    if limit
        .workspace
        .is_some_and(|least| isolation(workspace.unwrap_or_default()) < isolation(least))
    {
        found.push(Excess::Workspace);
    }
    if exceeds(ceiling, &limit.ceiling, |own, most| own > most) {
        found.push(Excess::Ceiling);
    }
    if exceeds(budget, &limit.budget, spends_more) {
        found.push(Excess::Budget);
    }
    if exceeds(timeout, &limit.timeout, |own, most| own > most) {
        found.push(Excess::Timeout);
    }
    let runs_command = setup.as_ref().is_some_and(|command| !command.is_empty());
    if runs_command && *setup != limit.setup {
        found.push(Excess::Setup);
    }
    // `setup` has the network and credentials, which are not for the scripts of just any commit.
    if runs_command && *base != limit.base {
        found.push(Excess::Base);
    }
    // Leaving out a pattern that begins with `!` brings more files, so only all or none will do.
    if copy.as_ref().is_some_and(|patterns| !patterns.is_empty()) && *copy != limit.copy {
        found.push(Excess::Copy);
    }

    if check.as_deref().unwrap_or_default() != limit.check.as_deref().unwrap_or_default() {
        found.push(Excess::Check);
    }
    let is_open = |pattern| !protect.iter().flatten().any(|own| own == pattern);
    if limit.protect.iter().flatten().any(is_open) {
        found.push(Excess::Protect);
    }
    if limit.review.as_ref().is_some_and(|criteria| !criteria.is_empty()) && *review != limit.review
    {
        found.push(Excess::Review);
    }
    let usual = Options::DEFAULT_REPAIRS;
    if repairs.unwrap_or(usual) > limit.repairs.unwrap_or(usual) {
        found.push(Excess::Repairs);
    }
    found
}

/// Compares two values, of which one that is not set is without limit.
fn exceeds<T>(own: &Option<T>, most: &Option<T>, is_more: impl Fn(&T, &T) -> bool) -> bool {
    match (own, most) {
        (Some(own), Some(most)) => is_more(own, most),
        (None, Some(_)) => true,
        (_, None) => false,
    }
}

fn spends_more(own: &Budget, most: &Budget) -> bool {
    match (own, most) {
        (Budget::Tokens(own), Budget::Tokens(most)) => own > most,
        (Budget::Usd(own), Budget::Usd(most)) => own > most,
        // Tokens and dollars cannot be compared.
        _ => true,
    }
}

fn isolation(workspace: Workspace) -> u8 {
    match workspace {
        Workspace::Shared => 0,
        Workspace::Exclusive => 1,
        Workspace::Worktree => 2,
    }
}
