//! The quota of the providers behind opencode that tell it to the holder of a key.

use fleet_core::{Billing, Failure, Quota, Scope};
use secrecy::SecretString;

use crate::{
    Profile,
    meter::{self, Meter, Reader},
};

struct Source {
    /// The variable in which opencode looks for the key.
    variable: &'static str,
    meter: &'static Meter,
    /// The models that its limits concern.
    models: &'static str,
    sells_plans: bool,
}

const SOURCES: [Source; 2] = [
    Source {
        variable: "OPENCODE_API_KEY",
        meter: &meter::OPENCODE_GO,
        models: "opencode-go/*",
        sells_plans: true,
    },
    Source {
        variable: "OPENROUTER_API_KEY",
        meter: &meter::OPENROUTER,
        models: "openrouter/*",
        sells_plans: false,
    },
];

/// The provider whose key an account names.
pub(super) struct KeyedProvider {
    source: &'static Source,
    reader: Reader,
}

impl KeyedProvider {
    pub(super) fn of(profile: &Profile) -> Option<Self> {
        let settings = &profile.settings;
        let named = SOURCES.iter().find(|it| settings.api_key_env.as_deref() == Some(it.variable));
        let source =
            named.or_else(|| SOURCES.iter().find(|it| settings.env.contains_key(it.variable)))?;
        let origin = source.meter.origin("quota_url", settings.quota_url.as_deref());
        Some(Self { source, reader: Reader::new(source.meter, profile, origin) })
    }

    /// Whether the account's own model is one that a plan covers. The same key pays for others.
    pub(super) fn may_be_plan(&self, profile: &Profile) -> bool {
        let model = profile.settings.model.as_deref().unwrap_or_default();
        self.source.sells_plans && Scope::only([self.source.models]).contains(model)
    }

    pub(super) async fn read(&self, profile: &Profile) -> Result<Quota, Failure> {
        let key = match profile.settings.env.get(self.source.variable) {
            Some(key) => SecretString::from(key.trim()),
            None => profile.api_key()?.unwrap_or_default(),
        };
        let mut quota = self.reader.read(&key, profile.host.now()).await?;
        for window in &mut quota.windows {
            window.scope = Scope::only([self.source.models]);
        }
        if self.may_be_plan(profile) && quota.billing == Some(Billing::Plan) {
            quota.outside_plan = Some(Scope::except([self.source.models]));
        }
        Ok(quota)
    }
}
