//! What differs from one provider to the next.

use fleet_core::Billing;

use crate::meter::{self, Meter};

/// A company that serves its models through Anthropic's API.
pub(super) struct Row {
    /// The vendor's name in the config.
    pub(super) name: &'static str,
    pub(super) key_variable: &'static str,
    /// Its hosts, and how its quota is read.
    pub(super) meter: &'static Meter,
    /// Where Anthropic's API is on those hosts.
    pub(super) api_path: &'static str,
    pub(super) model: &'static str,
    /// The model for Claude Code's small chores.
    pub(super) small_model: &'static str,
    /// `None` if only a reading can tell.
    pub(super) billing: Option<Billing>,
    /// The `TZ` of the reset times in its errors, if they name none.
    pub(super) zone: Option<&'static str>,
}

pub(super) const GLM: Row = Row {
    name: "glm",
    key_variable: "GLM_API_KEY",
    meter: &meter::GLM,
    api_path: "/api/anthropic",
    model: "glm-5.4",
    small_model: "glm-5.3-flash",
    billing: None,
    zone: Some("CST-8"),
};

pub(super) const MINIMAX: Row = Row {
    name: "minimax",
    key_variable: "MINIMAX_API_KEY",
    meter: &meter::MINIMAX,
    api_path: "/anthropic",
    model: "MiniMax-M4",
    small_model: "MiniMax-M3.1-Flash",
    billing: None,
    zone: None,
};

pub(super) const KIMI: Row = Row {
    name: "kimi",
    key_variable: "KIMI_API_KEY",
    meter: &meter::KIMI,
    api_path: "/coding",
    model: "k3.2-flash",
    small_model: "k3.2-flash",
    billing: None,
    zone: None,
};

pub(super) const DEEPSEEK: Row = Row {
    name: "deepseek",
    key_variable: "DEEPSEEK_API_KEY",
    meter: &meter::DEEPSEEK,
    api_path: "/anthropic",
    model: "deepseek-flash",
    small_model: "deepseek-flash",
    billing: Some(Billing::Metered),
    zone: None,
};

pub(super) const ALL: [&Row; 4] = [&GLM, &MINIMAX, &KIMI, &DEEPSEEK];
