//! Whether a check gets the packages that the work asks for.

use std::path::Path;

use fleet_core::{Access, Failure};

use crate::{setup::Setup, spec::Spec, workspace::pool::manifests_differ};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Packages {
    /// The work has changed no manifest.
    Unchanged,
    /// `setup` runs on the work itself.
    Own,
    /// It may not, since that would give the job's scripts the network or credentials.
    Withheld,
}

impl Packages {
    pub(super) async fn of(
        setup: &Setup,
        spec: &Spec,
        origin: &Path,
        [ground, work]: [&str; 2],
    ) -> Result<Self, Failure> {
        if spec.setup().is_none() || !manifests_differ(&setup.host, origin, ground, work).await? {
            return Ok(Self::Unchanged);
        }
        let given = &setup.setup_credentials;
        let has_as_much = spec.has_network() && given.env.is_empty() && given.files.is_empty();
        Ok(if has_as_much || spec.access() == Access::Full { Self::Own } else { Self::Withheld })
    }

    /// The commit to set up on, and the one to check.
    pub(super) fn commits(self, [ground, work]: [&str; 2]) -> [&str; 2] {
        [if self == Self::Own { work } else { ground }, work]
    }
}
