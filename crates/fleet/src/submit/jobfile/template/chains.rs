//! Limits chains such as `a ~ b ~ c`. MiniJinja recurses once for each link, and sets no limit.

use crate::{Result, error::refuse};

const MAX_LINKS: usize = 500;

pub(super) fn check(source: &str) -> Result<()> {
    let mut branches = 0;
    for code in tags(source) {
        let words = || code.split(|c: char| !c.is_alphanumeric() && c != '_');
        let signs = code.matches(|c| "~+-*/%|.[(".contains(c)).count();
        let keywords = words().filter(|word| ["and", "or", "is", "if"].contains(word)).count();
        if signs + keywords > MAX_LINKS {
            refuse!("the template has a tag with over {MAX_LINKS} operators; split it");
        }
        branches += words().filter(|word| *word == "elif").count();
    }
    if branches > MAX_LINKS {
        refuse!("the template has over {MAX_LINKS} `elif` tags; put the choice in a column");
    }
    Ok(())
}

/// What is inside each `{{ }}` and `{% %}`, less its quoted text.
fn tags(source: &str) -> Vec<String> {
    let mut tags = Vec::new();
    let mut rest = source;
    while let Some((_, after)) = rest.split_once('{') {
        rest = after;
        let end = match after.chars().next() {
            Some('{') => "}}",
            Some('%') => "%}",
            _ => continue,
        };
        // What never ends is text in a raw block, or a fault that MiniJinja explains.
        let Some((code, after_tag)) = read_tag(after, end) else { break };
        tags.push(code);
        rest = after_tag;
    }
    tags
}

/// The code before `end`, and the text from there on.
fn read_tag<'a>(text: &'a str, end: &str) -> Option<(String, &'a str)> {
    let mut code = String::new();
    let mut quote = None;
    let mut chars = text.chars();
    while quote.is_some() || !chars.as_str().starts_with(end) {
        match (quote, chars.next()?) {
            (None, c @ ('"' | '\'')) => quote = Some(c),
            (None, c) => code.push(c),
            (Some(_), '\\') => drop(chars.next()),
            (Some(open), c) if open == c => quote = None,
            (Some(_), _) => {}
        }
    }
    Some((code, chars.as_str()))
}
