//! JSON-RPC with a child process, one message a line, shared by many conversations.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, OnceLock},
    time::Duration,
};

use fleet_core::{Failure, FailureKind, adapter::Launch};
use fleet_process::{Host, Mark, Output, Process};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;

use super::mailbox;

const METHOD_NOT_FOUND: i64 = -32601;
/// How long a child has to exit once its stdin is closed.
const EXIT_GRACE: Duration = Duration::from_secs(2);

/// An error that the other side answered with.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct RemoteError {
    pub(crate) code: i64,
    pub(crate) message: String,
    pub(crate) data: Value,
}

/// Why a call has no result.
#[derive(Clone, Debug)]
pub(crate) enum CallError {
    Remote(RemoteError),
    /// The process ended. The failure carries the end of its stderr.
    Closed(Failure),
}

/// Something that the other side sent of its own accord.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Incoming {
    Notification {
        method: String,
        params: Value,
    },
    /// It must be answered, with [`Connection::respond`] or [`Connection::refuse`].
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    /// A line of stderr. Every subscriber gets it.
    Stderr(String),
}

/// A child that speaks JSON-RPC. Dropping it kills the child's whole tree.
pub(crate) struct Connection {
    host: Host,
    mark: Mark,
    commands: mpsc::UnboundedSender<Command>,
    ended: Arc<OnceLock<Failure>>,
    exited: CancellationToken,
    task: JoinHandle<()>,
}

/// The messages of one conversation, and those that name none.
pub(crate) struct Subscription {
    messages: mailbox::Receiver<Incoming>,
    ended: Arc<OnceLock<Failure>>,
}

type Reply = oneshot::Sender<Result<Value, RemoteError>>;

enum Command {
    Call { method: &'static str, params: Value, reply: Reply },
    Send(Value),
    Subscribe(String, mailbox::Sender<Incoming>),
    Close { terminate: bool },
}

impl Connection {
    /// Starts the child. `topic` names the parameter that says which conversation a message
    /// belongs to, such as `sessionId`.
    pub(crate) async fn start(
        host: &Host,
        launch: &Launch,
        topic: &'static str,
    ) -> Result<Self, Failure> {
        let process = Process::spawn(host, launch).await?;
        let mark = process.mark();
        let (commands, inbox) = mpsc::unbounded_channel();
        let ended = Arc::default();
        let exited = CancellationToken::new();
        let router = Router {
            process,
            topic,
            next_id: 0,
            calls: HashMap::new(),
            subscribers: HashMap::new(),
            ended: Arc::clone(&ended),
        };
        let announce_exit = exited.clone().drop_guard();
        let task = tokio::spawn(async move {
            router.run(inbox).await;
            drop(announce_exit);
        });
        Ok(Self { host: host.clone(), mark, commands, ended, exited, task })
    }

    /// Sends a request at once, and returns a future of its result.
    ///
    /// Messages that came before the result are in their subscriptions by the time it resolves.
    pub(crate) fn call(
        &self,
        method: &'static str,
        params: Value,
    ) -> impl Future<Output = Result<Value, CallError>> + use<> {
        let (reply, result) = oneshot::channel();
        self.command(Command::Call { method, params, reply });
        let ended = Arc::clone(&self.ended);
        async move {
            result.await.map_err(|_| CallError::Closed(cause(&ended)))?.map_err(CallError::Remote)
        }
    }

    pub(crate) fn notify(&self, method: &str, params: Value) {
        self.command(Command::Send(json!({"jsonrpc": "2.0", "method": method, "params": params})));
    }

    pub(crate) fn respond(&self, id: Value, result: Value) {
        self.command(Command::Send(json!({"jsonrpc": "2.0", "id": id, "result": result})));
    }

    /// Answers a request with "method not found".
    pub(crate) fn refuse(&self, id: Value) {
        self.command(Command::Send(refusal(id)));
    }

    /// Starts receiving a conversation's messages. Requests that nobody receives are refused.
    pub(crate) fn subscribe(&self, conversation: &str) -> Subscription {
        let (sender, messages) = mailbox::open(self.host.clone());
        self.command(Command::Subscribe(conversation.to_owned(), sender));
        Subscription { messages, ended: Arc::clone(&self.ended) }
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.commands.is_closed()
    }

