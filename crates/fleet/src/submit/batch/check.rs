//! Checks a batch as a whole, and works out what it and its jobs are known by.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use fleet_core::{Options, text};

use super::{Batch, Entry, MAX_JOBS, former::FormerIdentity};
use crate::{
    Error, Result,
    error::refuse,
    setup::Setup,
    spec::Spec,
    submit::{Resolver, Rules, Trust, check_prompt, offers::Needs},
};

impl Batch {
    pub(crate) fn place(&self, entry: &Entry) -> String {
        match &self.source {
            Some(source) => format!("{}:{}", source.label, entry.line),
            None => format!("job {}", entry.line),
        }
    }

    /// Checks every job, before any has run.
    pub(crate) fn prepare(&self, setup: &Setup) -> Result<Prepared> {
        self.check_entries()?;
        let mut resolver = Resolver::new(setup, self.options.clone())?;
        // With no job's own options in it, so that a bad flag is not blamed on the first line.
        let base = resolver.resolve(Options::default(), Trust::Caller);
        let trust = if self.source.is_some() { Trust::JobFile } else { Trust::Caller };
        let mut variants: Vec<Variant> = Vec::with_capacity(self.variants.len());
        let mut all_needs: Vec<Needs> = Vec::new();
        let mut index_of_needs = HashMap::new();
        for (options, first) in &self.variants {
            let mut prepare = || {
                let mut spec = resolver.resolve(options.clone(), trust)?;
                let needs = Needs::of(setup, &spec, self.budget);
                let known = index_of_needs.get(&needs).copied();
                if known.is_none() {
                    needs.check(setup)?;
                    index_of_needs.insert(needs.clone(), all_needs.len());
                    all_needs.push(needs);
                }
                let digest = content_digest(options, &spec.options);
                let texts = (spec.options.system.take(), spec.options.schema.take());
                let same = variants.last().map(|last| &last.texts).filter(|last| ***last == texts);
                Ok(Variant {
                    texts: same.cloned().unwrap_or_else(|| Arc::new(texts)),
                    spec: Arc::new(spec),
                    needs: known.unwrap_or(all_needs.len() - 1),
                    digest,
                })
            };
            let variant = prepare().map_err(|error: Error| match &base {
                Err(base) if base.to_string() == error.to_string() => error,
                _ => error.at(self.place(&self.entries[*first])),
            })?;
            variants.push(variant);
        }

        let of_variant = |variant: usize| variants[variant].digest;
        let digests = digests(&self.entries, of_variant);
        let inherited = base.map(|base| base.options).unwrap_or_default();
        let of_no_options = content_digest(&Options::default(), &inherited);
        let former = self.former_identity(resolver.base(), &digests, of_variant, of_no_options);
        let (identity, name) = self.identity(resolver.base(), &digests);
        // The number sets this run apart from those of fleet 0.1, which have the identity alone.
        let key = format!("2 {identity}");
        let rules = Rules {
            at_once: self.at_once,
            wait: self.wait.or(setup.wait).unwrap_or(Self::DEFAULT_WAIT),
            retries: self.retries.unwrap_or(setup.retries),
            halt_after: self.halt_after,
            budget: self.budget,
        };
        let note = self.priority_note(|variant| variants[variant].spec.options.priority);
        let inputs = resolver.into_files_read();
        Ok(Prepared { key, former, name, rules, variants, needs: all_needs, digests, note, inputs })
    }

    /// Says so if a file's own priorities change its order. In many task lists 1 is the most urgent.
    pub(crate) fn priority_note(
        &self,
        of_variant: impl Fn(usize) -> Option<i32>,
    ) -> Option<String> {
        let has_priorities = self.variants.iter().any(|(own, _)| own.priority.is_some());
        if self.source.is_none() || !has_priorities {
            return None;
        }
        let priority = |entry: &Entry| of_variant(entry.variant).unwrap_or_default();
        let [earlier, later] = self
            .entries
            .array_windows()
            .find(|[earlier, later]| priority(later) > priority(earlier))?;
        Some(format!(
            "`priority` changes the order, since higher goes first: {} (priority {}) starts before {} (priority {}). Rename the field to keep the file's order",
            self.place(later),
            priority(later),
            self.place(earlier),
            priority(earlier)
        ))
    }

