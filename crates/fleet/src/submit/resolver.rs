//! Lays a job's own options over the caller's, the projects' and the config's.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use fleet_core::{Hint, Options, Workspace, text};
use fleet_process::Owner;

use super::{
    consent::{self, Trust},
    files, folder,
};
use crate::{
    Result,
    config::project::{self, Project},
    error::refuse,
    setup::{Setup, values},
    spec::{Fork, Spec},
};

/// How many jobs deep a job may be, where agents call fleet themselves.
const MAX_NESTING: usize = 3;

/// Resolves jobs that share the same trusted options, reading each project file once.
pub(crate) struct Resolver<'a> {
    setup: &'a Setup,
    /// The options from the command line or the calling program.
    trusted: Options,
    base: PathBuf,
    projects: HashMap<PathBuf, Option<Rc<Project>>>,
    last_site: Option<Site>,
    files_read: BTreeSet<PathBuf>,
    is_for_batch: bool,
    fork: Option<Arc<Fork>>,
}

/// What follows from a job's folder alone. Jobs in a row mostly have the same.
struct Site {
    cwd: PathBuf,
    tree: Option<PathBuf>,
    projects: Vec<Rc<Project>>,
    /// The options of a job that has none of its own, with their files read.
    inherited: Options,
}

impl<'a> Resolver<'a> {
    pub(crate) fn new(setup: &'a Setup, mut trusted: Options) -> Result<Self> {
        if Owner::ancestors(&setup.host).len() >= MAX_NESTING {
            refuse!(
                NotPermitted,
                "this is a job within a job within a job, which is as deep as fleet nests"
            );
        }
        values::check_options(&trusted)?;
        let chosen = trusted.cwd.take().or_else(|| setup.defaults.cwd.clone());
        let base = folder(&setup.host.expand(chosen.unwrap_or_else(|| ".".into())))?;
        let files_read = BTreeSet::new();
        Ok(Self {
            setup,
            trusted,
            base,
            projects: HashMap::new(),
            last_site: None,
            files_read,
            is_for_batch: false,
            fork: None,
        })
    }

    pub(crate) fn for_batch(self) -> Self {
        Self { is_for_batch: true, ..self }
    }

    /// Makes each job a fork, if there is one.
    pub(crate) fn forking(self, fork: Option<Arc<Fork>>) -> Self {
        Self { fork, ..self }
    }

    /// Every project file, and every file that a `system` or a `schema` named.
    pub(crate) fn into_files_read(mut self) -> BTreeSet<PathBuf> {
        self.files_read.extend(self.projects.values().flatten().map(|found| found.path.clone()));
        self.files_read
    }

    /// The folder of jobs that name none.
    pub(crate) fn base(&self) -> &Path {
        &self.base
    }

    /// Resolves a job's `own` options.
    pub(crate) fn resolve(&mut self, own: Options, trust: Trust) -> Result<Spec> {
        let mut spec = self.assemble(own, trust)?;
        self.check(&mut spec)?;
        Ok(spec)
    }

    /// What a job's options were resolved to, if its folder has been deleted since. It cannot run.
    pub(crate) fn resolve_in_gone_folder(
        &mut self,
        mut own: Options,
        trust: Trust,
    ) -> Option<Spec> {
        let cwd = self.base.join(self.setup.host.expand(own.cwd.take()?));
        let nearest = cwd.ancestors().find(|folder| folder.exists())?;
        let rest = cwd.strip_prefix(nearest).ok().filter(|rest| !rest.as_os_str().is_empty())?;
        let mut spec = self.assemble(own, trust).ok()?;
        spec.options.cwd = Some(folder(nearest).ok()?.join(rest));
        Some(spec)
    }

    fn assemble(&mut self, mut own: Options, trust: Trust) -> Result<Spec> {
        let setup = self.setup;
        values::check_options(&own)?;
        let cwd = match own.cwd.take() {
            Some(cwd) if trust == Trust::Stranger => self.inside(&cwd)?,
            Some(cwd) => folder(&self.base.join(setup.host.expand(cwd)))?,
            None => self.base.clone(),
        };
        let confined = trust != Trust::Caller;
        let mut granted = self.trusted.clone().or(&setup.defaults);
        // The config's is a default for jobs that name none, and not a limit.
        granted.timeout = self.trusted.timeout;
        let consented = match &own.prefer {
            Some(prefer) if !confined => Some(prefer.as_slice()),
            _ => granted.prefer.as_deref(),
        };
        let (mut accounts, named) = consent::candidates(setup, consented)?;
        if confined {
            consent::confine(&mut own, &granted, trust)?;
            accounts = consent::narrow(setup, accounts, own.prefer.as_deref())?;
        }
        self.files_read.extend(files::load(&mut own, &setup.host, &cwd, confined)?);

        let Site { cwd, tree, projects, inherited } = self.site(cwd)?;
        let mut options = own.or(inherited);
        let tree = tree.clone();
        options.cwd = Some(cwd.clone());

        let accounts =
            accounts.into_iter().map(|index| setup.accounts[index].name.clone()).collect();
        let mut spec = Spec {
            options,
            accounts,
            reviewers: Vec::new(),
            named,
            tree,
            pinned: None,
            line_endings: None,
            notes: Vec::new(),
            fork: None,
            past_folders: BTreeSet::new(),
        };
        projects.iter().try_for_each(|project| consent::restrict(setup, &mut spec, project))?;
        if trust == Trust::Stranger {
            consent::leave_out_unneeded(&mut spec.options, &self.trusted);
        }
        if let Some(fork) = self.fork.clone() {
            self.bind_to(&mut spec, fork.folders.clone())?;
            spec.fork = Some(fork);
        }
        Ok(spec)
    }

