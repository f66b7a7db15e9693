//! The oldest release of a vendor's program that fleet will drive.

use fleet_core::{Failure, FailureKind, text::clip};

/// A program, and the least version of it that behaves as its adapter expects.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LeastVersion {
    pub(crate) program: &'static str,
    pub(crate) version: &'static str,
}

impl LeastVersion {
    /// Refuses a program whose own account of its version, such as `codex-cli 0.152.0`, is too low.
    ///
    /// One that states no version is refused too, since that is what old releases do.
    pub(crate) fn check(self, stated: Option<&str>) -> Result<(), Failure> {
        let Self { program, version: least } = self;
        let cause = match stated.and_then(version_in) {
            Some(found) if numbers(found) >= numbers(least) => return Ok(()),
            Some(found) => format!("`{program}` is version {}", clip(found, 40)),
            None => format!("`{program}` did not state its version"),
        };
        Err(FailureKind::NotInstalled
            .because(format!("{cause}, and fleet needs {least} or later"))
            .advise("Update it"))
    }
}

/// The first run of numbers with dots between them.
fn version_in(text: &str) -> Option<&str> {
    let runs = text.split(|c: char| !c.is_ascii_digit() && c != '.');
    runs.map(|run| run.trim_matches('.')).find(|run| run.contains('.'))
}

fn numbers(version: &str) -> Vec<u64> {
    version.split('.').map_while(|part| part.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_by_their_numbers() {
        let least = LeastVersion { program: "agent", version: "0.160.0" };
        for stated in
            ["0.160.0", "agent-cli 0.1000.2", "fleet/1.0.0 (Debian 0.1)", "2026.07.06-ab1"]
        {
            assert_eq!(least.check(Some(stated)), Ok(()), "{stated}");
        }
        for stated in [Some("0.99.9"), Some("agent 0.159.10."), Some("unknown"), None] {
            let failure = least.check(stated).unwrap_err();
            assert_eq!(failure.kind, FailureKind::NotInstalled, "{stated:?}");
            assert!(failure.message.contains("0.160.0 or later"), "{failure}");
        }
    }
}
