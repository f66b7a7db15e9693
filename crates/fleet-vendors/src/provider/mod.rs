//! Other companies' models, run through Claude Code with nothing but a key.

mod isolation;
mod table;

use std::sync::Arc;

use async_trait::async_trait;
use fleet_core::{
    Catalog, Failure, FailureKind, Model, Quota,
    adapter::{Adapter, Answer, Capabilities, Launch, Login, Reporter, Turn},
};

use self::table::Row;
use crate::{
    Claude, Profile, Vendor,
    meter::{self, Reader},
};

macro_rules! vendors {
    ($($row:ident),+) => {$(
        pub(crate) const $row: Vendor = Vendor {
            key_variable: Some(table::$row.key_variable),
            check: |settings| isolation::check(&table::$row, settings),
            ..Vendor::new(table::$row.name, |profile| Arc::new(Provider::new(&table::$row, profile)))
        };
    )+};
}

vendors!(GLM, MINIMAX, KIMI, DEEPSEEK);

/// An account at GLM, MiniMax, Kimi or DeepSeek.
pub struct Provider {
    row: &'static Row,
    profile: Profile,
    for_claude: Profile,
    claude: Claude,
    reader: Reader,
}

crate::debug::opaque!(Provider);

impl Provider {
    /// The account that `profile` describes, at `glm`, `minimax`, `kimi` or `deepseek`.
    pub fn named(vendor: &str, profile: Profile) -> Option<Self> {
        Some(Self::new(table::ALL.into_iter().find(|row| row.name == vendor)?, profile))
    }

    fn new(row: &'static Row, mut profile: Profile) -> Self {
        profile.settings.api_key_env.get_or_insert_with(|| row.key_variable.to_owned());
        let for_claude = isolation::for_claude(row, &profile);
        let reader =
            Reader::new(row.meter, &profile, isolation::quota_origin(row, &profile.settings));
        Self { row, profile, claude: Claude::new(for_claude.clone()), for_claude, reader }
    }

    /// Claude Code, once it is known to send the right key to the right host.
    fn claude(&self) -> Result<&Claude, Failure> {
        isolation::check(self.row, &self.profile.settings)
            .map_err(|bad| meter::misconfigured(&bad))?;
        isolation::key(&self.profile)?;
        isolation::vet_home(&self.for_claude)?;
        Ok(&self.claude)
    }
}

#[async_trait]
impl Adapter for Provider {
    fn vendor(&self) -> &str {
        self.row.name
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            quota_interval: Some(meter::INTERVAL),
            billing: self.row.billing,
            metered_unless_plan: true,
            third_party: false,
            default_model: Some(self.row.model),
            ..self.claude.capabilities()
        }
    }

    async fn run(&self, turn: &Turn, reporter: &Reporter) -> Result<Answer, Failure> {
        // Claude Code takes any key for one that pays by use, so it cannot confirm a plan.
        let mut turn = turn.clone();
        turn.billing = None;
        self.claude()?.run(&turn, reporter).await
    }

    async fn quota(&self) -> Result<Quota, Failure> {
        self.reader.read(&isolation::key(&self.profile)?, self.profile.host.now()).await
    }

    async fn models(&self) -> Result<Catalog, Failure> {
        let mut models = vec![Model { default: true, ..Model::new(self.row.model) }];
        if self.row.small_model != self.row.model {
            models.push(Model::new(self.row.small_model));
        }
        Ok(models.into_iter().collect())
    }

    async fn login(&self) -> Result<Login, Failure> {
        let version = self.claude()?.login().await?.version;
        let billing = match self.quota().await {
            Ok(quota) => quota.billing,
            Err(failure)
                if matches!(failure.kind, FailureKind::Auth | FailureKind::Unavailable) =>
            {
                return Err(failure);
            }
            // The key was not refused, and jobs can do without a reading.
            Err(_) => self.row.billing,
        };
        Ok(Login { identity: self.profile.settings.api_key_env.clone(), version, billing })
    }

    async fn interactive(&self, turn: &Turn) -> Result<Launch, Failure> {
        let mut launch = self.claude()?.interactive(turn).await?;
        // A repository's settings could name another host.
        launch.arg("--setting-sources=user");
        Ok(launch)
    }

    fn secrets(&self) -> Vec<String> {
        self.profile.secrets()
    }

    async fn close(&self) {
        self.claude.close().await;
    }
}
