//! Follows a shell script far enough to know how a variable must be quoted at each place in it.

/// Something that the script has opened.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Open {
    SingleQuote,
    /// `$'`. bash reads backslashes in it as escapes, and dash does not.
    DollarQuote,
    DoubleQuote,
    Parenthesis,
    /// `$(`.
    Substitution,
    /// `${`.
    Expansion,
    /// `$((`, or a parenthesis inside it.
    Arithmetic,
    Backtick,
    Comment,
}

/// Outside quotes, a new word begins after each of these.
const WORD_ENDS: &str = " \t\n;&|()<>";

pub(super) struct Quoting {
    open: Vec<Open>,
    /// The latest character, unless that was escaped or ended a `$( )`.
    previous: char,
    is_escaping: bool,
    /// Where the script became too hard to follow, if it has.
    lost: Option<&'static str>,
}

impl Quoting {
    pub(super) fn at_start() -> Self {
        Self { open: Vec::new(), previous: '\n', is_escaping: false, lost: None }
    }

    pub(super) fn read(&mut self, text: &str) {
        for (at, character) in text.char_indices() {
            if !std::mem::take(&mut self.is_escaping) {
                self.take(character, &text[at..]);
            } else if character != '\n' {
                // An escaped line break is removed, and so is no part of a word.
                self.previous = char::default();
            }
        }
    }

    /// Takes the `character` with which `rest` begins.
    fn take(&mut self, character: char, rest: &str) {
        let inside = self.open.last().copied();
        let previous = std::mem::replace(&mut self.previous, character);
        let begins_word = WORD_ENDS.contains(previous);
        if inside == Some(Open::DollarQuote) && previous == '\\' && character == '\'' {
            // Shells disagree on whether this ends the quote.
            self.lost = Some("after a `$'…'` that holds `\\'`");
        }
        match (inside, character) {
            (Some(Open::Substitution), ')') => {
                self.open.pop();
                self.previous = char::default();
            }
            (Some(Open::SingleQuote | Open::DollarQuote), '\'')
            | (Some(Open::DoubleQuote), '"')
            | (Some(Open::Backtick), '`')
            | (Some(Open::Expansion), '}')
            | (Some(Open::Comment), '\n')
            | (Some(Open::Parenthesis | Open::Arithmetic), ')') => _ = self.open.pop(),
            (Some(Open::SingleQuote | Open::DollarQuote | Open::Comment), _) => {}
            (_, '\\') => {
                self.is_escaping = true;
                self.previous = previous;
            }
            (Some(Open::Backtick), _) => {}
            (_, '`') => self.open.push(Open::Backtick),
            (_, '(') if previous == '$' => self.open.push(Open::Substitution),
            (_, '{') if previous == '$' => self.open.push(Open::Expansion),
            (_, '"') => self.open.push(Open::DoubleQuote),
            // Whether it quotes anything depends on the operator and on the shell.
            (Some(Open::Expansion), '\'') => self.lost = Some("after a `'` in a `${ }`"),
            (Some(Open::DoubleQuote | Open::Expansion), _) => {}
            (_, '(') if previous == '(' => self.open.push(Open::Arithmetic),
            (_, '(') => self.open.push(Open::Parenthesis),
            (_, '\'') if previous == '$' => self.open.push(Open::DollarQuote),
            (_, '\'') => self.open.push(Open::SingleQuote),
            (_, '#') if begins_word => self.open.push(Open::Comment),
            (_, '<') if previous == '<' => self.lost = Some("after a `<<`"),
            // The `)` after each of its patterns would pass for the end of the substitution.
            _ if begins_word && is_case(rest) && self.open.contains(&Open::Substitution) => {
                self.lost = Some("after a `case` in a `$( )`");
            }
            _ => {}
        }
    }

    /// What stands here for the text of the variable `name`, as one word.
    pub(super) fn reference(&mut self, name: &str) -> Result<String, String> {
        if cfg!(windows) {
            // `cmd` puts in the value of this form only after it has parsed the line.
            return Ok(format!("!{name}!"));
        }
        let is_literal = self.open.last() == Some(&Open::SingleQuote);
        let place = if self.is_escaping {
            "after a backslash"
        } else if self.previous == '$' && !is_literal {
            "after a `$`"
        } else if let Some(place) = self.lost {
            place
        } else if self.open.contains(&Open::DollarQuote) {
            "inside `$'…'`"
        } else if self.open.contains(&Open::Expansion) {
            // It may be a pattern there, or arithmetic.
            "in a `${ }`"
        } else if self.open.contains(&Open::Backtick) {
            "between backticks"
        } else if self.open.contains(&Open::Arithmetic) {
            // bash evaluates what a variable holds there, commands included.
            "in arithmetic"
        } else {
            self.previous = char::default();
            return Ok(match self.open.last() {
                Some(Open::SingleQuote) => format!("'\"${{{name}}}\"'"),
                Some(Open::DoubleQuote) => format!("${{{name}}}"),
                _ => format!("\"${{{name}}}\""),
            });
        };
        Err(format!(
            "the check has a value {place}, where it might not stay text; set a variable to it first"
        ))
    }
}

fn is_case(text: &str) -> bool {
    text.starts_with("case ") || text.starts_with("case\t")
}