    /// The ids of the child and all its descendants, where the system can tell.
    pub(crate) async fn processes(&self) -> Option<BTreeSet<i32>> {
        self.mark.carriers().await
    }

    /// Closes stdin, sends SIGTERM too if `terminate`, and waits until the whole tree is gone.
    pub(crate) async fn close(&self, terminate: bool) {
        self.command(Command::Close { terminate });
        self.exited.cancelled().await;
    }

    fn command(&self, command: Command) {
        // If the router has ended, calls and subscriptions learn of it by being dropped.
        let _ = self.commands.send(command);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Subscription {
    /// The next message, or why the process ended. It is cancel-safe.
    pub(crate) async fn next(&mut self) -> Result<Incoming, Failure> {
        self.messages.next().await.ok_or_else(|| cause(&self.ended))
    }

    /// The next message that has already arrived.
    pub(crate) fn try_next(&mut self) -> Option<Incoming> {
        self.messages.try_next()
    }
}

fn cause(ended: &OnceLock<Failure>) -> Failure {
    ended.get().cloned().unwrap_or_else(|| FailureKind::Crash.because("the program was closed"))
}

fn refusal(id: Value) -> Value {
    let error = json!({"code": METHOD_NOT_FOUND, "message": "Method not found"});
    json!({"jsonrpc": "2.0", "id": id, "error": error})
}

#[derive(Deserialize)]
struct Message {
    id: Option<Value>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
    #[serde(default)]
    result: Value,
    error: Option<RemoteError>,
}

/// The task that owns the child.
struct Router {
    process: Process,
    topic: &'static str,
    next_id: u64,
    calls: HashMap<u64, Reply>,
    subscribers: HashMap<String, mailbox::Sender<Incoming>>,
    ended: Arc<OnceLock<Failure>>,
}

impl Router {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Command>) {
        loop {
            tokio::select! {
                biased;
                command = inbox.recv() => match command {
                    Some(Command::Call { method, params, reply }) => self.call(method, params, reply),
                    Some(Command::Send(message)) => self.process.send_json(&message),
                    Some(Command::Subscribe(conversation, sender)) => {
                        self.subscribers.retain(|_, subscriber| !subscriber.is_closed());
                        self.subscribers.insert(conversation, sender);
                    }
                    Some(Command::Close { terminate }) => {
                        inbox.close();
                        if terminate {
                            self.process.terminate();
                        }
                        return self.process.finish(EXIT_GRACE).await;
                    }
                    None => return,
                },
                output = self.process.next() => match output {
                    // Anything else on stdout is a banner or a stray log line.
                    Output::Line(line) => if let Ok(message) = serde_json::from_slice(line) {
                        self.route(message).await;
                    },
                    Output::Oversized => {}
                    Output::Stderr(line) => self.broadcast(Incoming::Stderr(line)).await,
                    Output::Exited(status) => {
                        self.ended.get_or_init(|| self.process.crash(status));
                        return inbox.close();
                    }
                },
            }
        }
    }

    fn call(&mut self, method: &str, params: Value, reply: Reply) {
        self.next_id += 1;
        let id = self.next_id;
        self.calls.insert(id, reply);
        self.process
            .send_json(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
    }

    async fn route(&mut self, Message { id, method, params, result, error }: Message) {
        let Some(method) = method else {
            if let Some(reply) = id.and_then(|id| self.calls.remove(&id.as_u64()?)) {
                let _ = reply.send(error.map_or(Ok(result), Err));
            }
            return;
        };
        let subscriber = match params[self.topic].as_str() {
            Some(conversation) => self.subscribers.get(conversation),
            None if id.is_none() => {
                return self.broadcast(Incoming::Notification { method, params }).await;
            }
            // A request that names no conversation can only be placed when there is just one.
            None if self.subscribers.len() == 1 => self.subscribers.values().next(),
            None => None,
        };
        let incoming = match id.clone() {
            Some(id) => Incoming::Request { id, method, params },
            None => Incoming::Notification { method, params },
        };
        let delivered = match subscriber {
            Some(subscriber) => subscriber.send(incoming).await,
            None => false,
        };
        if !delivered && let Some(id) = id {
            self.process.send_json(&refusal(id));
        }
    }

    async fn broadcast(&mut self, incoming: Incoming) {
        for subscriber in self.subscribers.values() {
            subscriber.send(incoming.clone()).await;
        }
    }
}
