//! A scratch machine: a home, a project, a `PATH` of stand-ins, and nothing of the real user's.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use fleet_vendors::{Host, Profile, Settings};
use tempfile::TempDir;

/// A program of this workspace, such as `fleet` or `stand-in-cursor`.
pub fn built(name: &str) -> PathBuf {
    let this = std::env::current_exe().expect("the path of this program");
    let file = format!("{name}{}", std::env::consts::EXE_SUFFIX);
    // Cargo keeps a test program in `build/PACKAGE/HASH/out`, under the folder of the others.
    let found = this.ancestors().skip(1).take(5).map(|dir| dir.join(&file)).find(|p| p.is_file());
    found.unwrap_or_else(|| panic!("{name} is not built; run `cargo build` first"))
}

/// A scratch machine, removed when it is dropped.
pub struct Sandbox {
    root: PathBuf,
    /// The whole environment of what runs here.
    pub env: BTreeMap<String, String>,
    _cleanup: TempDir,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::within(&std::env::temp_dir())
    }
}

impl Sandbox {
    /// A sandbox in a new folder under `parent`.
    pub fn within(parent: &Path) -> Self {
        let folder = tempfile::Builder::new().prefix("fleet-").tempdir_in(parent).unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["home", "project", "bin", "tmp"] {
            fs::create_dir(root.join(name)).unwrap();
        }
        let at = |name: &str| root.join(name).display().to_string();
        let env = [
            ("HOME", at("home")),
            ("TMPDIR", at("tmp")),
            ("FLEET_STATE_DIR", at("state")),
            // Not /usr/local/bin or the user's own folders, where real vendor CLIs live.
            ("PATH", format!("{}:{}", at("bin"), system_tools().display())),
            // Some tests widen the PATH, and none may reach this machine's own power service.
            ("FLEET_KEEP_AWAKE", "false".to_owned()),
            ("TZ", "UTC".to_owned()),
            ("LANG", "C.UTF-8".to_owned()),
        ];
        let env = env.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        Self { root, env, _cleanup: folder }
    }

    /// A path in the sandbox, such as `home/.config` or `project/a.txt`.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    /// The folder that jobs work in.
    pub fn project(&self) -> PathBuf {
        self.path("project")
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// A file's text, which is empty if there is no such file.
    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.path(relative)).unwrap_or_default()).into_owned()
    }

    /// Sets a variable for all that is started afterwards.
    pub fn set(&mut self, name: &str, value: impl Into<String>) -> &mut Self {
        self.env.insert(name.to_owned(), value.into());
        self
    }

    /// Puts `program` on the sandbox's `PATH` as `name`.
    pub fn install(&self, name: &str, program: impl AsRef<Path>) -> PathBuf {
        let path = self.path("bin").join(name);
        link(program.as_ref(), &path).unwrap();
        path
    }

    /// The sandbox as an adapter's machine.
    pub fn host(&self) -> Host {
        Host::isolated(self.path("home"), &self.env)
    }

    /// The same, for a test that confines commands. Its own `main` is not one that could.
    pub fn confining_host(&self) -> Host {
        let mut host = self.host();
        host.confiner = Some(built("fleet"));
        host
    }

    /// An account on this machine, with its settings adjusted by `adjust`.
    pub fn profile(&self, adjust: impl FnOnce(&mut Settings)) -> Profile {
        let mut settings = Settings::default();
        settings.name = "test".to_owned();
        adjust(&mut settings);
        Profile::new(settings, self.host())
    }

    /// A command that runs in the project, with the sandbox's environment and no other.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> std::process::Command {
        let mut command = std::process::Command::new(program);
        command.env_clear().envs(&self.env).current_dir(self.project());
        command.stdin(std::process::Stdio::null());
        command
    }
}

/// A folder of links to the ordinary programs that tests use, and to no vendor's.
fn system_tools() -> &'static Path {
    const TOOLS: &str = "awk basename bash cat chmod cut dirname env git git-lfs grep head kill ln ls mkdir \
                         mv node printf ps rm sed seq setsid sh sleep tail touch tr true uname wc yes";
    static FOLDER: std::sync::LazyLock<PathBuf> = std::sync::LazyLock::new(|| {
        let folder = std::env::current_exe().unwrap().with_file_name("system-tools");
        fs::create_dir_all(&folder).unwrap();
        let path = std::env::var_os("PATH").unwrap_or_default();
        for tool in TOOLS.split_whitespace() {
            let found =
                std::env::split_paths(&path).map(|dir| dir.join(tool)).find(|p| p.is_file());
            // Another test process may have made the link first.
            let _ = found.map(|program| link(&program, &folder.join(tool)));
        }
        folder
    });
    &FOLDER
}

#[cfg(unix)]
fn link(program: &Path, path: &Path) -> std::io::Result<()> {
    std::os::unix::fs::symlink(program, path)
}

#[cfg(windows)]
fn link(program: &Path, path: &Path) -> std::io::Result<()> {
    fs::copy(program, path.with_extension("exe")).map(drop)
}
