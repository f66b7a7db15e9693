//! Turns what a caller asked for into a job that is complete, checked and consented to.

pub(crate) mod consent;
pub(crate) mod files;
pub(crate) mod values;

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use fleet_core::{Access, FailureKind, Options, Workspace, text};
use fleet_vendors::{VENDORS, process::Owner};
use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    builder::Setup,
    config::project::{self, Project},
    error::refuse,
};

/// The longest prompt. Some vendors take no more on their stdin.
pub const MAX_PROMPT_BYTES: usize = 10_000_000;
/// How many jobs deep a job may be, where agents call fleet themselves.
const MAX_NESTING: usize = 3;
const DEFAULT_TIMEOUT: Duration = Duration::from_hours(1);

/// A job's options with every layer applied. Many jobs share one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spec {
    /// `cwd` is absolute, and `system` and `schema` hold their content and no file's name.
    pub(crate) options: Options,
    /// The accounts that may see the job, in order of preference.
    pub(crate) accounts: Vec<String>,
    /// Those of them that the user named, which consents to their bills.
    pub(crate) named: Vec<String>,
    /// The top of the git working tree that holds `cwd`.
    pub(crate) tree: Option<PathBuf>,
    pub(crate) notes: Vec<String>,
}

impl Spec {
    pub(crate) fn cwd(&self) -> &Path {
        self.options.cwd.as_deref().unwrap_or(Path::new("."))
    }

    pub(crate) fn access(&self) -> Access {
        self.options.access.unwrap_or_default()
    }

    pub(crate) fn workspace(&self) -> Workspace {
        self.options.workspace.unwrap_or_default()
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.options.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// The folder that the job may write in while other jobs can see it.
    pub(crate) fn written_tree(&self) -> Option<&Path> {
        let local = self.workspace() != Workspace::Worktree && self.options.repository.is_none();
        (local && self.access() > Access::Read).then(|| self.tree.as_deref().unwrap_or(self.cwd()))
    }

    /// The folder that the job must be the only one to write in.
    pub(crate) fn exclusive_tree(&self) -> Option<&Path> {
        self.written_tree().filter(|_| self.workspace() == Workspace::Exclusive)
    }
}

/// Resolves jobs that share the same trusted options, reading each project file once.
pub(crate) struct Resolver<'a> {
    setup: &'a Setup,
    /// The options from the command line or the calling program.
    trusted: Options,
    base: PathBuf,
    projects: HashMap<PathBuf, Option<Rc<Project>>>,
}

impl<'a> Resolver<'a> {
    pub(crate) fn new(setup: &'a Setup, mut trusted: Options) -> Result<Self> {
        if Owner::ancestors(&setup.host).len() >= MAX_NESTING {
            refuse!("this is a job within a job within a job, which is as deep as fleet nests");
        }
        values::check_options(&trusted)?;
        let chosen = trusted.cwd.take().or_else(|| setup.defaults.cwd.clone());
        let base = folder(&setup.host.expand(chosen.unwrap_or_else(|| ".".into())))?;
        Ok(Self { setup, trusted, base, projects: HashMap::new() })
    }

    /// The folder of jobs that name none.
    pub(crate) fn base(&self) -> &Path {
        &self.base
    }

    /// Resolves a job's `own` options. If they are `confined`, they can only narrow the trusted ones.
    pub(crate) fn resolve(&mut self, mut own: Options, confined: bool) -> Result<Spec> {
        let setup = self.setup;
        values::check_options(&own)?;
        let cwd = match own.cwd.take() {
            Some(cwd) => folder(&self.base.join(setup.host.expand(cwd)))?,
            None => self.base.clone(),
        };
        let granted = self.trusted.clone().or(&setup.defaults);
        let consented = own.prefer.as_ref().filter(|_| !confined).or(granted.prefer.as_ref());
        let (mut accounts, named) = consent::candidates(setup, consented.map(Vec::as_slice))?;
        if confined {
            consent::confine(&own, &granted)?;
            accounts = consent::narrow(setup, accounts, own.prefer.as_deref())?;
        }
        files::load(&mut own, &setup.host, &cwd, confined)?;

        let projects = self.projects_above(&cwd)?;
        let layers = projects.iter().map(|project| &project.defaults).chain([&setup.defaults]);
        let mut inherited = layers.fold(self.trusted.clone(), Options::or);
        files::load(&mut inherited, &setup.host, &self.base, false)?;
        let mut options = own.or(&inherited);
        let tree = crate::workspace::tree_of(&cwd);
        options.cwd = Some(cwd);

        let accounts =
            accounts.into_iter().map(|index| setup.accounts[index].name.clone()).collect();
        let mut spec = Spec { options, accounts, named, tree, notes: Vec::new() };
        projects.iter().try_for_each(|project| consent::restrict(setup, &mut spec, project))?;
        self.check(&mut spec)?;
        Ok(spec)
    }

    /// Resolves the options of a caller that is not trusted. They are confined as a job file's are,
    /// and also to the base folder, the granted timeout and the MCP servers granted by name.
    pub(crate) fn resolve_untrusted(&mut self, mut own: Options) -> Result<Spec> {
        own.cwd = own.cwd.map(|cwd| self.inside(&cwd)).transpose()?;
        own.timeout = own.timeout.map(|own| own.min(self.trusted.timeout.unwrap_or(own)));
        let granted = self.trusted.mcp.as_ref().or(self.setup.defaults.mcp.as_ref());
        let is_granted = |name: &String| granted.is_some_and(|granted| granted.contains(name));
        if let Some(name) = own.mcp.iter().flatten().find(|name| !is_granted(name)) {
            refuse!("the job asks for the MCP server `{name}`; grant it with `--mcp {name}`");
        }
        self.resolve(own, true)
    }

