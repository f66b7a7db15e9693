//! The dashboard, in a build that cannot call it.

use std::sync::Arc;

use fleet_core::{Billing, Failure, Quota};

use super::{
    keychain::{self, Keychain},
    visit::Visit,
};
use crate::{Profile, cursor::auth_info::AuthInfo};

pub(super) struct Dashboard {
    pub(super) keychain: Arc<dyn Keychain>,
}

impl Dashboard {
    pub(super) fn new(_: Profile) -> Self {
        Self { keychain: Arc::new(keychain::System) }
    }

    /// Nothing shows that on-demand spending is off, so the plan is taken for one that bills.
    pub(super) async fn read(&self, _: &AuthInfo, _: &mut Visit) -> Result<Quota, Failure> {
        Ok(Quota {
            billing: Some(Billing::Plan),
            bills_overage: Some(true),
            problem: Some(
                "reading Cursor's quota needs fleet's `http` feature, which this build lacks"
                    .into(),
            ),
            ..Quota::default()
        })
    }
}
