//! One account's Cursor CLI: how to start it, and what it says without being sent a prompt.
//!
//! Nothing here depends on the transport that carries a turn.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    time::Duration,
};

use fleet_core::{
    Access, Billing, Catalog, Failure, FailureKind, Hint, Tool,
    adapter::{Conversation, Launch, Login, Turn},
    text,
};
use fleet_process::{Captured, Process, paths::resolve, suspension::timeout};
use serde::Deserialize;
use tokio::sync::{Mutex, OnceCell};

use super::{
    account::{self, CONFIG_DIR, DATA_DIR, SignIn},
    build::{self, Build},
    chat::{self, Place},
    errors,
    home::Mirror,
    models::{self, AUTO},
    notes::Notebook,
    project,
    quota::Plan,
    rules::Rules,
    state::{self, Memo},
    trust,
};
use crate::Profile;

/// Keeps a repository's `.cursor/cli.json` from replacing the permission rules.
const NO_PROJECT_CONFIGS: &str = "--disable-project-configs";
const HEADLESS: [(&str, &str); 3] =
    [("NO_COLOR", "1"), ("FORCE_COLOR", "0"), ("NO_OPEN_BROWSER", "1")];
const PROBE_PATIENCE: Duration = Duration::from_secs(45);
/// A job may be waiting for the reading that `about` stands in for.
const PLAN_PATIENCE: Duration = Duration::from_secs(15);
const LISTING_LIFETIME: Duration = Duration::from_hours(24);

pub(crate) struct Cli {
    pub(crate) profile: Profile,
    catalog: OnceCell<Catalog>,
    /// Held while the program is looked for, so that jobs which start together ask its version once.
    finding: Mutex<()>,
}

/// Who answers when the agent asks for leave.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Attendance {
    Nobody,
    Person,
}

/// What `about` prints. Any of it can be null.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct About {
    cli_version: Option<String>,
    user_email: Option<String>,
    subscription_tier: Option<String>,
}

/// A launch that is ready for a transport's own arguments.
pub(crate) struct Prepared {
    pub(crate) launch: Launch,
    /// The config folder that holds the conversation, which need not be the launch's own.
    pub(super) chat_home: PathBuf,
    resumed: Option<Conversation>,
    /// Where a conversation that begins in this launch is kept.
    place: Place,
    notebook: Notebook,
    build: Build,
    hidden_flags: Vec<&'static str>,
}

impl Prepared {
    /// The handle by which the conversation `id` of this launch is continued.
    pub(crate) fn handle(&self, id: String) -> Conversation {
        let Some(resumed) = self.resumed.as_ref().filter(|resumed| resumed.id == id) else {
            return self.place.handle(id);
        };
        match Place::of(resumed) {
            Some(place) => Place { empty: false, ..place }.handle(id),
            None => Conversation::new(id),
        }
    }

    /// Corrects the kind of a call that writes Cursor's own notes or plans.
    pub(crate) fn relabel(&self, tool: &mut Tool) {
        self.notebook.relabel(tool);
    }
}

impl Cli {
    pub(crate) fn new(profile: Profile) -> Self {
        Self { profile, catalog: OnceCell::new(), finding: Mutex::default() }
    }

