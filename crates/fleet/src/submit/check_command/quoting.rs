//! Follows a shell script far enough to know how a variable must be quoted at each place in it.

/// Something that the script has opened.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Open {
    SingleQuote,
    /// `$'`. bash reads backslashes in it as escapes, and dash does not.
    DollarQuote,
    DoubleQuote,
    Parenthesis,
    /// `$((`, or a parenthesis inside it.
    Arithmetic,
    Backtick,
    Comment,
}

pub(super) struct Quoting {
    open: Vec<Open>,
    /// The latest character, unless that was escaped.
    previous: char,
    is_escaping: bool,
    has_here_document: bool,
    /// Whether a `$'` has had a `\'` in it, so that shells disagree on where it ends.
    has_disputed_quote: bool,
}

impl Quoting {
    pub(super) fn at_start() -> Self {
        Self {
            open: Vec::new(),
            previous: '\n',
            is_escaping: false,
            has_here_document: false,
            has_disputed_quote: false,
        }
    }

    pub(super) fn read(&mut self, text: &str) {
        for character in text.chars() {
            if std::mem::take(&mut self.is_escaping) {
                self.previous = char::default();
                continue;
            }
            self.take(character);
            self.previous = character;
        }
    }

    fn take(&mut self, character: char) {
        let inside = self.open.last().copied();
        let previous = self.previous;
        if inside == Some(Open::DollarQuote) && previous == '\\' && character == '\'' {
            self.has_disputed_quote = true;
        }
        match (inside, character) {
            (Some(Open::SingleQuote | Open::DollarQuote), '\'')
            | (Some(Open::DoubleQuote), '"')
            | (Some(Open::Backtick), '`')
            | (Some(Open::Comment), '\n')
            | (Some(Open::Parenthesis | Open::Arithmetic), ')') => _ = self.open.pop(),
            (Some(Open::SingleQuote | Open::DollarQuote | Open::Comment), _) => {}
            (_, '\\') => self.is_escaping = true,
            (Some(Open::Backtick), _) => {}
            (_, '`') => self.open.push(Open::Backtick),
            (Some(Open::DoubleQuote), '(') if previous == '$' => self.open.push(Open::Parenthesis),
            (Some(Open::DoubleQuote), _) => {}
            (_, '(') if previous == '(' => self.open.push(Open::Arithmetic),
            (_, '(') => self.open.push(Open::Parenthesis),
            (_, '\'') if previous == '$' => self.open.push(Open::DollarQuote),
            (_, '\'') => self.open.push(Open::SingleQuote),
            (_, '"') => self.open.push(Open::DoubleQuote),
            (_, '#') if previous.is_whitespace() => self.open.push(Open::Comment),
            (_, '<') if previous == '<' => self.has_here_document = true,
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
        } else if self.has_here_document {
            "after a `<<`"
        } else if self.open.contains(&Open::DollarQuote) {
            "inside `$'…'`"
        } else if self.has_disputed_quote {
            "after a `$'…'` that holds `\\'`"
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
