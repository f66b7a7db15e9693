//! What stands behind an account that is only for leases, and has no vendor that fleet knows.

use fleet_core::{
    Failure, FailureKind,
    adapter::{Adapter, Answer, Capabilities, Reporter, ToolControl, Turn, async_trait},
};

pub(super) struct NoVendor;

#[async_trait]
impl Adapter for NoVendor {
    fn vendor(&self) -> &str {
        "none"
    }

    /// What the work can do is up to whoever runs it, so no option rules the account out.
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            effort: true,
            tools: ToolControl::List,
            mcp: true,
            usage: true,
            ..Capabilities::default()
        }
    }

    async fn run(&self, _: &Turn, _: &Reporter) -> Result<Answer, Failure> {
        Err(FailureKind::Invalid.because("the account is only for leases"))
    }
}
