//! Gathering a batch's work on one branch.

use super::Fleet;
use crate::{Merge, Result};

impl Fleet {
    /// What the latest merge of a batch did, if it has been merged.
    pub async fn last_merge(&self, batch: &str) -> Result<Option<Merge>> {
        let batch = batch.to_owned();
        self.read(move |store, _| store.last_merge(store.find_batch(&batch)?)).await
    }
}
