//! Limits chains such as `a ~ b ~ c`. MiniJinja recurses once for each link, and sets no limit.

use minijinja::machinery::Token;

use super::Lexeme;
use crate::{Result, error::refuse};

const MAX_LINKS: usize = 500;

pub(super) fn check(lexemes: &[Lexeme]) -> Result<()> {
    let links = |tag: &[Lexeme]| tag.iter().filter(|(token, _)| is_link(token)).count();
    let mut tags =
        lexemes.split(|(token, _)| matches!(token, Token::VariableEnd | Token::BlockEnd));
    if tags.any(|tag| links(tag) > MAX_LINKS) {
        refuse!("the template has a tag with over {MAX_LINKS} operators; split it");
    }
    let branches = lexemes.iter().filter(|(token, _)| matches!(token, Token::Ident("elif")));
    if branches.count() > MAX_LINKS {
        refuse!("the template has over {MAX_LINKS} `elif` tags; put the choice in a column");
    }
    Ok(())
}

fn is_link(token: &Token) -> bool {
    use Token::{
        BracketOpen, Div, Dot, FloorDiv, Ident, Minus, Mod, Mul, ParenOpen, Pipe, Plus, Pow, Tilde,
    };
    matches!(token, Tilde | Plus | Minus | Mul | Div | FloorDiv | Pow | Mod)
        || matches!(token, Pipe | Dot | BracketOpen | ParenOpen | Ident("and" | "or" | "is" | "if"))
}