    /// Keeps `spec` to the accounts that may see the `folders` that its conversation has worked in.
    /// It holds what it saw there, wherever it goes on.
    pub(crate) fn bind_to(
        &mut self,
        spec: &mut Spec,
        mut folders: BTreeSet<PathBuf>,
    ) -> Result<()> {
        folders.remove(spec.cwd());
        for folder in &folders {
            for project in self.projects_above(folder)? {
                consent::restrict_accounts(self.setup, spec, &project)?;
            }
        }
        spec.past_folders = folders;
        Ok(())
    }

    /// The real path of `cwd`, if that is the base folder or one below it.
    fn inside(&self, cwd: &Path) -> Result<PathBuf> {
        match folder(&self.base.join(self.setup.host.expand(cwd))) {
            Ok(real) if real.starts_with(&self.base) || self.setup.is_in_simulation(&real) => {
                Ok(real)
            }
            // One message for both, which does not tell what exists outside.
            _ => refuse!(
                NotPermitted(Hint::Folder),
                "{} is not a folder inside {}",
                cwd.display(),
                self.base.display()
            ),
        }
    }

    fn site(&mut self, cwd: PathBuf) -> Result<&Site> {
        let last = match self.last_site.take() {
            Some(last) if last.cwd == cwd => return Ok(self.last_site.insert(last)),
            last => last,
        };
        let setup = self.setup;
        let projects = self.projects_above(&cwd)?;
        let are_same = |others: &[Rc<Project>]| {
            others.iter().map(Rc::as_ptr).eq(projects.iter().map(Rc::as_ptr))
        };
        let inherited = match last {
            Some(last) if are_same(&last.projects) => last.inherited,
            _ => {
                let layers = projects.iter().map(|project| &project.defaults);
                let mut inherited =
                    layers.chain([&setup.defaults]).fold(self.trusted.clone(), Options::or);
                self.files_read.extend(files::load(
                    &mut inherited,
                    &setup.host,
                    &self.base,
                    false,
                )?);
                inherited
            }
        };
        let tree = crate::workspace::tree_of(&cwd);
        Ok(self.last_site.insert(Site { cwd, tree, projects, inherited }))
    }

    /// The project files that apply in `cwd`, nearest first. A worktree lacks those that are not
    /// committed, so its origin's apply too.
    fn projects_above(&mut self, cwd: &Path) -> Result<Vec<Rc<Project>>> {
        let mut found = Vec::new();
        let places = crate::workspace::counterparts(cwd);
        let mut seen = HashSet::new();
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
        self.check_checkout(spec)?;
        spec.notes.extend(super::patterns::notes_on_slips(spec, &self.setup.defaults));
        super::standards::check_options(self.setup, spec, self.is_for_batch)?;
        if let Some(simulation) = &self.setup.simulation {
            return super::simulated::adapt(self.setup, &simulation.folder, spec);
        }
        spec.options.mcp.iter().flatten().try_for_each(|name| self.check_server(name, spec.cwd()))
    }

    /// The options for a checkout may be defaults, but a job that has none must not ask for them.
    fn check_checkout(&self, spec: &mut Spec) -> Result<()> {
        if spec.workspace() == Workspace::Worktree {
            return Ok(());
        }
        let options = &mut spec.options;
        let defaults = &self.setup.defaults;
        let asked = [
            ("base", options.base.take().is_some_and(|it| Some(it) != defaults.base)),
            (
                "copy",
                options.copy.take().is_some_and(|it| !it.is_empty() && Some(it) != defaults.copy),
            ),
            (
                "setup",
                options.setup.take().is_some_and(|it| !it.is_empty() && Some(it) != defaults.setup),
            ),
        ];
        if let Some((name, _)) = asked.into_iter().find(|(_, is_asked)| *is_asked) {
            refuse!(Input(Hint::Workspace(Workspace::Worktree)), "`{name}` needs a worktree");
        }
        Ok(())
    }

    /// Most vendors would go on without a server that cannot start, and say nothing.
    fn check_server(&self, name: &str, cwd: &Path) -> Result<()> {
        let server = &self.setup.mcp[name];
        let mut host = self.setup.host.clone();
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
