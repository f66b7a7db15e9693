//! The login that Cursor's CLI keeps in the macOS keychain.

use std::time::Duration;

use async_trait::async_trait;
use fleet_core::{FailureKind, adapter::Launch};
use fleet_process::{Host, Process};
use secrecy::SecretString;

use crate::cursor::state::Memo;

const SERVICE: &str = "cursor-access-token";
const ACCOUNT: &str = "cursor-user";
/// `security` exits with this when there is no such item.
const NOT_FOUND: i32 = 44;
/// It exits with these when a dialog is denied, and when one is cancelled.
const DENIED: [i32; 2] = [51, 128];
const PATIENCE: Duration = Duration::from_secs(10);
pub(super) const BACK_OFF: Duration = Duration::from_hours(6);

/// What a keychain said when it was asked for Cursor's token.
#[derive(Clone, Debug)]
pub enum Lookup {
    /// The token.
    Found(SecretString),
    /// It has no such item.
    Missing,
    /// It would not hand the item over, or did not answer in time.
    Refused,
    /// It could not be opened and nobody was asked, as when it is locked in an ssh session.
    Locked,
}

/// Reads the keychain item that holds Cursor's token. It is used only on macOS.
#[async_trait]
pub trait Keychain: Send + Sync + 'static {
    /// Reads the item if that needs no dialog.
    async fn read_silently(&self) -> Lookup;

    /// Reads the item in a way that may show a dialog, once the silent read has been refused.
    ///
    /// Cursor writes the item with `/usr/bin/security`, so that program can usually read it unasked.
    async fn read_with_prompt(&self, host: &Host) -> Lookup {
        let mut launch =
            Launch { program: "/usr/bin/security".into(), cwd: "/".into(), ..Launch::default() };
        launch.args(["find-generic-password", "-a", ACCOUNT, "-s", SERVICE, "-w"]);
        let read = match Process::capture(host, launch.env("HOME", &host.home), PATIENCE).await {
            Ok(read) => read,
            Err(failure) if failure.kind == FailureKind::Stalled => return Lookup::Refused,
            Err(_) => return Lookup::Missing,
        };
        match read.status.code() {
            Some(0) => Lookup::Found(read.stdout.trim().into()),
            Some(NOT_FOUND) => Lookup::Missing,
            Some(code) if DENIED.contains(&code) => Lookup::Refused,
            _ => Lookup::Locked,
        }
    }
}

/// The user's login keychain.
pub(super) struct System;

#[async_trait]
impl Keychain for System {
    #[cfg(target_os = "macos")]
    async fn read_silently(&self) -> Lookup {
        use security_framework::{os::macos::keychain::SecKeychain, passwords};
        const ITEM_NOT_FOUND: i32 = -25300;
        // The switch for dialogs is one for the whole process.
        static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());

        // The call cannot be cancelled, and tokio would wait for a blocking task at shutdown.
        let (answer, answered) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || {
            let _turn = ONE_AT_A_TIME.lock();
            let Ok(_no_dialogs) = SecKeychain::disable_user_interaction() else { return };
            let _ = answer.send(match passwords::get_generic_password(SERVICE, ACCOUNT) {
                Ok(token) => Lookup::Found(String::from_utf8_lossy(&token).trim().into()),
                Err(error) if error.code() == ITEM_NOT_FOUND => Lookup::Missing,
                Err(_) => Lookup::Refused,
            });
        });
        let answered = fleet_process::suspension::timeout(PATIENCE, answered).await;
        answered.ok().and_then(Result::ok).unwrap_or(Lookup::Refused)
    }

    #[cfg(not(target_os = "macos"))]
    async fn read_silently(&self) -> Lookup {
        Lookup::Refused
    }
}

/// Stands for as long as no process is to show another dialog.
pub(super) fn back_off(host: &Host) -> Memo<'_> {
    Memo::at(host, "cursor/keychain-back-off")
}

/// The token, or why there is none. After a dialog is denied, no process shows another for hours.
pub(super) async fn read(keychain: &dyn Keychain, host: &Host) -> Result<SecretString, String> {
    const ASK_AGAIN: &str = "a refresh of the quota asks again";
    let mut lookup = keychain.read_silently().await;
    if let Lookup::Refused = lookup {
        if let Some((until, _)) = back_off(host).recall() {
            return Err(format!("the keychain is left alone until {until:.0} ({ASK_AGAIN})"));
        }
        lookup = keychain.read_with_prompt(host).await;
    }
    match lookup {
        Lookup::Found(token) => Ok(token),
        Lookup::Missing => Err("the keychain has no Cursor login".to_owned()),
        Lookup::Locked => {
            Err("the keychain is locked (`security unlock-keychain` opens it)".into())
        }
        Lookup::Refused => {
            back_off(host).keep("", BACK_OFF);
            Err(format!("the keychain refused, and is left alone for 6 hours ({ASK_AGAIN})"))
        }
    }
}