    /// Sets up the program, sign-in, config folder and rules for `turn`.
    ///
    /// The only arguments are hidden flags: the one that guards the rules, and those of `optional`
    /// that the build takes. When the run fails, ask [`drops_a_flag`](Self::drops_a_flag).
    pub(crate) async fn prepare(
        &self,
        turn: &Turn,
        attendance: Attendance,
        optional: &[&'static str],
    ) -> Result<Prepared, Failure> {
        let profile = &self.profile;
        turn.resume.iter().try_for_each(|chat| chat::vet_id(&chat.id))?;
        self.vet_trust(turn)?;
        if attendance == Attendance::Nobody {
            project::vet(profile, turn).await?;
        }
        let mut launch = self.find(&turn.cwd).await?;
        let build = Build::of(&launch);
        let mut denied = paths_to_deny(turn);
        let data_dir = self.sign_in(launch.envs(&turn.env))?;
        self.mirror_home(&mut launch, &mut denied)?;
        profile.host.record_user_env(&mut launch, &account::VARIABLES);

        let mut rules = Rules::gather(profile, Some(&turn.cwd), &denied)?;
        if attendance == Attendance::Nobody {
            rules.keep_to(turn.access);
        }
        let wanted = [NO_PROJECT_CONFIGS].iter().chain(optional).copied();
        let hidden_flags: Vec<_> = wanted.filter(|flag| build.takes(&profile.host, flag)).collect();
        if !hidden_flags.contains(&NO_PROJECT_CONFIGS) {
            rules.vet_project(turn.access)?;
        }
        let config_dir = rules.install(profile)?;
        launch.args(&hidden_flags).env(CONFIG_DIR, &config_dir);

        let mut chat_home = config_dir.clone();
        if let Some(chat) = &turn.resume {
            chat_home = match Place::of(chat) {
                Some(place) => place.config_dir,
                None => account::user_config_dir(profile),
            };
            chat::link(chat, &chat_home, &config_dir, &turn.cwd)?;
        }
        let own_folders = vec![data_dir, config_dir.clone(), self.home_of(&launch).join(".cursor")];
        Ok(Prepared {
            launch,
            chat_home,
            resumed: turn.resume.clone(),
            place: Place { config_dir, cwd: turn.cwd.clone(), empty: false },
            notebook: Notebook::new(&turn.cwd, own_folders),
            build,
            hidden_flags,
        })
    }

    /// Whether `failure` is the build refusing a hidden flag. If so, prepare and run again.
    pub(crate) fn drops_a_flag(&self, prepared: &Prepared, failure: &Failure) -> bool {
        let host = &self.profile.host;
        let refused = |flag: &&&str| failure.message.contains(&format!("unknown option '{flag}'"));
        prepared.hidden_flags.iter().find(refused).is_some_and(|flag| {
            prepared.build.refused(host, flag);
            // If that could not be recorded, another try would only repeat this one.
            !prepared.build.takes(host, flag)
        })
    }

    /// A prepared launch, with the user's own choice of colours and browser.
    pub(super) fn for_a_terminal(&self, prepared: &Prepared) -> Launch {
        let mut launch = prepared.launch.clone();
        for (name, _) in HEADLESS {
            match self.profile.var(name) {
                Some(value) => launch.env.insert(name.into(), value.into()),
                None => launch.env.remove(OsStr::new(name)),
            };
        }
        launch
    }

    /// Whether the account vouches for every job's folder.
    pub(crate) fn trusts(&self) -> bool {
        self.profile.settings.trust.unwrap_or(true)
    }

    /// Reads the account's models, or makes a guess that says why it could not.
    pub(crate) async fn models(&self) -> Catalog {
        match self.list_models().await {
            Ok(catalog) if !catalog.models.is_empty() => catalog,
            Ok(_) => models::fallback("Cursor lists no models for this account".to_owned()),
            Err(failure) => models::fallback(failure.message),
        }
    }

    /// The id to pass for the turn's model and effort, and a note if it may not be what was meant.
    pub(crate) async fn choose_model(
        &self,
        turn: &Turn,
    ) -> Result<(String, Option<String>), Failure> {
        let name = turn.model.as_deref().unwrap_or(AUTO);
        if name.is_empty() || name.starts_with('-') {
            return Err(FailureKind::Model
                .because(format!("{name:?} is not a model id"))
                .hinting(Hint::ListModels));
        }
        let carried = models::describe(name).effort;
        let effort = turn.effort.as_deref().filter(|effort| carried.as_deref() != Some(effort));
        let no_effort =
            |effort| format!("Cursor has no `{name}` at {effort} effort; it ran as it is");
        if name == AUTO {
            return Ok((name.to_owned(), effort.map(no_effort)));
        }
        let catalog = match (self.recent_catalog(), effort) {
            (Some(recent), _) => recent,
            (None, Some(_)) if !name.contains('[') => {
                let fetched = self.catalog.get_or_try_init(|| self.list_models()).await;
                fetched.cloned().unwrap_or_default()
            }
            (None, _) => Catalog::default(),
        };
        Ok(match catalog.find(name, effort) {
            Some(model) => {
                let missed = effort.filter(|effort| model.effort.as_deref() != Some(effort));
                (model.id.clone(), missed.map(no_effort))
            }
            None if catalog.models.is_empty() && !name.contains('[') => {
                (name.to_owned(), effort.map(no_effort))
            }
            None => {
                let account = Some(&*self.profile.settings.name).filter(|name| !name.is_empty());
                let account = account.unwrap_or("Cursor");
                let note =
                    format!("`{name}` is not in {account}'s catalog, and was passed on as it is");
                (name.to_owned(), Some(note))
            }
        })
    }

    /// Checks the sign-in by listing models, since `status` calls an expired login a success.
    pub(crate) async fn login(&self) -> Result<Login, Failure> {
        let (listed, about) = tokio::join!(self.list_models(), self.about());
        listed?;
        let About { cli_version, user_email, .. } = about.unwrap_or_default();
        let by_key = matches!(SignIn::of(&self.profile)?, SignIn::Key(_));
        Ok(Login {
            identity: user_email.or_else(|| by_key.then(|| "an API key".to_owned())),
            version: cli_version,
            billing: Some(Billing::Plan),
        })
    }

    /// The plan as the CLI states it. The CLI can read a login that fleet cannot.
    pub(crate) async fn plan(&self) -> Plan {
        let about = timeout(PLAN_PATIENCE, self.about()).await.ok().flatten();
        Plan::named(about.and_then(|about| about.subscription_tier))
    }

    async fn about(&self) -> Option<About> {
        let printed = self.probe(&["about", "--format", "json"]).await.ok()?;
        serde_json::from_str(&printed.stdout).ok()
    }

    async fn find(&self, cwd: &Path) -> Result<Launch, Failure> {
        let _turn = self.finding.lock().await;
        build::find(&self.profile, cwd).await
    }

    pub(super) async fn create_chat(&self, cwd: &Path) -> Result<Conversation, Failure> {
        let mut launch = self.find(cwd).await?;
        let config_dir = self.without_a_turn(&mut launch)?;
        let printed = self.capture(launch.arg("create-chat")).await?;
        let id = printed.stdout.trim();
        if !printed.status.success() || chat::vet_id(id).is_err() {
            return Err(self.explain("create-chat", &printed));
        }
        Ok(Place { config_dir, cwd: cwd.to_owned(), empty: true }.handle(id.to_owned()))
    }

    async fn list_models(&self) -> Result<Catalog, Failure> {
        let printed = self.probe(&["models"]).await?;
        let catalog = models::parse(&printed.stdout).filter(|_| printed.status.success());
        let catalog = catalog.ok_or_else(|| self.explain("models", &printed))?;
        self.listing().keep(&printed.stdout, LISTING_LIFETIME);
        Ok(catalog)
    }

    /// The last list that any process read, which spares a turn the seconds that reading takes.
    fn recent_catalog(&self) -> Option<Catalog> {
        models::parse(&self.listing().recall()?.1)
    }

    fn listing(&self) -> Memo<'_> {
        Memo::at(&self.profile.host, state::account_dir(&self.profile).join("models"))
    }

