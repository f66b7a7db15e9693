//! Turns a launch and a policy into a run of the helper.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use fleet_core::{Failure, FailureKind, adapter::Launch, confinement::Policy};

use super::request::{self, Mechanism, Request, is_within};
use crate::paths::resolve;

/// Why commands cannot be confined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unconfinable(pub(super) String);

impl fmt::Display for Unconfinable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unconfinable {}

impl From<std::io::Error> for Unconfinable {
    fn from(error: std::io::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<Unconfinable> for Failure {
    fn from(why: Unconfinable) -> Self {
        FailureKind::Policy.because(format!("commands cannot be confined: {why}"))
    }
}

/// A way to confine commands that a [`probe`](super::probe()) has seen to work.
#[derive(Clone, Debug)]
pub struct Confiner {
    pub(super) helper: PathBuf,
    pub(super) mechanism: Mechanism,
    /// Why a stronger mechanism is not in use.
    pub(super) shortfall: Option<Unconfinable>,
    pub(super) shims: PathBuf,
}

impl Confiner {
    /// What enforces its policies.
    pub fn mechanism(&self) -> Mechanism {
        self.mechanism
    }

    /// Why it can keep nothing read-only or hidden inside a writable folder, if it cannot.
    pub fn shortfall(&self) -> Option<&Unconfinable> {
        self.shortfall.as_ref()
    }

    /// `launch`, kept to `policy`. It fails unless the whole policy can be enforced.
    ///
    /// A writable folder that does not exist yet is left out.
    pub fn confine(&self, launch: &Launch, policy: &Policy) -> Result<Launch, Unconfinable> {
        self.through_helper(launch, &self.request(policy)?)
    }

    /// `launch`, for which `folder` is read-only. It keeps its network, variables and other files.
    pub fn protect(&self, launch: &Launch, folder: &Path) -> Result<Launch, Unconfinable> {
        self.require_exceptions(folder)?;
        self.through_helper(launch, &Request::Protect(folder.canonicalize()?))
    }

    pub(super) fn request(&self, policy: &Policy) -> Result<Request, Unconfinable> {
        let policy = request::resolved(policy);
        // A command that could replace either would have the next one run unconfined.
        for own in [&self.helper, &self.shims] {
            // The link in `/proc` leads to the running program, whatever becomes of its file.
            let is_replaceable = !own.starts_with("/proc")
                && resolve(own).is_none_or(|own| is_within(&own, &policy.writable));
            if is_replaceable {
                return Err(Unconfinable(format!("they could replace {}", own.display())));
            }
        }
        let hidden_inside = policy.hidden.iter().filter(|path| is_within(path, &policy.writable));
        if let Some(exception) = policy.read_only.iter().chain(hidden_inside).next() {
            self.require_exceptions(exception)?;
        }
        Ok(Request::Confine { mechanism: self.mechanism, policy, shims: self.shims.clone() })
    }

    fn require_exceptions(&self, path: &Path) -> Result<(), Unconfinable> {
        let Some(why) = &self.shortfall else { return Ok(()) };
        let (mechanism, path) = (self.mechanism, path.display());
        Err(Unconfinable(format!("{mechanism} cannot protect {path}, and {why}")))
    }

    fn through_helper(&self, launch: &Launch, request: &Request) -> Result<Launch, Unconfinable> {
        let mut helper =
            Launch { program: self.helper.clone(), args: Vec::new(), ..launch.clone() };
        helper.arg(request::RUN).arg(encode(request)?).arg(&launch.program).args(&launch.args);
        Ok(helper)
    }
}

/// It fails for a path that is not text.
pub(super) fn encode(request: &Request) -> Result<String, Unconfinable> {
    serde_json::to_string(request).map_err(|error| Unconfinable(error.to_string()))
}
