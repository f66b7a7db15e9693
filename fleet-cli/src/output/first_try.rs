//! Says when a batch's cheap first try is wasting quota.

use fleet::{Fleet, Outcome, Step, report::WastedFirstTry};

/// Looks for waste as a batch's outcomes come.
#[derive(Default)]
pub(crate) struct FirstTryWatch {
    escalated: usize,
    /// How many jobs had been escalated at the last look.
    looked_at: usize,
    told: Option<WastedFirstTry>,
}

impl FirstTryWatch {
    /// Takes in `outcomes`, and warns the first time that there is waste.
    pub(crate) async fn see(
        &mut self,
        fleet: &Fleet,
        batch: &str,
        outcomes: &[Outcome],
    ) -> fleet::Result<()> {
        let was_escalated =
            |outcome: &&Outcome| outcome.attempts.iter().any(|it| it.step == Step::Escalation);
        self.escalated += outcomes.iter().filter(was_escalated).count();
        // Each look reads all of the batch's attempts, so they grow further apart.
        if self.told.is_none() && self.escalated > self.looked_at * 3 / 2 {
            self.look(fleet, batch).await?;
        }
        Ok(())
    }

    /// Warns with the batch's last figures, unless those have been given.
    pub(crate) async fn finish(&mut self, fleet: &Fleet, batch: &str) -> fleet::Result<()> {
        if self.escalated > 0 {
            self.look(fleet, batch).await?;
        }
        Ok(())
    }

    async fn look(&mut self, fleet: &Fleet, batch: &str) -> fleet::Result<()> {
        self.looked_at = self.escalated;
        if let Some(waste) = fleet::internal::wasted_first_try(fleet, batch).await?
            && self.told.replace(waste) != Some(waste)
        {
            super::warn(format!("the first try {}", describe(&waste)));
        }
        Ok(())
    }
}

/// What follows "the first try".
pub(crate) fn describe(
    WastedFirstTry { tried, passed, cost_share, .. }: &WastedFirstTry,
) -> String {
    let cost =
        cost_share.map(|share| format!(", and costs {:.0}% of an escalated one", 100.0 * share));
    format!(
        "wastes quota: it passed {passed} of {tried} jobs{}. Start with the model and effort that they are escalated to",
        cost.unwrap_or_default()
    )
}
