//! Keeps a history of each account's windows, at a cost that does not grow with the number of jobs.

use std::{collections::HashMap, time::Duration};

use fleet_core::{Window, schedule::Account, time::between};
use jiff::Timestamp;

use crate::{Result, store::Store};

/// The least movement that is worth a row, in percent.
const STEP: f64 = 0.5;
/// A window that stands still is logged this often, so that it is known to have stood still.
const STILL: Duration = Duration::from_mins(15);

/// What this fleet last logged of one account's windows, and when.
pub(super) struct History {
    account: String,
    logged: HashMap<String, (Window, Timestamp)>,
}

impl History {
    pub(super) fn new(account: &str) -> Self {
        Self { account: account.to_owned(), logged: HashMap::new() }
    }

    pub(super) fn update(
        &mut self,
        store: &Store,
        account: &Account,
        now: Timestamp,
    ) -> Result<()> {
        // What the person has used since an old reading would pass for the next job's work.
        let is_stale = account.read_at().is_some_and(|at| between(at, now) > STILL);
        for window in account.quota(now).windows {
            let is_news = match self.logged.get(&window.label) {
                Some((last, at)) => has_moved(last, &window, now) || between(*at, now) > STILL,
                None => true,
            };
            let is_counted = !account.limits.allowances.is_empty();
            if is_news && (is_counted || !is_stale) {
                store.log_reading(&self.account, &window, now)?;
                self.logged.insert(window.label.clone(), (window, now));
            }
        }
        Ok(())
    }
}

fn has_moved(last: &Window, window: &Window, now: Timestamp) -> bool {
    // A reset that is only restated, with a little jitter, is no news.
    let is_new_period =
        last.resets_at != window.resets_at && last.resets_at.is_none_or(|reset| reset <= now);
    is_new_period || (window.used_percent - last.used_percent).abs() >= STEP
}
