//! Whatever a value holds, and wherever it stands in a check, a real shell sees it as text.
//!
//! The input is the value, and its hash chooses the script. The script is never the fuzzer's own
//! text, so it does nothing but print.
#![no_main]

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    process::Command,
};

use submit::check_command::CheckCommand;

#[allow(dead_code)]
#[path = "../../crates/fleet/src/submit"]
mod submit {
    pub(crate) mod check_command;
    mod names;
}

const VALUE: &str = "{{ v }}";
/// Stands for the value in a script that needs no quoting.
const PLAIN: &str = "PLAIN";

/// Each rule is a capital letter after `@`, with the forms that it takes. The first form ends it.
const GRAMMAR: [(char, &[&str]); 5] = [
    // Commands
    (
        'C',
        &[
            "printf '<%s>' @W",
            "printf '<%s>' @W @W",
            "printf '<%s>' \"@D@D\" @W",
            "printf '<%s>' '@S@S'@W",
            "@C@B@C",
            "( @C )",
            "( @C )# it's\n:",
            "{ @C; }",
            "case a in a) @C;; esac",
            "case a in (a) @C;; esac",
            "x=@W; printf '<%s>' \"$x\"",
        ],
    ),
    // Between commands
    ('B', &["; ", "\n", " && ", ";# it's\n", " &&# \"\n", " # ( \"\n", " \\\n# it's\n"]),
    // Words
    (
        'W',
        &[
            VALUE,
            "@W@W",
            "'@S'",
            "\"@D\"",
            "a#",
            "\\'",
            "\\\"",
            "\\\\",
            "\\ #",
            "a\u{a0}#",
            "$(:)#",
            "$'@S'",
            "$((1+(2)))",
            "${u:-@W}",
            "${u:-a #}",
        ],
    ),
    // Inside single quotes
    ('S', &[VALUE, "@S@S", "\"", "\\", "$", "$(", "${u", ")", " #", "`", "\n", "<<"]),
    // Inside double quotes
    (
        'D',
        &[
            VALUE,
            "@D@D",
            "$( @C )",
            "'",
            "\\\"",
            "\\\\",
            "\\$(",
            "(",
            ")",
            " #",
            "\n",
            "`:`",
            "${u:-\"@D\"}",
            "${u:-(}",
        ],
    ),
];

fn expand(form: &str, choices: &mut impl Iterator<Item = u8>, script: &mut String) {
    let mut characters = form.chars();
    while let Some(character) = characters.next() {
        if character != '@' {
            script.push(character);
            continue;
        }
        let name = characters.next();
        let (_, forms) = GRAMMAR.iter().find(|(rule, _)| Some(*rule) == name).unwrap();
        let choice = usize::from(choices.next().unwrap_or(0));
        expand(forms[choice % forms.len()], choices, script);
    }
}

/// What `script` prints, if it is valid. It runs among files, so that a wildcard would show.
fn printed(shell: &str, script: &str) -> Option<String> {
    let mut command = Command::new(shell);
    command.args(["-c", script]).env_clear().env("PATH", "/nowhere");
    let output = command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/seeds")).output();
    let output = output.expect("a shell");
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

libfuzzer_sys::fuzz_target!(|input: &str| {
    let mut hasher = DefaultHasher::new();
    input.hash(&mut hasher);
    let mut random = fastrand::Rng::with_seed(hasher.finish());
    // With no slash, it names nothing outside the folder should it ever be run. The ending shows
    // any splitting into words.
    let value = input.replace('/', "") + "  *";
    let input = fleet::Input::from_iter([("v".to_owned(), value.as_str().into())]);
    if value.contains("{{")
        && let Ok(command) = CheckCommand::parse(&value)
    {
        let _ = command.variables(&input);
    }

    // macOS has bash for its `sh`.
    let shell = if random.bool() { "/bin/sh" } else { "/bin/bash" };
    let mut choices = std::iter::repeat_with(|| random.u8(..)).take(30);
    let mut template = String::new();
    expand("@C@B@C", &mut choices, &mut template);
    let Ok(command) = CheckCommand::parse(&template) else { return };
    let Ok(script) = command.with_values(&input) else { return };
    let Some(plain) = printed(shell, &template.replace(VALUE, PLAIN)) else { return };
    assert_eq!(printed(shell, &script), Some(plain.replace(PLAIN, &value)), "{shell}: {template}");
});
