//! Models, catalogs of them, and sets of them.

use serde::{Deserialize, Serialize};

use crate::text::keywords;

keywords! {
    /// How quickly a model answers, going by its name.
    #[derive(Default)]
    pub enum Speed as "speed" {
        /// A small model, or a fast tier of a large one.
        Fast = "fast",
        /// Neither fast nor slow.
        #[default]
        Standard = "standard",
        /// A model that thinks at length.
        Slow = "slow",
    }
}

/// A model that an account offers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Model {
    /// What to pass as `model`.
    pub id: String,
    /// The vendor's name for it.
    pub label: Option<String>,
    /// The model that `id` stands for, where it is an alias. Quota windows are matched to this.
    pub resolves_to: Option<String>,
    /// The label of the quota window that is particular to it.
    pub pool: Option<String>,
    /// Its speed class.
    pub speed: Speed,
    /// Whether the account uses it when no model is named.
    pub default: bool,
    /// Where effort is part of the id: the id without it, shared by the model's other efforts.
    pub family: Option<String>,
    /// Where effort is part of the id: that effort.
    pub effort: Option<String>,
}

impl Model {
    /// A model of which only the id is known.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), ..Self::default() }
    }
}

/// The models that an account offers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    /// The models, in the vendor's order.
    pub models: Vec<Model>,
    /// Set when the real list could not be read and this one is a guess: the reason.
    pub fallback: Option<String>,
}

impl Catalog {
    /// The model that `name` means at `effort`.
    pub fn find(&self, name: &str, effort: Option<&str>) -> Option<&Model> {
        let named = (self.models.iter().find(|model| model.id == name))
            .or_else(|| self.models.iter().find(|m| m.resolves_to.as_deref() == Some(name)));
        let Some(effort) = effort else { return named };
        let family = named.and_then(|model| model.family.as_deref()).unwrap_or(name);
        let at_effort = |model: &&Model| {
            model.family.as_deref() == Some(family) && model.effort.as_deref() == Some(effort)
        };
        self.models.iter().find(at_effort).or(named)
    }

    /// The model that the account uses when none is named.
    pub fn default_model(&self) -> Option<&Model> {
        self.models.iter().find(|model| model.default)
    }
}

impl FromIterator<Model> for Catalog {
    fn from_iter<I: IntoIterator<Item = Model>>(models: I) -> Self {
        Self { models: models.into_iter().collect(), fallback: None }
    }
}

/// A set of models, as patterns in which `*` is any text and case does not matter.
///
/// The default is every model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    /// The models in the set. Empty means all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub models: Vec<String>,
    /// The models left out of it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<String>,
}

impl Scope {
    /// The models that match any of `patterns`.
    pub fn only(patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { models: patterns.into_iter().map(Into::into).collect(), except: Vec::new() }
    }

    /// The models that match none of `patterns`.
    pub fn except(patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { models: Vec::new(), except: patterns.into_iter().map(Into::into).collect() }
    }

    /// Whether this is the set of every model.
    pub fn is_everything(&self) -> bool {
        self.models.is_empty() && self.except.is_empty()
    }

    /// Whether `model` is in the set. An unknown model, written `""`, matches no name.
    pub fn contains(&self, model: &str) -> bool {
        let any = |patterns: &[String]| {
            patterns.iter().any(|pattern| matches(pattern.as_bytes(), model.as_bytes()))
        };
        (self.models.is_empty() || any(&self.models)) && !any(&self.except)
    }
}

fn matches(pattern: &[u8], text: &[u8]) -> bool {
    let mut literals = pattern.split(|&byte| byte == b'*');
    let first = literals.next().unwrap_or_default();
    let last = literals.next_back();
    let Some(last) = last else { return text.eq_ignore_ascii_case(first) };
    let Some(end) = text.len().checked_sub(last.len()).filter(|&end| end >= first.len()) else {
        return false;
    };
    let mut middle = &text[first.len()..end];
    text[..first.len()].eq_ignore_ascii_case(first)
        && text[end..].eq_ignore_ascii_case(last)
        && literals.filter(|literal| !literal.is_empty()).all(|literal| {
            let found = middle.windows(literal.len()).position(|w| w.eq_ignore_ascii_case(literal));
            found.inspect(|at| middle = &middle[at + literal.len()..]).is_some()
        })
}
