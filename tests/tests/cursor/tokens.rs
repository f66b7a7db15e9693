//! Where the token for reading quota comes from, on each platform.

use std::{
    fs,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use fleet_core::{
    Failure,
    adapter::{Adapter, async_trait},
};
use fleet_tests::{
    cursor::{API_KEY, FAR_FUTURE, auth_json, jwt},
    cursor_quota::{Dashboard, EXCHANGE, USAGE},
};
use fleet_vendors::{
    Platform,
    cursor::{Keychain, Lookup},
};
use jiff::Timestamp;

use crate::*;

const STORE: &str = "AGENT_CLI_CREDENTIAL_STORE";

/// A keychain whose silent read gives a fixed answer, and is counted.
struct Silent(Lookup, Arc<AtomicUsize>);

#[async_trait]
impl Keychain for Silent {
    async fn read_silently(&self) -> Lookup {
        self.1.fetch_add(1, Ordering::Relaxed);
        self.0.clone()
    }
}

/// A machine with no login yet, on which a script stands in for `/usr/bin/security`.
struct Machine {
    sandbox: Sandbox,
    dashboard: Dashboard,
    settings: Settings,
    platform: Platform,
    silent: Lookup,
    silent_reads: Arc<AtomicUsize>,
    security: String,
    ahead: Duration,
}

impl Machine {
    fn new(platform: Platform) -> Self {
        let (sandbox, dashboard, silent_reads, ahead) = Default::default();
        let (silent, security) = (Lookup::Refused, "exit 44".to_owned());
        let settings = Settings::default();
        Self { sandbox, dashboard, settings, platform, silent, silent_reads, security, ahead }
    }

    fn cursor(&self) -> Cursor {
        let (mut host, mut settings) = (self.sandbox.host(), self.settings.clone());
        settings.quota_url = Some(self.dashboard.url());
        let (ahead, script) =
            (self.ahead, format!(r#"echo "$*" >>"$HOME/asked"; {}"#, self.security));
        host.platform = self.platform;
        host.clock = Arc::new(move || Timestamp::now() + ahead);
        host.launcher = Arc::new(move |launch| {
            assert_eq!((launch.program.to_str(), launch.env.len()), (Some("/usr/bin/security"), 1));
            let mut command = std::process::Command::new("/bin/sh");
            command
                .env_clear()
                .envs(&launch.env)
                .args(["-c", &script, "security"])
                .args(&launch.args);
            command
        });
        let keychain = Silent(self.silent.clone(), self.silent_reads.clone());
        Cursor::new(Profile::new(settings, host)).keychain(keychain)
    }

    /// Reads quota as a new process would, makes sure that it was `user`'s, and gives the source.
    async fn source_for(&self, user: &str) -> String {
        let source = self.cursor().quota().await.unwrap().source.unwrap();
        let request = self.dashboard.requests(USAGE).pop().unwrap();
        assert_eq!(request.header("authorization"), format!("Bearer {}", token(user)));
        source
    }

    /// Why there is no reading, having made sure that no request was made for one.
    async fn unknown(&self) -> Failure {
        let before = self.dashboard.requests("").len();
        let failure = self.cursor().quota().await.unwrap_err();
        assert_eq!(self.dashboard.requests("").len(), before);
        failure
    }

    fn sign_in(&self, file: &str, user: &str) {
        self.sandbox.write(file, auth_json(&token(user)));
    }

    fn sign_desktop_in(&self, token: &str, email: &str) {
        let file = self.sandbox.write("home/.config/Cursor/User/globalStorage/state.vscdb", "");
        let database = rusqlite::Connection::open(file).unwrap();
        database.execute("CREATE TABLE ItemTable (key TEXT, value BLOB)", []).unwrap();
        let items = "INSERT INTO ItemTable VALUES ('cursorAuth/accessToken', ?1), \
                     ('cursorAuth/cachedEmail', ?2)";
        database.execute(items, [token, email]).unwrap();
    }

    /// How often the keychain was read silently, and how often through `security`.
    fn keychain_reads(&self) -> (usize, usize) {
        (self.silent_reads.load(Ordering::Relaxed), self.sandbox.read("home/asked").lines().count())
    }
}

fn token(user: &str) -> String {
    jwt(user, FAR_FUTURE)
}

#[tokio::test]
async fn each_platform_has_its_file() {
    for (platform, usual, separate) in [
        (Platform::Linux, "home/.config/cursor", "work/cursor"),
        (Platform::MacOs, "home/.cursor", "work/.cursor"),
        (Platform::Windows, "home/AppData/Roaming/Cursor", "work/Cursor"),
    ] {
        let mut machine = Machine::new(platform);
        assert_mentions(&machine.unknown().await.message, usual);
        machine.sign_in(&format!("{usual}/auth.json"), "usual");
        machine.sign_in(&format!("{separate}/auth.json"), "separate");
        assert_eq!(machine.source_for("usual").await, "auth.json");
        let reads = machine.keychain_reads();
        assert_eq!(reads.0 > 0, platform == Platform::MacOs);
        machine.settings.home = Some(machine.sandbox.path("work"));
        machine.source_for("separate").await;
        assert_eq!(machine.keychain_reads(), reads);
    }
}

#[tokio::test]
async fn the_older_file_counts_only_where_the_newer_is_absent() {
    let mut machine = Machine::new(Platform::Linux);
    let config_home = machine.sandbox.path("xdg").display().to_string();
    machine.sandbox.set("XDG_CONFIG_HOME", config_home);
    machine.sign_in("xdg/cursor-agent/auth.json", "older");
    machine.source_for("older").await;
    machine.sandbox.write("xdg/cursor/auth.json", r#"{"storedIn": "os-secret-store"}"#);
    assert_mentions(&machine.unknown().await.message, "holds no token");
}

#[tokio::test]
async fn an_expired_token_makes_no_request() {
    let machine = Machine::new(Platform::Linux);
    machine.sandbox.write("home/.config/cursor/auth.json", auth_json(&jwt("user", 1000)));
    assert_mentions(&machine.unknown().await.message, "expired. Run `cursor-agent login`");
}

#[tokio::test]
async fn the_keychain_is_read_silently_first_and_then_through_security() {
    let mut machine = Machine::new(Platform::MacOs);
    machine.sign_in("home/.cursor/auth.json", "file");
    machine.security = format!("echo {}", token("prompted"));
    for _ in 0..2 {
        assert_eq!(machine.source_for("prompted").await, "keychain");
    }
    let asked = "find-generic-password -a cursor-user -s cursor-access-token -w\n";
    assert_eq!(machine.sandbox.read("home/asked"), asked.repeat(2));
    machine.silent = Lookup::Found(token("silent").into());
    machine.source_for("silent").await;
    machine.silent = Lookup::Missing;
    machine.source_for("file").await;
    assert_eq!(machine.keychain_reads(), (4, 2));
}

#[tokio::test]
async fn a_denied_or_unanswered_prompt_stops_every_process_asking_for_six_hours() {
    for denial in ["exit 51", "exit 128", "exec /bin/sleep 600"] {
        let mut machine = Machine::new(Platform::MacOs);
        machine.sign_in("home/.cursor/auth.json", "file");
        machine.security = denial.to_owned();
        machine.source_for("file").await;
        (machine.security, machine.ahead) =
            (format!("echo {}", token("kept")), Duration::from_hours(5));
        machine.source_for("file").await;
        assert_eq!(machine.keychain_reads(), (2, 1));
        machine.ahead = Duration::from_hours(6);
        machine.source_for("kept").await;
    }
}

#[tokio::test]
async fn a_locked_keychain_is_asked_again_at_the_next_reading() {
    let mut machine = Machine::new(Platform::MacOs);
    machine.security = "exit 36".to_owned();
    assert_mentions(&machine.unknown().await.message, "locked");
    machine.security = format!("echo {}", token("unlocked"));
    machine.source_for("unlocked").await;
}

#[tokio::test]
async fn a_refresh_asks_a_keychain_that_refused_and_ends_the_wait_for_all() {
    let mut machine = Machine::new(Platform::MacOs);
    machine.security = "exit 51".to_owned();
    machine.unknown().await;
    machine.security = format!("echo {}", token("allowed"));
    assert_mentions(&machine.unknown().await.message, "refresh");
    let refreshed = machine.cursor().refresh_quota().await.unwrap();
    assert_eq!(refreshed.source.as_deref(), Some("keychain"));
    machine.source_for("allowed").await;
}

#[tokio::test]
async fn a_keychain_that_needs_no_dialog_is_read_despite_a_denial() {
    let mut machine = Machine::new(Platform::MacOs);
    machine.security = "exit 51".to_owned();
    machine.unknown().await;
    machine.silent = Lookup::Found(token("silent").into());
    machine.source_for("silent").await;
}

#[tokio::test]
async fn the_credential_store_decides_what_is_read() {
    let mut machine = Machine::new(Platform::MacOs);
    machine.sign_in("home/.cursor/auth.json", "file");
    machine.sandbox.set(STORE, "file");
    machine.source_for("file").await;
    machine.sandbox.set(STORE, "memory");
    assert_mentions(&machine.unknown().await.message, "`memory`");
    assert_eq!(machine.keychain_reads(), (0, 0));
}

#[tokio::test]
async fn a_key_is_exchanged_once_and_no_login_is_read() {
    let mut machine = Machine::new(Platform::MacOs);
    machine.sandbox.set("WORK_KEY", API_KEY);
    machine.settings.api_key_env = Some("WORK_KEY".into());
    assert_eq!(machine.source_for("key_owner").await, "API key");
    let cursor = machine.cursor();
    for _ in 0..2 {
        cursor.quota().await.unwrap();
    }
    assert_eq!((machine.dashboard.requests(EXCHANGE).len(), machine.keychain_reads()), (2, (0, 0)));
}

#[tokio::test]
async fn the_session_token_serves_the_default_login_when_its_own_cannot() {
    let mut machine = Machine::new(Platform::Linux);
    machine.sandbox.set("CURSOR_SESSION_TOKEN", format!("web%3A%3A{}", token("web")));
    assert_eq!(machine.source_for("web").await, "CURSOR_SESSION_TOKEN");
    machine.sign_in("home/.config/cursor/auth.json", "cli");
    machine.source_for("cli").await;
    machine.sandbox.write("home/.config/cursor/auth.json", auth_json(&jwt("cli", 1000)));
    assert_mentions(&machine.unknown().await.message, "another user's");
    machine.settings.home = Some(machine.sandbox.path("work"));
    machine.unknown().await;
}

#[tokio::test]
async fn the_desktop_login_serves_only_for_the_same_user() {
    let machine = Machine::new(Platform::Linux);
    machine.sign_desktop_in(&format!("{:?}", token("me")), "Me@example.com");
    assert_mentions(&machine.unknown().await.message, "cannot be shown");

    let config = |email| format!(r#"{{"authInfo": {{"email": "{email}", "userId": 7}}}}"#);
    machine.sandbox.write("home/.cursor/cli-config.json", config("other@example.com"));
    assert_mentions(&machine.unknown().await.message, "another user's");
    let file = machine.sandbox.write("home/.cursor/cli-config.json", config("me@example.com"));
    assert_eq!(machine.source_for("me").await, "desktop app");

    fs::remove_file(file).unwrap();
    machine.sandbox.write("home/.config/cursor/auth.json", auth_json(&jwt("me", 1000)));
    machine.source_for("me").await;
    machine.sign_desktop_in("cursor-safe-storage:AAAA", "me@example.com");
    assert_mentions(&machine.unknown().await.message, "encrypted");
}