    async fn probe(&self, args: &[&str]) -> Result<Captured, Failure> {
        let mut launch = self.find(&self.profile.neutral_dir()?).await?;
        self.without_a_turn(&mut launch)?;
        self.capture(launch.args(args)).await
    }

    async fn capture(&self, launch: &Launch) -> Result<Captured, Failure> {
        Process::capture(&self.profile.host, launch, PROBE_PATIENCE).await
    }

    /// Sets up a launch that runs no agent, and gives its config folder.
    fn without_a_turn(&self, launch: &mut Launch) -> Result<PathBuf, Failure> {
        let config_dir = Rules::gather(&self.profile, None, &[])?.install(&self.profile)?;
        self.sign_in(launch.env(CONFIG_DIR, &config_dir))?;
        Ok(config_dir)
    }

    fn explain(&self, command: &str, printed: &Captured) -> Failure {
        let said = format!("{}\n{}", printed.stderr, console::strip_ansi_codes(&printed.stdout));
        errors::classify(&self.profile, &said, "").unwrap_or_else(|| {
            let (status, said) = (printed.status, text::clip(said.trim(), 300));
            FailureKind::Protocol
                .because(format!("`cursor-agent {command}` gave no answer ({status}): {said}"))
                .advise("Run it yourself to see why")
        })
    }

    /// Has `launch` use the account's sign-in, and gives its data folder.
    fn sign_in(&self, launch: &mut Launch) -> Result<PathBuf, Failure> {
        let profile = &self.profile;
        SignIn::of(profile)?.apply(profile, launch);
        // `--trust` is recorded in the data folder, where it would outlast the job for the user too.
        let data_dir = match self.trusts() {
            true => profile.private_dir(state::account_dir(profile).join("data"))?,
            false => account::user_data_dir(profile),
        };
        launch.env(DATA_DIR, &data_dir);
        launch.env.extend(HEADLESS.map(|(name, value)| (name.into(), value.into())));
        Ok(data_dir)
    }

    fn home_of(&self, launch: &Launch) -> PathBuf {
        let home = launch.env.get(OsStr::new("HOME"));
        home.map_or_else(|| self.profile.host.home.clone(), PathBuf::from)
    }

    fn mirror_home(&self, launch: &mut Launch, denied: &mut Vec<PathBuf>) -> Result<(), Failure> {
        if let Some(mirror) = Mirror::of(&self.profile, self.home_of(launch))? {
            denied.extend(Vec::from_iter(denied.iter().filter_map(|path| mirror.alias(path))));
            launch.env("HOME", mirror.folder);
        }
        Ok(())
    }

    /// `--force` passes Cursor's trust gate too, so for `full` access the gate is kept here.
    fn vet_trust(&self, turn: &Turn) -> Result<(), Failure> {
        let forced = turn.access == Access::Full;
        if self.trusts() || !forced || trust::is_trusted(&self.profile, &turn.cwd) {
            return Ok(());
        }
        Err(FailureKind::Invalid
            .because(format!("you have not told Cursor to trust {}", turn.cwd.display()))
            .advise(errors::TRUST_ADVICE))
    }
}

/// Each path, and where it leads. Cursor matches a read's path as written, and a write's real one.
///
/// A deny rule has no exceptions, so a folder that holds the job's own is left out.
fn paths_to_deny(turn: &Turn) -> Vec<PathBuf> {
    let real = |path: &Path| resolve(path).map(|real| dunce::simplified(&real).to_owned());
    let cwd = real(&turn.cwd).unwrap_or_else(|| turn.cwd.clone());
    let mut all = Vec::new();
    for given in &turn.deny {
        let real = real(given).unwrap_or_else(|| given.clone());
        if !cwd.starts_with(&real) {
            all.extend([given.clone(), real]);
        }
    }
    all
}
