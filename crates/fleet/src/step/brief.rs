//! The turn that an attempt sends to its agent.

use std::path::Path;

use fleet_core::{
    Failure,
    adapter::Turn,
    lifecycle::{Opening, Phase},
};

use super::{Assignment, Descent, handover, messages};
use crate::{
    schema,
    setup::{Account, Setup},
    spec::Spec,
    store::Answer,
    submit::check_command::CheckCommand,
    workspace::merging::Merger,
};

/// A turn in `cwd` with a job's options, as far as `account` takes them, and no message yet.
pub(crate) fn blank_turn(setup: &Setup, account: &Account, spec: &Spec, cwd: &Path) -> Turn {
    let options = &spec.options;
    let can = &account.capabilities;
    let server = |name: &String| {
        let mut server = setup.mcp.get(name)?.clone();
        if server.command.starts_with('~') {
            server.command = setup.host.expand(&server.command).display().to_string();
        }
        Some((name.clone(), server))
    };
    let mut turn = Turn::new("", cwd);
    turn.access = spec.access();
    if can.effort {
        turn.effort = options.effort.clone();
    }
    if can.system {
        turn.system = spec.instructions();
    }
    if can.schema {
        turn.schema = options.schema.clone();
    }
    turn.tools = options.tools.clone();
    turn.mcp = options.mcp.as_ref().map(|names| names.iter().filter_map(server).collect());
    if can.deny_paths {
        turn.deny = setup.denied_paths(turn.access, cwd);
    }
    turn.repository = options.repository.clone();
    turn.overage = account.limits.overage;
    turn
}

impl Assignment {
    /// `inherited` are the files that earlier attempts changed, and that its record may lack.
    pub(super) async fn turn(
        &self,
        cwd: &Path,
        inherited: &[String],
        descent: Descent,
    ) -> Result<Turn, Failure> {
        let options = &self.spec.options;
        let can = &self.account().capabilities;
        let phase = self.record.life.rework.phase;
        let changed = self.record.changed.iter().flatten().chain(inherited);
        let mut task = match (&self.opening, self.objection()) {
            _ if phase == Phase::Review => self.review_request().await?,
            (Opening::Fresh, None) => self.history.hand_over(&self.prompt, changed),
            (Opening::Fresh, Some(objection)) => {
                self.history.hand_over(&format!("{}\n\n{objection}", self.prompt), changed)
            }
            (_, Some(objection)) if phase == Phase::Repair => objection,
            (Opening::Continue(_), _) if !can.remote => handover::continuation(&self.prompt),
            (Opening::Reply(_) | Opening::Continue(_), _) => self.prompt.clone(),
        };
        // What the vendor has no other way to be told goes in the prompt.
        let mut system = if can.system { None } else { self.spec.instructions() };
        let mut turn = blank_turn(&self.setup, self.account(), &self.spec, cwd);
        if let Some(fork) = self.fork() {
            task = fork.message(&task, cwd, descent);
            if descent == Descent::Copy {
                turn.fork = fork.thread.as_ref().map(|thread| thread.conversation.clone());
                // The copy has its parent's already.
                system.take_if(|text| fork.instructions.as_ref() == Some(text));
            }
        }
        let system = system.map(|text| format!("<instructions>\n{text}\n</instructions>"));
        let schema = if can.schema { None } else { options.schema.as_ref().map(schema::request) };

        // What jobs share comes first, where a cache can hold it.
        turn.prompt =
            [system, schema, Some(task)].into_iter().flatten().collect::<Vec<_>>().join("\n\n");
        turn.model = self.model.clone();
        if let Opening::Reply(handle) | Opening::Continue(handle) = &self.opening {
            turn.resume = Some(handle.clone());
        }
        turn.interrupted = matches!(self.opening, Opening::Continue(_)) && phase != Phase::Repair;
        turn.billing = self.billing;
        turn.more_coming = self.more_coming;
        Ok(turn)
    }

    /// What the agent is told of why its work was sent back, if it was.
    fn objection(&self) -> Option<String> {
        let objection = self.record.life.rework.objection.as_ref()?;
        let command = self.spec.check().and_then(|template| {
            let command = CheckCommand::parse(template).ok()?;
            let mut shown = command.with_values(&self.input).ok()?;
            self.redactor().message(&mut shown);
            Some(shown)
        });
        Some(messages::objection(objection, command.as_deref(), self.record.check.as_ref()))
    }

    async fn review_request(&self) -> Result<String, Failure> {
        let record = &self.record;
        let host = &self.setup.host;
        let mut changes = match &record.worktree {
            Some(worktree) => {
                let patch = Merger::open(host, &worktree.origin).await?.patch(worktree).await?;
                patch.unwrap_or_default()
            }
            None => Vec::from_iter(record.changed.iter().flatten().map(String::as_str)).join("\n"),
        };
        // The patch may go to another vendor than the one whose key is in it.
        self.redactor().speech(&mut changes);
        let answer = record.answer.as_ref().map(Answer::content).unwrap_or_default();
        let criteria = self.spec.options.review.as_deref().unwrap_or_default();
        Ok(messages::review(&self.prompt, criteria, &answer, &changes))
    }
}