    /// What the batch is known by when it is run in `folder`, and what it is called.
    pub(crate) fn identity(&self, folder: &Path, digests: &[[u8; 16]]) -> (String, String) {
        let folder = folder.display();
        match (&self.name, self.source.as_ref().and_then(|source| source.file.as_ref())) {
            (Some(name), _) => (format!("name {name}"), name.clone()),
            (None, Some(file)) => {
                (format!("file {}\n{folder}", file.display()), file.display().to_string())
            }
            (None, None) => (
                format!("content {}\n{folder}", blake3::hash(digests.as_flattened())),
                String::new(),
            ),
        }
    }

    pub(crate) fn check_entries(&self) -> Result<()> {
        if self.entries.len() > MAX_JOBS {
            refuse!("a batch holds at most a million jobs; split it");
        }
        if self.name.as_ref().is_some_and(|name| name.trim().is_empty()) {
            refuse!("the batch's name is empty; give it one, or leave it out");
        }
        let mut lines = HashMap::new();
        for entry in &self.entries {
            check_prompt(&entry.prompt).map_err(|error| error.at(self.place(entry)))?;
            if let Some(id) = &entry.id
                && let Some(first) = lines.insert(id, entry)
            {
                refuse!(
                    "{}: the id {:?} is already used at {}",
                    self.place(entry),
                    text::clip(id, 80),
                    self.place(first)
                );
            }
        }
        Ok(())
    }
}

/// What each job is known by. Jobs that are just alike are told apart by their order.
pub(crate) fn digests<'a>(
    entries: impl IntoIterator<Item = &'a Entry>,
    of_variant: impl Fn(usize) -> blake3::Hash,
) -> Vec<[u8; 16]> {
    let mut repeats: HashMap<[u8; 16], u128> = HashMap::new();
    let digest = |entry: &Entry| {
        let id = entry.id.as_deref().unwrap_or_default();
        let mut hasher = blake3::Hasher::new();
        hasher
            .update(of_variant(entry.variant).as_bytes())
            .update(&(id.len() as u64).to_le_bytes());
        let hash = hasher.update(id.as_bytes()).update(entry.prompt.as_bytes()).finalize();
        let content = *hash.as_bytes().first_chunk().expect("a hash is 32 bytes");
        let repeat = repeats.entry(content).and_modify(|count| *count += 1).or_default();
        u128::from_le_bytes(content).wrapping_add(*repeat).to_le_bytes()
    };
    entries.into_iter().map(digest).collect()
}

/// What changes the answer counts as a job's content. Where and how it is run does not.
pub(crate) fn content_digest(own: &Options, resolved: &Options) -> blake3::Hash {
    let content = serde_json::json!([own, resolved.system, resolved.schema]);
    blake3::hash(content.to_string().as_bytes())
}

/// What checking a batch worked out.
pub(crate) struct Prepared {
    pub(crate) key: String,
    pub(crate) former: FormerIdentity,
    pub(crate) name: String,
    pub(crate) rules: Rules,
    pub(crate) variants: Vec<Variant>,
    pub(crate) needs: Vec<Needs>,
    /// One for each entry.
    pub(crate) digests: Vec<[u8; 16]>,
    /// What the caller should be told before it runs.
    pub(crate) note: Option<String>,
    /// The files that its options were read from.
    pub(crate) inputs: BTreeSet<PathBuf>,
}

impl Prepared {
    /// The keys that a run of the batch may be stored under.
    pub(crate) fn keys(&self) -> [&str; 2] {
        [&self.key, &self.former.key]
    }
}

pub(crate) struct Variant {
    /// It lacks `texts`.
    pub(crate) spec: Arc<Spec>,
    /// Its `system` and `schema`, which can be long, and are mostly those of the variant before.
    texts: Arc<(Option<String>, Option<serde_json::Value>)>,
    /// An index into [`Prepared::needs`].
    pub(crate) needs: usize,
    digest: blake3::Hash,
}

impl Variant {
    pub(crate) fn whole_spec(&self) -> Spec {
        let mut spec = Spec::clone(&self.spec);
        (spec.options.system, spec.options.schema) = (*self.texts).clone();
        spec
    }
}
