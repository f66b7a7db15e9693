//! The process that runs what a caller starts and leaves, so that it outlasts the client.
//!
//! It is a copy of the server with the same flags, and so the same grants. The server sends it a
//! line of JSON for each piece of work, and gets back the id or a refusal. All else goes through
//! the store. It ends once the server has gone and the work is done.

use std::{
    io::{self, BufRead, BufReader, Write},
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::Result;
use fleet::Fleet;
use tokio::task::spawn_blocking;
use tokio_util::task::TaskTracker;

use super::{
    reply::Refusal,
    work::{Terms, Work},
};
use crate::{exit::Exit, interrupts::Interrupts, output::Stdout, platform};

type Answer = Result<String, Refusal>;

/// The server's end.
pub(super) enum Keeper {
    /// The process is started when it is first needed.
    Apart(Arc<Mutex<Option<Link>>>),
    /// A simulation that is thrown away has no state for another process to share.
    InServer,
}

pub(super) struct Link {
    process: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Keeper {
    /// Has the work begun, and gives its id.
    pub(super) async fn start(&self, fleet: &Fleet, terms: &Terms, work: Work) -> Answer {
        let Self::Apart(link) = self else {
            let begun = terms.begin(fleet, work).await?;
            tokio::spawn(begun.rest);
            return Ok(begun.id);
        };
        let link = link.clone();
        let ask = move || {
            let mut link = link.lock().unwrap_or_else(PoisonError::into_inner);
            link.take_if(Link::has_ended);
            match &mut *link {
                Some(open) => open.ask(&work),
                none => none.insert(Link::open()?).ask(&work),
            }
        };
        spawn_blocking(ask).await?.map_err(|error| {
            format!(
                "cannot start work in the background: {error}. Tell the user to run `fleet doctor`"
            )
        })?
    }
}

impl Link {
    fn open() -> io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("--detached").args(std::env::args_os().skip(1));
        // A client waits for the server's stderr to close.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = platform::spawn_detached(command)?;
        let requests = process.stdin.take().expect("it was piped");
        let answers = BufReader::new(process.stdout.take().expect("it was piped"));
        Ok(Self { process, requests, answers })
    }

    fn has_ended(&mut self) -> bool {
        !matches!(self.process.try_wait(), Ok(None))
    }

    fn ask(&mut self, work: &Work) -> io::Result<Answer> {
        self.requests.write_all((serde_json::to_string(work)? + "\n").as_bytes())?;
        let mut answer = String::new();
        if self.answers.read_line(&mut answer)? == 0 {
            return Err(io::Error::other("its process has ended"));
        }
        Ok(serde_json::from_str(&answer)?)
    }
}

/// The life of the keeper's own process.
pub(super) async fn serve(fleet: &Fleet, terms: &Terms) -> Result<Exit> {
    // A client that leaves may kill the server's whole process group.
    platform::leave_terminal();
    let mut interrupts = Interrupts::listen()?;
    let tasks = TaskTracker::new();
    let work = async {
        while let Ok(Some(work)) = spawn_blocking(next_request).await {
            let answer: Answer = terms.begin(fleet, work).await.map(|begun| {
                tasks.spawn(begun.rest);
                begun.id
            });
            // If the server has gone, the work goes on all the same.
            let _ = Stdout::default().json(&answer);
        }
        tasks.close();
        tasks.wait().await;
    };
    tokio::select! {
        () = work => Ok(Exit::Ok),
        signal = interrupts.next() => {
            fleet.clone().shutdown(Duration::ZERO).await?;
            Ok(signal)
        }
    }
}

/// It is `None` once the server has gone, even in the middle of a line.
fn next_request() -> Option<Work> {
    serde_json::from_str(&io::stdin().lines().next()?.ok()?).ok()
}
