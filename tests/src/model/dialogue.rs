//! Turns a conversation so far into what the model does next.

use std::{path::PathBuf, thread::sleep, time::Duration};

use serde_json::Value;

use super::Fault;
use crate::script::{self, Step};

/// After `FAIL`: the reply has no text and no call.
const EMPTY: &str = "empty";
/// After `FAIL`: the reply is cut off at the output limit.
const LENGTH: &str = "length";
/// After `FAIL`: the reply is cut off by a safety filter.
const REFUSAL: &str = "refusal";

/// One part of a reply.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Text for the user.
    Say(String),
    /// Thinking.
    Think(String),
    /// Silence, in the middle of the stream.
    Pause(Pause),
    /// A tool call, which ends the reply.
    Call(Call),
    /// The connection drops.
    Cut,
}

/// A tool call, under no vendor's name.
#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    /// Write `hello\n` to this file.
    Write(PathBuf),
    /// Read this file.
    Read(PathBuf),
    /// Run this command.
    Run(String),
    /// Call the tool of this name with these arguments.
    Named(String, Value),
}

/// A silence.
#[derive(Clone, Debug, PartialEq)]
pub enum Pause {
    /// Until this file exists.
    Until(PathBuf),
    /// For this long.
    For(Duration),
}

impl Pause {
    /// Blocks until the silence is over.
    pub fn wait(&self) {
        match self {
            Self::Until(file) => crate::eventually("the awaited file exists", || file.exists()),
            Self::For(duration) => sleep(*duration),
        }
    }
}

/// A conversation. Feed it each message in order, then ask for the [`reply`](Self::reply).
#[derive(Clone, Debug, Default)]
pub struct Dialogue {
    heard: Vec<String>,
    script: String,
    results: Vec<String>,
    answered: bool,
    /// A phrase and a step, from each line `IF phrase: step` so far.
    cues: Vec<(String, String)>,
}

impl Dialogue {
    /// Adds system text. `RECALL` repeats those of its lines that are steps.
    pub fn system(&mut self, text: &str) {
        self.heard.extend(text.lines().filter(|line| script::directs(line)).map(str::to_owned));
    }

    /// Adds text from the user. CLIs slip in notes of their own, which leave the script running.
    ///
    /// A line `IF phrase: step` is for a text that has that phrase, such as fleet's request for a
    /// repair. Those steps then take the place of its own.
    pub fn user(&mut self, text: &str) {
        let cued = self.cued_steps(text);
        let text = if cued.is_empty() { text } else { &cued };
        let directs = script::directs(text);
        if directs {
            self.heard.push(text.to_owned());
        }
        // A model that falls silent, runs out or refuses does so again when the CLI prods it.
        let persists = self.fails(EMPTY) || self.runs_out() || self.refuses();
        if std::mem::take(&mut self.answered) && !persists || directs {
            text.clone_into(&mut self.script);
            self.results.clear();
        }
    }

    fn cued_steps(&mut self, text: &str) -> String {
        let cues = text.lines().filter_map(|line| line.strip_prefix("IF ")?.split_once(": "));
        self.cues.extend(cues.map(|(phrase, step)| (phrase.to_owned(), step.to_owned())));
        // A hand-over quotes the cues themselves.
        let said = String::from_iter(text.lines().filter(|line| !line.contains("IF ")));
        let met = self.cues.iter().filter(|(phrase, _)| said.contains(phrase));
        met.map(|(_, step)| format!("{step}\n")).collect()
    }

    /// Adds a message from the model.
    pub fn assistant(&mut self) {
        self.answered = true;
    }

    /// Adds what a tool call gave.
    pub fn tool_result(&mut self, text: &str) {
        self.answered = false;
        self.results.push(text.to_owned());
    }

    /// Whether the script says `FAIL length`: each reply without a call ends at the output limit.
    pub fn runs_out(&self) -> bool {
        self.fails(LENGTH)
    }

    /// Whether the script says `FAIL refusal`: a filter stops each reply without a call.
    pub fn refuses(&self) -> bool {
        self.fails(REFUSAL)
    }

    fn fails(&self, word: &str) -> bool {
        script::parse(&self.script).contains(&Step::Fail(word.to_owned()))
    }

    /// The script's steps from after the last tool call that has a result, up to the next call.
    pub fn reply(&self) -> Result<Vec<Action>, Fault> {
        let mut results = self.results.iter();
        let mut reply = Vec::new();
        for step in script::parse(&self.script) {
            match &step {
                Step::Fail(word) if word == EMPTY => return Ok(Vec::new()),
                Step::Fail(word) if word == LENGTH || word == REFUSAL => break,
                _ => {}
            }
            let action = self.action(step)?;
            if let Action::Call(call) = &action
                && let Some(result) = results.next()
            {
                let silent = matches!(call, Call::Write(_));
                reply = Vec::from_iter((!silent).then(|| Action::Say(result.clone())));
                continue;
            }
            let ends = matches!(action, Action::Call(_) | Action::Cut);
            reply.push(action);
            if ends {
                return Ok(reply);
            }
        }
        // CLIs ask again after a reply with no text.
        if !reply.iter().any(|action| matches!(action, Action::Say(text) if !text.is_empty())) {
            reply.push(Action::Say("done".to_owned()));
        }
        Ok(reply)
    }

    fn action(&self, step: Step) -> Result<Action, Fault> {
        Ok(match step {
            Step::Say(text) => Action::Say(text),
            Step::Think(text) => Action::Think(text),
            Step::Recall => Action::Say(self.heard.join("\n")),
            Step::Await(file) => Action::Pause(Pause::Until(file)),
            Step::Sleep(duration) => Action::Pause(Pause::For(duration)),
            Step::Write(file) => Action::Call(Call::Write(file)),
            Step::Read(file) => Action::Call(Call::Read(file)),
            Step::Run(command) => Action::Call(Call::Run(command)),
            Step::Call(name, arguments) => Action::Call(Call::Named(name, arguments)),
            Step::Fail(word) => serde_json::from_value(word.into()).map_or(Ok(Action::Cut), Err)?,
        })
    }
}
