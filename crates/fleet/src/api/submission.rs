//! What a request carries over from the conversation that it continues.

use fleet_core::{Job, Options, adapter::Conversation};

use super::Fleet;
use crate::{
    Result,
    error::refuse,
    record::{Record, Thread},
    spec::{Spec, accounts_named},
    store::{Holders, JobRow},
};

/// A request that has been checked, and is ready for the queue.
pub(super) struct Submission {
    pub(super) spec: Spec,
    /// The stored job to continue, in place of a new one.
    pub(super) reopens: Option<i64>,
    pub(super) root: Option<i64>,
    pub(super) record: Option<Record>,
    pub(super) conversation: Option<String>,
}

impl Submission {
    /// A job that continues nothing.
    pub(super) fn new(spec: Spec) -> Self {
        Self { spec, reopens: None, root: None, record: None, conversation: None }
    }
}

impl Fleet {
    /// A job, and the latest of its conversation that got as far as an account, with its spec.
    pub(super) async fn latest_in_thread(&self, job: String) -> Result<(JobRow, JobRow, Spec)> {
        self.read(move |store, holders| {
            let named = store.job(store.find_job(&job)?)?;
            check_idle(&named, holders)?;
            let thread = store.thread(named.root.unwrap_or(named.seq))?;
            let latest = thread.into_iter().rfind(|job| job.record.has_context());
            let latest = latest.map_or_else(|| store.job(named.seq), Ok)?;
            let spec = store.spec(latest.spec)?;
            Ok((named, latest, spec))
        })
        .await
    }

    pub(super) async fn follow_up(
        &self,
        earlier: String,
        message: &Job,
        granted: Option<Options>,
    ) -> Result<Submission> {
        let (named, latest, latest_spec) = self.latest_in_thread(earlier).await?;
        let root = named.root.unwrap_or(named.seq);
        let conversation =
            Some(latest.record.thread.as_ref().map_or(format!("job {root}"), Thread::lock));
        let own = message.options.clone();
        if message.prompt.is_empty() {
            if named.settled && named.record.is_answered() {
                refuse!("job {} has finished; give a message to go on with", named.id);
            }
            let stored = self.read(move |store, _| store.spec(named.spec)).await?;
            // Left to itself the job may go to any of its accounts, and not only the last.
            let ran = own.prefer.is_some().then_some(&named.record);
            let spec = self.carry_over(own, stored, ran, granted)?;
            return Ok(Submission {
                reopens: Some(named.seq),
                conversation,
                ..Submission::new(spec)
            });
        }
        let mut inherited = latest_spec;
        // These belong to one answer, and not to the conversation.
        (inherited.options.schema, inherited.options.budget) = (None, None);
        let spec = self.carry_over(
            own,
            inherited,
            Some(&latest.record).filter(|record| record.has_context()),
            granted,
        )?;
        let record = Some(Record { follow_up: true, ..Record::default() });
        Ok(Submission { root: Some(root), record, conversation, ..Submission::new(spec) })
    }

    /// An earlier spec with `own` options on top, kept to the account and model of `ran`.
    fn carry_over(
        &self,
        own: Options,
        mut earlier: Spec,
        ran: Option<&Record>,
        granted: Option<Options>,
    ) -> Result<Spec> {
        let confined = granted.is_some();
        if let Some(granted) = &granted {
            // The conversation holds whatever it saw, however little the new message asks for.
            let past = Job::default().cwd(earlier.cwd()).access(earlier.access());
            self.resolve_within(past.options, Some(granted.clone()))?;
        }
        // It holds its files' text by now, in which a line that looks like `@path` names nothing.
        let system = earlier.options.system.take().filter(|_| own.system.is_none());
        let (moves, chose_model) = (own.prefer.is_some(), own.model.is_some());
        let account = ran.and_then(Record::account);
        // A default that has changed since must not widen it.
        earlier.options.access = Some(earlier.access());
        let mut options = own.or(&earlier.options);
        if !moves {
            options.prefer = Some(
                account.map_or_else(|| earlier.accounts.clone(), |name| vec![name.to_owned()]),
            );
        }
        if let Some((ran, account)) = ran.zip(account).filter(|_| !chose_model) {
            let chosen =
                accounts_named(self.setup(), options.prefer.as_deref().unwrap_or_default())?;
            let stays =
                chosen.into_iter().all(|index| self.setup().accounts[index].name == account);
            let alias =
                options.model.take().filter(|model| self.setup().aliases.contains_key(model));
            options.model =
                if stays { ran.model.clone().filter(|_| ran.chose_model) } else { alias };
        }
        let mut spec = self.resolve_within(options, granted)?;
        spec.options.system = system.or(spec.options.system);
        if !moves && !confined {
            // Being continued there is no new consent to an account's bills.
            spec.named = earlier.named;
            spec.options.prefer = earlier.options.prefer;
        }
        Ok(spec)
    }

    pub(super) fn adoption(
        &self,
        account: String,
        conversation: String,
        mut options: Options,
    ) -> Result<Submission> {
        options.prefer = Some(vec![account.clone()]);
        let spec = self.resolve(options)?;
        let [name] = &spec.accounts[..] else {
            refuse!("`{account}` means several accounts; name the one that has the conversation");
        };
        let can_resume = |index: usize| self.setup().accounts[index].capabilities.resume;
        if !self.setup().index_of(name).is_some_and(can_resume) {
            refuse!("{name} cannot continue a conversation");
        }
        if conversation.is_empty() || conversation.starts_with('-') {
            refuse!("{conversation:?} is not the id of a conversation");
        }
        let thread = Thread {
            account: name.clone(),
            conversation: Conversation::new(conversation),
            primed: true,
        };
        let conversation = Some(thread.lock());
        let record = Some(Record { follow_up: true, thread: Some(thread), ..Record::default() });
        Ok(Submission { record, conversation, ..Submission::new(spec) })
    }
}

pub(super) fn check_idle(job: &JobRow, holders: &Holders) -> Result<()> {
    if job.holder.is_some_and(|holder| holders.is_alive(holder)) {
        refuse!("job {0} has not ended; `fleet wait {0}` waits for it", job.id);
    }
    Ok(())
}
