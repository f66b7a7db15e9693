//! How much of a request a prompt cache could hold, given the requests before it.

use serde_json::Value;

use super::items;
use crate::http::Request;

/// The fields that a model reads, in the order in which it reads them, in any wire format.
const FIELDS: [&str; 7] =
    ["tools", "system", "instructions", "systemInstruction", "messages", "input", "contents"];
/// Claude Code begins its system text with this, which differs between jobs and is for the service.
const BILLING_LINE: &str = "x-anthropic-billing-header";

/// What a model is given in one request, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Weight {
    /// All of it.
    pub total: usize,
    /// The definitions of tools.
    pub tools: usize,
    /// The start that an earlier request could have left in a cache.
    pub cached: usize,
}

impl Weight {
    /// The weight of the first of `requests` that holds `words`.
    pub fn of_first_with(words: &str, requests: &[Request]) -> Self {
        let place = requests.iter().position(|request| request.body.contains(words));
        let place = place.unwrap_or_else(|| panic!("no request holds {words:?}"));
        let own = Prompt::of(&requests[place]);
        let shared = requests[..place].iter().map(|earlier| Prompt::of(earlier).leaves_for(&own));
        Self { total: own.text.len(), tools: own.tools, cached: shared.max().unwrap_or(0) }
    }

    /// Its size, with cached text counted at a tenth.
    pub fn weighted(self) -> usize {
        self.total - self.cached + self.cached / 10
    }
}

#[derive(Default)]
struct Prompt {
    text: String,
    tools: usize,
    /// Where a cached text can end, in a format that has marks for that.
    marks: Option<Vec<usize>>,
}

impl Prompt {
    fn of(request: &Request) -> Self {
        let (body, mut prompt) = (request.json(), Self::default());
        if request.path.contains("/messages") {
            prompt.marks = Some(Vec::new());
        }
        for field in FIELDS {
            prompt.add(&body[field], field == "tools");
        }
        prompt
    }

    fn add(&mut self, part: &Value, is_tool: bool) {
        let start = self.text.len();
        match part {
            Value::Null => {}
            Value::String(text) if text.starts_with(BILLING_LINE) => {}
            Value::String(text) => self.text += text,
            Value::Array(parts) => return parts.iter().for_each(|part| self.add(part, is_tool)),
            // The model sees such a tool only once a message has called for it.
            _ if part["defer_loading"] == true => {}
            _ if part["type"] == "additional_tools" => return self.add(&part["tools"], true),
            _ if part["text"].is_string() => self.add(&part["text"], false),
            _ if part["role"].is_string() || !items(&part["parts"]).is_empty() => {
                ["role", "content", "parts"].iter().for_each(|field| self.add(&part[field], false));
            }
            _ => {
                let mut plain = part.clone();
                plain.as_object_mut().map(|fields| fields.remove("cache_control"));
                self.text += &plain.to_string();
            }
        }
        if is_tool {
            self.tools += self.text.len() - start;
        }
        if let Some(marks) = &mut self.marks
            && part["cache_control"].is_object()
        {
            marks.push(self.text.len());
        }
    }

    /// How much of `later` could come from what this request put in the cache.
    fn leaves_for(&self, later: &Self) -> usize {
        let common = self.text.bytes().zip(later.text.bytes()).take_while(|(a, b)| a == b).count();
        match &self.marks {
            Some(marks) => marks.iter().copied().filter(|&mark| mark <= common).max().unwrap_or(0),
            None => common,
        }
    }
}
