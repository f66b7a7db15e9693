//! A queue in bounded memory whose sender does not wait long for a receiver that has stalled.
//!
//! One pipe carries many conversations, so waiting for one reader would hold up the rest. What
//! that reader has not taken goes to a file that has no name, and comes back in order.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use fleet_process::Host;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{sync::Notify, time::timeout};

/// How many messages are kept in memory.
const CAPACITY: usize = 64;
/// How long the sender waits for half of those to be taken, before it turns to the file.
const PATIENCE: Duration = Duration::from_millis(20);
/// Far more than an agent says in a turn. Past it, or on a full disk, the sender does wait.
const MAX_FILE_BYTES: u64 = 256 << 20;

/// A mailbox whose overflow goes to `host`'s state folder.
pub(super) fn open<T>(host: Host) -> (Sender<T>, Receiver<T>) {
    let queue = Queue { memory: VecDeque::new(), overflow: None, closed: false };
    let shared =
        Arc::new(Shared { queue: Mutex::new(queue), arrived: Notify::new(), taken: Notify::new() });
    (Sender { shared: shared.clone(), host }, Receiver(shared))
}

pub(super) struct Sender<T> {
    shared: Arc<Shared<T>>,
    host: Host,
}

pub(super) struct Receiver<T>(Arc<Shared<T>>);

struct Shared<T> {
    queue: Mutex<Queue<T>>,
    arrived: Notify,
    taken: Notify,
}

struct Queue<T> {
    memory: VecDeque<T>,
    /// Messages that are newer than those in memory. It is never empty.
    overflow: Option<Overflow>,
    /// Whether either end has been dropped.
    closed: bool,
}

impl<T> Shared<T> {
    fn queue(&self) -> MutexGuard<'_, Queue<T>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Serialize> Sender<T> {
    /// Queues `message`, and says whether the receiver is still there.
    pub(super) async fn send(&self, mut message: T) -> bool {
        if self.shared.queue().has_just_filled() {
            let _ = timeout(PATIENCE, self.caught_up()).await;
        }
        loop {
            {
                let mut queue = self.shared.queue();
                if queue.closed {
                    return false;
                }
                match queue.push(message, &self.host) {
                    Ok(()) => break,
                    Err(refused) => message = refused,
                }
            }
            self.caught_up().await;
        }
        self.shared.arrived.notify_one();
        true
    }

    pub(super) fn is_closed(&self) -> bool {
        self.shared.queue().closed
    }

    async fn caught_up(&self) {
        while self.shared.queue().is_behind() {
            self.shared.taken.notified().await;
        }
    }
}

impl<T: DeserializeOwned> Receiver<T> {
    /// The next message, or `None` after the sender's last. It is cancel-safe.
    pub(super) async fn next(&mut self) -> Option<T> {
        loop {
            let closed = self.0.queue().closed;
            let message = self.try_next();
            if message.is_some() || closed {
                return message;
            }
            self.0.arrived.notified().await;
        }
    }

    /// The next message that has already arrived.
    pub(super) fn try_next(&mut self) -> Option<T> {
        let mut queue = self.0.queue();
        let message = queue.pop()?;
        if !queue.is_behind() {
            self.0.taken.notify_one();
        }
        Some(message)
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.shared.queue().closed = true;
        self.shared.arrived.notify_one();
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        *self.0.queue() = Queue { memory: VecDeque::new(), overflow: None, closed: true };
        self.0.taken.notify_one();
    }
}

impl<T> Queue<T> {
    fn has_just_filled(&self) -> bool {
        self.overflow.is_none() && self.memory.len() == CAPACITY
    }

    fn is_behind(&self) -> bool {
        self.overflow.is_some() || self.memory.len() > CAPACITY / 2
    }

    /// Gives the message back if neither memory nor the file can take it.
    fn push(&mut self, message: T, host: &Host) -> Result<(), T>
    where
        T: Serialize,
    {
        let written = match &mut self.overflow {
            None if self.memory.len() < CAPACITY => {
                self.memory.push_back(message);
                return Ok(());
            }
            None => Overflow::begin(&message, host).map(|overflow| self.overflow = Some(overflow)),
            Some(overflow) => overflow.append(&message),
        };
        written.map_err(|error| {
            tracing::debug!(%error, "a connection waits for a conversation that is behind");
            message
        })
    }

    fn pop(&mut self) -> Option<T>
    where
        T: DeserializeOwned,
    {
        if let Some(message) = self.memory.pop_front() {
            return Some(message);
        }
        let overflow = self.overflow.as_mut()?;
        // A turn that went on without the message could give a wrong answer. A panic fails it.
        let message = overflow.take().expect("a private file reads as it was written");
        if overflow.start == overflow.end {
            self.overflow = None;
        }
        Some(message)
    }
}

/// Messages on disk, each as its length and then its JSON.
struct Overflow {
    file: File,
    /// Where those not yet taken lie.
    start: u64,
    end: u64,
}

impl Overflow {
    fn begin(first: &impl Serialize, host: &Host) -> io::Result<Self> {
        // Not in the temporary folder, which is often kept in memory.
        let file = tempfile::tempfile_in(host.private_dir("")?)?;
        let mut overflow = Self { file, start: 0, end: 0 };
        overflow.append(first)?;
        Ok(overflow)
    }

    fn append(&mut self, message: &impl Serialize) -> io::Result<()> {
        if self.end >= MAX_FILE_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let json = serde_json::to_vec(message)?;
        let record = [&json.len().to_ne_bytes()[..], &json].concat();
        self.file.seek(SeekFrom::Start(self.end))?;
        self.file.write_all(&record)?;
        self.end += record.len() as u64;
        Ok(())
    }

    fn take<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.file.seek(SeekFrom::Start(self.start))?;
        let mut length = [0; size_of::<usize>()];
        self.file.read_exact(&mut length)?;
        let mut json = vec![0; usize::from_ne_bytes(length)];
        self.file.read_exact(&mut json)?;
        self.start += (length.len() + json.len()) as u64;
        Ok(serde_json::from_slice(&json)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MANY: usize = 10 * CAPACITY;

    fn host(home: &tempfile::TempDir) -> Host {
        Host::isolated(home.path(), [("TZ", "UTC")])
    }

    #[tokio::test]
    async fn what_is_not_read_leaves_memory_and_comes_back_in_order() {
        let home = tempfile::tempdir().unwrap();
        let (sender, mut receiver) = open(host(&home));
        let mut received = Vec::new();
        for number in 0..MANY {
            assert!(sender.send(number).await);
            assert!(sender.shared.queue().memory.len() <= CAPACITY);
            if number % 3 == 0 {
                received.extend(receiver.try_next());
            }
        }
        drop(sender);
        while let Some(number) = receiver.next().await {
            received.push(number);
        }
        assert_eq!(received, Vec::from_iter(0..MANY));
    }

    #[tokio::test]
    async fn with_nowhere_to_write_the_sender_waits_and_loses_nothing() {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join(".local"), "a file, where the state folder would be")
            .unwrap();
        let (sender, mut receiver) = open(host(&home));
        for number in 0..CAPACITY {
            sender.send(number).await;
        }
        let mut one_more = std::pin::pin!(sender.send(CAPACITY));
        assert!(timeout(3 * PATIENCE, &mut one_more).await.is_err());

        let mut received = Vec::from_iter(std::iter::from_fn(|| receiver.try_next()));
        assert!(one_more.await);
        received.extend(receiver.try_next());
        assert_eq!(received, Vec::from_iter(0..=CAPACITY));

        drop(receiver);
        assert!(!sender.send(0).await);
    }
}
