//! A strict stand-in for `cursor-agent`. See [`fleet_tests::cursor`] for how a test steers it.

mod agent;
mod args;
mod config;

use std::{env, fs, io::Write, path::PathBuf, process::exit};

use args::Args;
use config::Config;
use fleet_tests::cursor::{CONTROL, EMAIL, MODELS, Quirk, VERSION, error_text, jwt_has_expired};
use serde_json::{Value, json};

fn main() {
    record_call();
    let args = Args::parse(env::args().skip(1));
    let version = Some(control("version")).filter(|given| !given.is_empty());
    let version = version.as_deref().unwrap_or(VERSION);
    match args.words.first().map(String::as_str) {
        _ if args.has("--version") => println!("{version}"),
        Some("models") => list_models(),
        Some("about") => {
            let email = matches!(sign_in(), Ok("login")).then_some(EMAIL);
            let tier = Some(control("plan")).filter(|tier| !tier.is_empty());
            let about =
                json!({"cliVersion": version, "subscriptionTier": tier, "userEmail": email});
            println!("{about:#}");
        }
        Some("create-chat") => println!("{}", fleet_tests::cursor::uuid()),
        _ => print_mode(&args),
    }
}

fn print_mode(args: &Args) {
    let source = sign_in().unwrap_or_else(|row| fail(row));
    let mut config = Config::load(args);
    if args.forces() && has(Quirk::ForceBanned) {
        fail("force-banned");
    }
    config::pass_trust_gate(args);
    let model = args.value("--model").map_or_else(|| config.model(), str::to_owned);
    let unlisted_but_served = model == "grok-4.7" || model == "composer-2.5[fast=true]";
    if !MODELS.iter().any(|(id, _)| *id == model) && !unlisted_but_served {
        let known: Vec<&str> = MODELS.iter().map(|(id, _)| *id).collect();
        die(&format!("Cannot use this model: {model}. Available models: {}", known.join(", ")));
    }
    config.save_model(&model);
    let prompt = match args.words.join(" ") {
        words if words.is_empty() => std::io::read_to_string(std::io::stdin()).unwrap(),
        words => words,
    };
    if prompt.trim().is_empty() {
        fail("no-prompt");
    }
    agent::run(args, &config, source, &prompt);
}

fn list_models() {
    match sign_in() {
        Err("auth" | "expired") => fail("models-auth"),
        Err(row) => fail(row),
        Ok(_) => println!("Available models\n"),
    }
    let coloured = env::var("FORCE_COLOR").is_ok_and(|on| on != "0") || has(Quirk::Colours);
    let (on, off) = if coloured { ("\x1b[36m", "\x1b[39m") } else { ("", "") };
    for (id, label) in MODELS {
        println!("{on}{id}{off} - {label}");
    }
    println!("\nTip: use --model <id> - or /model <id> - to switch.");
}

/// Where the sign-in comes from, or the row of the error table for its absence.
fn sign_in() -> Result<&'static str, &'static str> {
    let store = env::var("AGENT_CLI_CREDENTIAL_STORE").unwrap_or_default();
    let file = match cfg!(target_os = "macos") {
        true => home().join(".cursor/auth.json"),
        false => {
            folder("XDG_CONFIG_HOME").unwrap_or(home().join(".config")).join("cursor/auth.json")
        }
    };
    if let Ok(key) = env::var("CURSOR_API_KEY") {
        if !key.starts_with("crsr_") {
            return Err("bad-key");
        } else if store != "memory" {
            write(file, json!({"apiKey": key}));
        }
        return Ok("env");
    }
    match read_json(file)["accessToken"].as_str().filter(|_| store != "memory") {
        Some(token) if jwt_has_expired(token) => Err("expired"),
        Some(_) => Ok("login"),
        None => Err("auth"),
    }
}

fn record_call() {
    let Some(control) = folder(CONTROL) else { return };
    let (args, variables): (Vec<_>, serde_json::Map<_, _>) =
        (env::args().skip(1).collect(), env::vars().map(|(k, v)| (k, v.into())).collect());
    let call = format!("{}\n", json!({"args": args, "env": variables}));
    let log = if args == ["--version"] { "version-checks" } else { "calls" };
    let log = fs::File::options().create(true).append(true).open(control.join(log));
    log.unwrap().write_all(call.as_bytes()).unwrap();
}

/// The text of a file in the folder through which the test steers this program.
fn control(name: &str) -> String {
    folder(CONTROL)
        .and_then(|folder| fs::read_to_string(folder.join(name)).ok())
        .unwrap_or_default()
}

fn has(quirk: Quirk) -> bool {
    control("quirks").lines().any(|line| line == format!("{quirk:?}"))
}

fn fail(row: &str) -> ! {
    die(error_text(row))
}

fn die(message: &str) -> ! {
    if has(Quirk::ErrorsOnStdout) {
        println!("{message}");
        exit(0);
    }
    eprintln!("\x1b[31m{message}\x1b[39m");
    exit(1)
}

fn folder(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from)
}

fn home() -> PathBuf {
    folder("HOME").expect("a home folder")
}

fn read_json(file: PathBuf) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap_or_default()).unwrap_or_default()
}

/// Writes a file in one step, and the folders above it.
fn write(file: PathBuf, content: impl ToString) {
    let folder = file.parent().unwrap();
    fs::create_dir_all(folder).unwrap();
    let draft = tempfile::NamedTempFile::new_in(folder).unwrap();
    fs::write(&draft, content.to_string()).unwrap();
    draft.persist(file).unwrap();
}
