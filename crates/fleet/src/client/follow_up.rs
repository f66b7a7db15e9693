//! What a request carries over from the conversation that it continues.

use fleet_core::{
    Hint, Job, Options,
    adapter::Conversation,
    lifecycle::{Life, Standards, Thread},
};

use super::Fleet;
use crate::{
    Result,
    error::refuse,
    setup::exact_name,
    spec::Spec,
    store::{JobRow, Record, conversation_lock},
    submit::{Resolver, Submission, Task, accounts_named},
};

impl Fleet {
    /// A job, and the latest of its conversation that got as far as an account, with its spec.
    pub(super) async fn latest_in_thread(&self, job: String) -> Result<(JobRow, JobRow, Spec)> {
        self.read(move |store, holders| {
            let named = store.job(store.find_job(&job)?)?;
            named.check_idle(holders)?;
            let thread = store.thread(named.root.unwrap_or(named.seq))?;
            let mut heard =
                Vec::from_iter(thread.into_iter().filter(|job| job.record.life.has_context()));
            let latest = heard.pop().map_or_else(|| store.job(named.seq), Ok)?;
            let mut spec = store.spec(latest.spec)?;
            // An earlier job may have been taken up again, in another folder, since the latest ran.
            for job in heard.iter().filter(|job| job.spec != latest.spec) {
                spec.past_folders.extend(store.spec(job.spec)?.folders());
            }
            Ok((named, latest, spec))
        })
        .await
    }

    pub(super) async fn follow_up(
        &self,
        earlier: String,
        mut message: Job,
        granted: Option<Options>,
    ) -> Result<Submission> {
        if !message.prompt.is_empty()
            && let Some((active, spec)) = self.last_active(&earlier).await?
        {
            return self.queued_message(active, spec, message, granted);
        }
        let (named, latest, latest_spec) = self.latest_in_thread(earlier).await?;
        let root = named.root.unwrap_or(named.seq);
        let conversation = Some(latest.record.follow_up_lock(root));
        let own = message.options.clone();
        if message.prompt.is_empty() {
            if named.record.life.state.status() == Some(crate::Status::Ok) {
                refuse!("job {} has finished; give a message to go on with", named.id);
            }
            let mut stored = self.read(move |store, _| store.spec(named.spec)).await?;
            stored.past_folders.extend(latest_spec.folders());
            // Left to itself the job may go to any of its accounts, and not only the last.
            let ran = own.prefer.is_some().then_some(&named.record);
            let spec = self.carry_over(own, stored, ran, granted)?;
            return Ok(Submission { spec, task: Task::Reopened(named.seq), conversation });
        }
        let mut inherited = latest_spec;
        inherited.options = inherited.options.for_follow_up();
        let spec = self.carry_over(
            own,
            inherited,
            Some(&latest.record).filter(|record| record.life.has_context()),
            granted,
        )?;
        if message.input.is_empty() {
            message.input = latest.input;
        }
        let task = Task::new(message, Some(root), Life::follow_up(None));
        Ok(Submission { spec, task, conversation })
    }

    /// The latest job of this one's conversation that a fleet has, with its spec.
    async fn last_active(&self, job: &str) -> Result<Option<(JobRow, Spec)>> {
        let seq = self.find(job).await?;
        self.read(move |store, holders| {
            let Some(last) = store.active_in_thread(seq, holders)?.pop() else { return Ok(None) };
            let row = store.job(last.seq)?;
            let spec = store.spec(row.spec)?;
            Ok(Some((row, spec)))
        })
        .await
    }

    /// The `active` job may yet move to another account, so the engine chooses one when it has ended.
    fn queued_message(
        &self,
        active: JobRow,
        mut inherited: Spec,
        mut message: Job,
        granted: Option<Options>,
    ) -> Result<Submission> {
        inherited.options = inherited.options.for_follow_up();
        let spec = self.carry_over(message.options.clone(), inherited, None, granted)?;
        if message.input.is_empty() {
            message.input = active.input;
        }
        let root = active.root.unwrap_or(active.seq);
        let conversation = Some(active.record.follow_up_lock(root));
        Ok(Submission {
            spec,
            task: Task::new(message, Some(root), Life::follow_up(None)),
            conversation,
        })
    }