    /// The real path of `cwd`, if that is the base folder or one below it.
    fn inside(&self, cwd: &Path) -> Result<PathBuf> {
        match folder(&self.base.join(self.setup.host.expand(cwd))) {
            Ok(real) if real.starts_with(&self.base) => Ok(real),
            // One message for both, which does not tell what exists outside.
            _ => refuse!(
                "{} is not a folder inside {}; `--cwd` grants another",
                cwd.display(),
                self.base.display()
            ),
        }
    }

    /// The project files that apply in `cwd`, nearest first. A worktree lacks those that are not
    /// committed, so its origin's apply too.
    fn projects_above(&mut self, cwd: &Path) -> Result<Vec<Rc<Project>>> {
        let mut found = Vec::new();
        let (places, mut seen) = (crate::workspace::counterparts(cwd), HashSet::new());
        let folders = places.iter().flat_map(|place| place.ancestors());
        for folder in folders.filter(|folder| seen.insert(*folder) && folder.is_dir()) {
            if !self.projects.contains_key(folder) {
                self.projects.insert(folder.to_owned(), project::load(folder)?.map(Rc::new));
            }
            found.extend(self.projects[folder].clone());
        }
        Ok(found)
    }

    fn check(&self, spec: &mut Spec) -> Result<()> {
        let known: Vec<&str> = self.setup.mcp.keys().map(String::as_str).collect();
        match spec.options.mcp.iter().flatten().find(|name| !known.contains(&name.as_str())) {
            Some(name) if known.is_empty() => refuse!("the config has no [mcp.{name}] server"),
            Some(name) => refuse!("{}", text::unknown("MCP server", name, &known)),
            None => {}
        }
        if spec.workspace() == Workspace::Worktree && spec.tree.is_none() {
            refuse!(
                "a worktree needs a git repository, and {} is not in one",
                spec.cwd().display()
            );
        }
        if self.setup.simulation.is_some() {
            // A simulation leaves no branch behind, and its made-up answers fit no schema.
            spec.options.workspace = Some(Workspace::Shared);
            (spec.tree, spec.options.schema) = (None, None);
            return Ok(());
        }
        spec.options.mcp.iter().flatten().try_for_each(|name| self.check_server(name, spec.cwd()))
    }

    /// Most vendors would go on without a server that cannot start, and say nothing.
    fn check_server(&self, name: &str, cwd: &Path) -> Result<()> {
        let (server, mut host) = (&self.setup.mcp[name], self.setup.host.clone());
        if let Some(path) = server.env.get("PATH") {
            Arc::make_mut(&mut host.env).insert("PATH".into(), path.into());
        }
        let command = &server.command;
        let is_path = command.contains(std::path::is_separator) && !command.starts_with('~');
        let program = if is_path { cwd.join(command) } else { command.into() };
        if host.find_program(&program.to_string_lossy()).is_none() {
            refuse!(
                "the program `{command}` was not found; install it, or correct `command` in [mcp.{name}]"
            );
        }
        Ok(())
    }
}

/// The accounts that `names` mean, or all that the user set up if it is empty.
pub(crate) fn accounts_named(setup: &Setup, names: &[String]) -> Result<Vec<usize>> {
    Ok(consent::candidates(setup, Some(names).filter(|names| !names.is_empty()))?.0)
}

pub(crate) fn check_prompt(prompt: &str) -> Result<()> {
    if prompt.trim().is_empty() {
        refuse!("the prompt is empty");
    }
    if prompt.len() > MAX_PROMPT_BYTES {
        refuse!("the prompt is over the limit of 10 MB; name a file in it instead");
    }
    Ok(())
}

pub(crate) fn folder(path: &Path) -> Result<PathBuf> {
    match dunce::canonicalize(path) {
        Ok(folder) if folder.is_dir() => Ok(folder),
        Ok(_) => refuse!("{} is not a folder", path.display()),
        Err(error) => refuse!("cannot work in {}: {error}", path.display()),
    }
}

/// The error for a fleet with no account, which says what could be one.
fn nothing_set_up(setup: &Setup) -> Error {
    let installed = VENDORS.iter().filter(|vendor| vendor.installed(&setup.host).is_some());
    let installed: Vec<&str> = installed.map(|vendor| vendor.name).collect();
    let config = crate::config_path(&setup.host);
    let advice = match installed.first() {
        Some(first) if config.exists() => format!(
            "Found {}: add a line such as `[accounts.{first}]` to {}, or pass `--prefer {first}`",
            installed.join(", "),
            config.display()
        ),
        Some(first) => format!(
            "Found {}: run `fleet init` to choose among them, or name one with `--prefer {first}`",
            installed.join(", ")
        ),
        None => {
            let programs: Vec<_> = VENDORS.iter().filter_map(|vendor| vendor.program).collect();
            format!(
                "None of {} is on the PATH: install one and run `fleet init`, or try `--simulate`",
                programs.join(", ")
            )
        }
    };
    Error::Unavailable(FailureKind::NotInstalled.because("no account is set up").advise(advice))
}
