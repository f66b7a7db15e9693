//! What an adapter declares that its account can do.

use std::time::Duration;

use crate::{Access, Billing, confinement::Commands, text::keywords};

keywords! {
    /// How well a vendor keeps an agent to an access level.
    pub enum Support as "support" {
        /// It cannot run at this level.
        Unsupported = "unsupported",
        /// It may not hold, so fleet checks the working tree afterwards.
        Guarded = "guarded",
        /// The vendor refuses whatever goes beyond it.
        Enforced = "enforced",
    }
}

keywords! {
    /// How far a vendor can restrict an agent's built-in tools.
    pub enum ToolControl as "tool control" {
        /// Not at all.
        No = "no",
        /// It can take them all away.
        AllOrNone = "all or none",
        /// It can keep to any list.
        List = "list",
    }
}

/// What an account can do. The default is a vendor that can only answer a prompt.
#[derive(Clone, Debug, PartialEq)]
pub struct Capabilities {
    /// How `read` access is kept.
    pub read: Support,
    /// How `edit` access is kept.
    pub edit: Support,
    /// Whether `full` access is on offer.
    pub full: Support,
    /// Whether it can continue a conversation.
    pub resume: bool,
    /// Whether a running turn takes messages from [`Reporter::inbox`](super::Reporter::inbox). Otherwise fleet ends the turn,
    /// and sends them in another.
    pub steer: bool,
    /// Whether it takes [`Turn::fork`](super::Turn::fork). Otherwise fleet puts a record of that conversation in the prompt.
    pub fork: bool,
    /// Whether it takes [`Turn::system`](super::Turn::system). Otherwise fleet puts that text in the prompt.
    pub system: bool,
    /// Whether it takes [`Turn::schema`](super::Turn::schema). Otherwise fleet puts the schema in the prompt.
    pub schema: bool,
    /// Whether it takes [`Turn::effort`](super::Turn::effort).
    pub effort: bool,
    /// How far it keeps to [`Turn::tools`](super::Turn::tools).
    pub tools: ToolControl,
    /// Whether it gives the agent exactly the servers in [`Turn::mcp`](super::Turn::mcp).
    pub mcp: bool,
    /// Whether it keeps the agent's tools away from [`Turn::deny`](super::Turn::deny). Under `full`, commands get past.
    pub deny_paths: bool,
    /// How its commands are confined under `edit`.
    pub commands: Commands,
    /// Whether it reports tokens.
    pub usage: bool,
    /// Whether it reports what a turn cost.
    pub cost: bool,
    /// Whether it reports tool calls. Otherwise any turn may have written files, and one that
    /// ends in silence may have done its work.
    pub reports_tools: bool,
    /// Whether it reports as it works, so that a long silence means that it has stalled.
    pub streams: bool,
    /// The least time between two calls of [`Adapter::quota`](super::Adapter::quota); `None` if it has no such reading.
    pub quota_interval: Option<Duration>,
    /// Whether running jobs report quota.
    pub quota_in_jobs: bool,
    /// Whether starting it may refresh a login, so that the first start should go alone.
    pub signs_in: bool,
    /// Whether it works elsewhere, on a hosted repository, and outlives fleet.
    pub remote: bool,
    /// Who pays, where the account's settings are enough to tell.
    pub billing: Option<Billing>,
    /// Whether it counts as metered until a reading shows a plan, as a key that may have none does.
    pub metered_unless_plan: bool,
    /// Whether its settings send the work to another company than the vendor.
    pub third_party: bool,
    /// The model that a turn gets when it names none.
    pub default_model: Option<&'static str>,
    /// The names that stand for a choice among models, which therefore have no price.
    pub routing_models: &'static [&'static str],
}

impl Default for Capabilities {
    fn default() -> Self {
        Self {
            read: Support::Guarded,
            edit: Support::Guarded,
            full: Support::Enforced,
            resume: false,
            steer: false,
            fork: false,
            system: false,
            schema: false,
            effort: false,
            tools: ToolControl::No,
            mcp: false,
            deny_paths: false,
            commands: Commands::None,
            usage: false,
            cost: false,
            reports_tools: false,
            streams: false,
            quota_interval: None,
            quota_in_jobs: false,
            signs_in: false,
            remote: false,
            billing: None,
            metered_unless_plan: false,
            third_party: false,
            default_model: None,
            routing_models: &[],
        }
    }
}

impl Capabilities {
    /// How `access` is kept.
    pub fn support(&self, access: Access) -> Support {
        match access {
            Access::Read => self.read,
            Access::Edit => self.edit,
            Access::Full => self.full,
        }
    }
}
