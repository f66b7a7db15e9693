//! `fleet login`.

use std::{process::Command, time::Duration};

use anyhow::{Context as _, Result};
use fleet::{
    Billing, Error, FailureKind,
    internal::{SignIn, SignInRequest, SignedIn, exact_name},
    vendors::Host,
};
use tokio::time::timeout;

use crate::{
    context::Context,
    exit::{Exit, usage},
    output::{self, Stdout, one_line},
    platform::Signals,
};

/// How long the vendor's program has to tidy the terminal after a signal.
const GRACE: Duration = Duration::from_secs(2);

/// Sign in to a vendor in a home of its own, and add the account to the config
///
/// It runs the vendor's own login, and leaves your other logins as they are. The config changes only
/// once the new login works. glm, minimax, kimi and deepseek have no login, so their key is checked.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  fleet login claude --as work\n  fleet login codex\n  fleet login glm --api-key-env MY_GLM_KEY"
)]
pub(crate) struct Args {
    /// cursor, claude, codex, gemini, opencode, copilot, glm, minimax, kimi or deepseek
    vendor: String,
    /// The account's name; one that is in the config is signed in again [default: the vendor's, numbered if taken]
    #[arg(long = "as", value_name = "NAME")]
    name: Option<String>,
    /// For a vendor that takes a key: the variable that holds it
    #[arg(long, value_name = "VARIABLE")]
    api_key_env: Option<String>,
    /// For a vendor that takes a key: another of its hosts, such as the one in China
    #[arg(long, value_name = "URL")]
    api_url: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) async fn run(self, context: &Context) -> Result<Exit> {
        if context.simulate {
            return Err(usage("a simulation needs no login"));
        }
        let Self { vendor, name, api_key_env, api_url, json } = self;
        let request = SignInRequest { vendor: vendor.clone(), name, api_key_env, api_url };
        let sign_in = SignIn::begin(&Host::default(), request)?;
        let config = sign_in.config_path().to_owned();
        let mut signals = Signals::listen()?;
        if let Some(mut command) = sign_in.command()? {
            if let Some(note) = sign_in.note() {
                output::note(note);
            }
            if json {
                command.stdout(std::io::stderr());
            }
            if let Some(exit) = run_login(command, &mut signals).await? {
                return Ok(interrupted(exit));
            }
        }
        let signed_in = tokio::select! {
            signed_in = sign_in.finish() => signed_in?,
            exit = signals.next() => return Ok(interrupted(exit)),
        };

        let SignedIn { account, is_new, login, .. } = &signed_in;
        if !is_new {
            // That lifts any hold which the old login left.
            context
                .with_fleet(async |fleet| Ok(fleet.health(&[exact_name(account)]).await?))
                .await?;
        }
        let who =
            login.identity.as_ref().map(|it| format!(" ({})", one_line(it))).unwrap_or_default();
        let mut stdout = Stdout::default();
        if json {
            stdout.json(&serde_json::json!({
                "config": config.to_string_lossy(), "account": account, "vendor": vendor,
                "added": is_new, "login": login,
            }))?;
        } else if *is_new {
            stdout.line(&format!("Added {account}{who} to {}.", config.display()))?;
        } else {
            stdout.line(&format!("Signed {account} in{who}."))?;
        }
        if *is_new {
            note_what_keeps_jobs_off(&signed_in, &vendor);
        }
        Ok(Exit::Ok)
    }
}

/// Runs the vendor's program on this terminal. It gives the exit code of a signal, if one comes.
async fn run_login(command: Command, signals: &mut Signals) -> Result<Option<Exit>> {
    let mut command = tokio::process::Command::from(command);
    let mut child = command.spawn().context("cannot start the vendor's login")?;
    tokio::select! {
        biased;
        exit = signals.next() => {
            if timeout(GRACE, child.wait()).await.is_err() {
                child.kill().await?;
            }
            Ok(Some(exit))
        }
        status = child.wait() => match status? {
            status if status.success() => Ok(None),
            status => {
                let cause = format!("the vendor's login failed ({status}), so the config is left as it is");
                Err(Error::Unavailable(FailureKind::Auth.because(cause)).into())
            }
        },
    }
}

fn interrupted(exit: Exit) -> Exit {
    output::warn("the login was interrupted, so the config is left as it is");
    exit
}

fn note_what_keeps_jobs_off(signed_in: &SignedIn, vendor: &str) {
    let account = &signed_in.account;
    if signed_in.login.billing == Some(Billing::Metered) {
        output::note(format!(
            "{account} is metered, so beside plans it takes only jobs that name it"
        ));
    }
    if signed_in.is_left_out {
        output::note(format!("`prefer` in the config leaves {account} out; add it there"));
    }
    if signed_in.hides_default_login {
        let remedy = if account == vendor {
            format!("a table with only `vendor = \"{vendor}\"`")
        } else {
            "`fleet init`".to_owned()
        };
        output::note(format!("{vendor}'s default login is not in the config; {remedy} adds it"));
    }
}
