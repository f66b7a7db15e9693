//! What a batch and its jobs are known by, from one run to the next.

use std::{collections::HashMap, path::Path};

use fleet_core::Options;
use serde_json::{Number, Value, json};

use super::{Batch, Entry, Source};

impl Batch {
    /// The key of its runs in `folder`, unless that depends on its jobs, as for a program's list.
    ///
    /// Runs with one name, or through pipes with one template, may yet be different batches.
    pub(super) fn key(&self, folder: &Path) -> Option<String> {
        // The number sets these apart from the keys of fleet 0.1.
        match (&self.name, &self.source) {
            (None, None) => None,
            (None, Some(Source { file: None, template, .. })) => {
                let template = blake3::hash(template.as_deref().unwrap_or_default().as_bytes());
                Some(format!("2 pipe {template}\n{}", folder.display()))
            }
            _ => Some(format!("2 {}", self.identity(folder, &[]).0)),
        }
    }

    /// Its name, else its file and `folder`, else its content and `folder`; and what it is called.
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

    /// The key of the runs that fleet 0.1 began, as the store's migration has left it.
    pub(super) fn former_key(&self, folder: &Path) -> String {
        match self.identity(folder, &[]) {
            (_, name) if name.is_empty() => format!("unnamed\n{}", folder.display()),
            (key, _) => key,
        }
    }

    pub(super) fn template(&self) -> Option<&str> {
        self.source.as_ref()?.template.as_deref()
    }
}

/// The digest of each job's content. Jobs that are just alike are told apart by their order.
pub(crate) fn digests<'a>(
    entries: impl IntoIterator<Item = &'a Entry>,
    of_variant: impl Fn(usize) -> blake3::Hash,
) -> Vec<[u8; 16]> {
    let mut repeats: HashMap<[u8; 16], u128> = HashMap::new();
    let digest = |entry: &Entry| {
        let id = entry.id.as_deref().unwrap_or_default();
        let mut hasher = blake3::Hasher::new();
        hasher.update(of_variant(entry.variant).as_bytes());
        hasher.update(&(id.len() as u64).to_le_bytes());
        let hash = hasher.update(id.as_bytes()).update(entry.prompt.as_bytes()).finalize();
        let content = *hash.as_bytes().first_chunk().expect("a hash is 32 bytes");
        let repeat = repeats.entry(content).and_modify(|count| *count += 1).or_default();
        u128::from_le_bytes(content).wrapping_add(*repeat).to_le_bytes()
    };
    entries.into_iter().map(digest).collect()
}

/// The options that change the answer count as a job's content. Where and how it is run does not.
pub(crate) fn content_digest(own: &Options, resolved: &Options) -> blake3::Hash {
    let mut content = vec![json!(own), json!(resolved.system), json!(resolved.schema)];
    content.extend(resolved.system_text.as_deref().map(Value::from));
    let mut content = Value::Array(content);
    // Any crate in a program can switch on serde_json's `preserve_order` or `arbitrary_precision`.
    content.sort_all_objects();
    respell_numbers(&mut content);
    blake3::hash(content.to_string().as_bytes())
}

fn respell_numbers(value: &mut Value) {
    match value {
        Value::Number(number) if !number.is_i64() && !number.is_u64() => {
            *value = number.as_f64().and_then(Number::from_f64).into();
        }
        Value::Array(items) => items.iter_mut().for_each(respell_numbers),
        Value::Object(fields) => fields.values_mut().for_each(respell_numbers),
        _ => {}
    }
}

#[test]
fn a_digest_is_of_sorted_keys_and_plain_numbers() {
    let schema = serde_json::from_str(r#"{"type": "number", "maximum": 1.50}"#).unwrap();
    let own = fleet_core::Job::default().model("m").access(fleet_core::Access::Edit).options;
    let resolved = fleet_core::Job::default().schema(schema).options;
    let text = r#"[{"access":"edit","model":"m"},null,{"maximum":1.5,"type":"number"}]"#;
    assert_eq!(content_digest(&own, &resolved), blake3::hash(text.as_bytes()));
}
