//! Gives an `edit` job a shell, where its commands can be confined.

use std::path::Path;

use fleet_core::{Access, ToolName, adapter::Turn};
use fleet_process::confine::{self, Commands, Shell, Unconfinable};

use super::{Assignment, Watcher};
use crate::setup::{Confinement, Place, Setup};

impl Assignment {
    /// Tells `turn` how its commands are confined, or the job why it has no shell. `checkout` is the
    /// top of the job's private tree, if it has one.
    pub(super) async fn confine_commands(
        &self,
        turn: &mut Turn,
        checkout: Option<&Path>,
        watcher: &mut Watcher,
    ) -> Option<Confinement> {
        let commands = self.account().capabilities.commands;
        let wants_shell = turn.tools.as_ref().is_none_or(|tools| tools.contains(&ToolName::Shell));
        if turn.access != Access::Edit || commands == Commands::None || !wants_shell {
            return None;
        }
        let setup = self.setup.clone();
        let is_private = checkout.is_some();
        let folder = checkout.unwrap_or(&turn.cwd).to_owned();
        let project = self.spec.tree.as_deref().unwrap_or(self.spec.cwd()).to_owned();
        let network = self.spec.has_network();
        let prepared = crate::blocking(move || {
            let place = Place { folder: &folder, is_private, project: &project };
            prepare(&setup, commands, place, network)
        });
        match prepared.await {
            Ok((confinement, shell)) => {
                turn.policy = Some(confinement.policy.clone());
                turn.shell = shell;
                Some(confinement)
            }
            Err(why) if commands == Commands::OwnSandbox => {
                // On Windows, where a folder cannot be locked, that is the usual way.
                tracing::debug!("the vendor's sandbox keeps to its defaults: {why}");
                if network {
                    watcher.note(format!("commands have no network: {why}")).await;
                }
                None
            }
            Err(why) => {
                let note = format!("the agent has no shell, as commands cannot be confined: {why}");
                watcher.note(note).await;
                None
            }
        }
    }
}

fn prepare(
    setup: &Setup,
    commands: Commands,
    place: Place,
    network: bool,
) -> Result<(Confinement, Option<Shell>), Unconfinable> {
    if commands == Commands::OwnSandbox {
        return Ok((setup.confinement(place, network)?, None));
    }
    let confiner = confine::probe(&setup.host)?;
    let confinement = setup.confinement(place, network)?;
    let shell = confiner.shell(&setup.host, &confinement.policy, &confinement.temp)?;
    Ok((confinement, Some(shell)))
}
