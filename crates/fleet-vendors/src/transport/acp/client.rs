//! An account's agents, and the choice of one for each turn.

use std::{collections::BTreeSet, time::Duration};

use fleet_core::{
    Catalog, Failure, FailureKind, Model,
    adapter::{Answer, Launch, Login, Progress, Reporter, Turn},
};
use fleet_process::{confine, paths::require_folder, suspension::timeout};

use super::{
    agent::Agent,
    dialect::{Dialect, Quirks, Setup, Sharing},
    session::Session,
};
use crate::transport::pool::{Checkout, Lifespan, Pool, Reusable};

const PROBE_LIMIT: Duration = Duration::from_mins(1);

/// The running agents of one account.
pub(crate) struct Client {
    quirks: &'static Quirks,
    shared: Pool<Launch, Agent>,
    exclusive: Pool<Launch, Agent>,
}

/// What an agent says of itself when it opens a session.
pub(crate) struct Probe {
    pub(crate) catalog: Catalog,
    pub(crate) login: Login,
}

impl Client {
    pub(crate) fn new(quirks: &'static Quirks) -> Self {
        let exclusive = Pool::new(Lifespan { at_once: 1, ..quirks.lifespan });
        Self { quirks, shared: Pool::new(quirks.lifespan), exclusive }
    }

    pub(crate) async fn run(
        &self,
        dialect: &dyn Dialect,
        setup: Setup,
        turn: &Turn,
        reporter: &Reporter,
    ) -> Result<Answer, Failure> {
        // Some agents accept any folder, and others' errors do not say what is wrong.
        require_folder(&turn.cwd)?;
        if let Some(shell) = &turn.shell {
            confine::require(shell)?;
        }
        for note in &setup.notes {
            reporter.report(Progress::Note(note.clone())).await;
        }
        loop {
            let mut session = tokio::select! {
                session = self.open(dialect, turn, &setup) => session?,
                stopped = reporter.stopping() => return Err(stopped),
            };
            let before = if turn.shell.is_some() {
                session.agent.rpc.processes().await
            } else if setup.outlasts_commands {
                session.agent.own_processes().await
            } else {
                None
            };
            let result = session.run(&setup, reporter).await;
            session.close().await;
            let signed_out = result.as_ref().is_err_and(|error| error.kind == FailureKind::Auth);
            let ends_process = match setup.sharing {
                Sharing::Shared => false,
                Sharing::Exclusive => {
                    turn.has_mcp_servers() || left_programs(&session, before).await
                }
                Sharing::Sole => true,
            };
            if ends_process {
                session.agent.retire();
                session.agent.close().await;
            } else if signed_out {
                session.agent.retire();
            }
            // An older process may hold a sign-in that has been renewed since.
            if !(signed_out && session.agent.reused && session.translator.is_blank()) {
                return result;
            }
        }
    }

    /// Opens a session and spends nothing. The process stays for the turns that follow.
    pub(crate) async fn probe(
        &self,
        dialect: &dyn Dialect,
        setup: impl FnOnce(&Turn) -> Result<Setup, Failure>,
    ) -> Result<Probe, Failure> {
        let turn = Turn::new("", dialect.profile().neutral_dir()?);
        let setup = setup(&turn)?;
        let opening = timeout(PROBE_LIMIT, self.open(dialect, &turn, &setup)).await;
        let silent = |_| FailureKind::Stalled.because("the agent opened no session in a minute");
        let mut session = opening.map_err(silent)??;
        session.close().await;
        let models = session.opened.models().map(|choice| Model {
            label: choice.name.clone(),
            default: Some(choice.value.as_str()) == session.opened.current_model(),
            ..Model::new(&choice.value)
        });
        let version = session.agent.greeting.agent_info.version.clone();
        Ok(Probe { catalog: models.collect(), login: Login { version, ..Login::default() } })
    }

    pub(crate) async fn close(&self) {
        tokio::join!(self.shared.close(), self.exclusive.close());
    }

    async fn open<'a>(
        &self,
        dialect: &'a dyn Dialect,
        turn: &'a Turn,
        setup: &Setup,
    ) -> Result<Session<'a>, Failure> {
        let pool = if setup.sharing == Sharing::Shared { &self.shared } else { &self.exclusive };
        loop {
            let start = Agent::start(dialect, self.quirks, turn, setup.launch.clone());
            let agent = pool.checkout(setup.launch.clone(), start).await?;
            if !agent.enter(turn) {
                agent.retire();
            }
            // If the wait is given up, the process may be stuck, and must not get the next turn.
            let suspect = Suspect(&agent);
            match agent.open(dialect, turn, setup).await {
                Ok(opened) => {
                    dialect.vet(opened.1.current_model())?;
                    std::mem::forget(suspect);
                    return Ok(Session::new(agent, dialect, turn, setup, opened));
                }
                Err(failure) if !agent.reused => return Err(failure),
                Err(failure) => tracing::debug!(%failure, "trying a fresh process"),
            }
        }
    }
}

/// Whether something that the session started may still run. `before` is what ran when it began.
async fn left_programs(session: &Session<'_>, before: Option<BTreeSet<i32>>) -> bool {
    if !session.translator.started_programs() {
        return false;
    }
    let Some(before) = before else { return true };
    session.agent.rpc.processes().await.is_none_or(|now| !now.is_subset(&before))
}

/// Retires a process when it is dropped.
struct Suspect<'a>(&'a Checkout<Launch, Agent>);

impl Drop for Suspect<'_> {
    fn drop(&mut self) {
        self.0.retire();
    }
}