    /// An earlier spec with `own` options on top, kept to the account and model of `ran`.
    pub(super) fn carry_over(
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
            check_commands(&own, &earlier.options, &granted.clone().or(&self.setup().defaults))?;
        }
        // It holds its files' text by now, in which a line that looks like `@path` names nothing.
        let system = earlier.options.system.take();
        let has_own_system = own.system.is_some();
        let has_own_base = own.base.is_some();
        let moves = own.prefer.is_some();
        let chose_model = own.model.is_some();
        let account = ran.and_then(|record| record.life.account());
        // A default that has changed since must not widen it.
        earlier.options.access = Some(earlier.access());
        let mut options = own.or(&earlier.options);
        if !moves {
            let names = Vec::from_iter(earlier.accounts.iter().map(String::as_str));
            let names = account.map_or(names, |name| vec![name]);
            options.prefer = Some(names.into_iter().map(exact_name).collect());
        }
        if !chose_model && let Some((ran, account)) = ran.zip(account) {
            let chosen =
                accounts_named(self.setup(), options.prefer.as_deref().unwrap_or_default())?;
            // Its name may bring its vendor's other plans along, which have the same models.
            let stays = options.prefer.as_deref().is_some_and(|names| names == [account])
                || chosen.into_iter().all(|index| self.setup().accounts[index].name == account);
            let alias =
                options.model.take().filter(|model| self.setup().aliases.contains_key(model));
            options.model = if stays { ran.chosen_model() } else { alias };
        }
        let mut reviewers = Vec::new();
        if !moves && Standards::from(&options).is_reviewed {
            reviewers = self.reviewers_after(&earlier, options.clone(), granted.clone());
        }
        let mut spec = self.resolve_after(&earlier, options, granted)?;
        spec.reviewers = reviewers;
        if spec.tree == earlier.tree {
            spec.pinned = if has_own_base { None } else { earlier.pinned };
            spec.line_endings = earlier.line_endings;
        }
        if !has_own_system {
            spec.options.system = system.or(spec.options.system);
        }
        spec.fork = earlier.fork;
        if !moves && !confined {
            // Being continued there is no new consent to an account's bills.
            spec.named = earlier.named;
            spec.options.prefer = earlier.options.prefer;
        }
        Ok(spec)
    }

    /// Resolves `options`, under the project files of every folder that `earlier` has worked in too.
    fn resolve_after(
        &self,
        earlier: &Spec,
        options: Options,
        granted: Option<Options>,
    ) -> Result<Spec> {
        let mut spec = self.resolve_within(options, granted)?;
        let here = Job::default().cwd(spec.cwd()).options;
        Resolver::new(self.setup(), here)?.bind_to(&mut spec, earlier.folders())?;
        Ok(spec)
    }

    /// The accounts that could review the `earlier` job, as far as they may see one with `options`.
    fn reviewers_after(
        &self,
        earlier: &Spec,
        mut options: Options,
        granted: Option<Options>,
    ) -> Vec<String> {
        let known =
            earlier.may_review().iter().filter(|name| self.setup().index_of(name).is_some());
        options.prefer = Some(known.map(|name| exact_name(name)).collect());
        // If they are refused, the review stays with the job's own account.
        self.resolve_after(earlier, options, granted).map(|spec| spec.accounts).unwrap_or_default()
    }

    pub(super) fn adoption(
        &self,
        account: String,
        conversation: String,
        message: Job,
    ) -> Result<Submission> {
        let is_account = self.setup().index_of(&account).is_some();
        let name = if is_account { exact_name(&account) } else { account.clone() };
        let spec = self.resolve(message.clone().prefer([name]).options)?;
        let [name] = &spec.accounts[..] else {
            refuse!(
                Ambiguous,
                "`{account}` means several accounts; name the one that has the conversation"
            );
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
        let conversation = Some(conversation_lock(&thread));
        let task = Task::new(message, None, Life::follow_up(Some(thread)));
        Ok(Submission { spec, task, conversation })
    }
}

/// Refuses to go on with a command that the `earlier` job had and that is not `granted`, in words
/// that do not blame the caller for naming it.
fn check_commands(own: &Options, earlier: &Options, granted: &Options) -> Result<()> {
    for (option, own, earlier, granted) in [
        ("setup", &own.setup, &earlier.setup, &granted.setup),
        ("check", &own.check, &earlier.check, &granted.check),
    ] {
        let is_kept = own.is_none() && earlier.as_ref().is_some_and(|command| !command.is_empty());
        if is_kept && earlier != granted {
            refuse!(
                NotPermitted(Hint::SameCommand(option.to_owned())),
                "the job was run with a `{option}` command, which is not granted here"
            );
        }
    }
    Ok(())
}
