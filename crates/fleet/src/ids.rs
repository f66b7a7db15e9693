//! The numbers by which stored things and running callers are known.

use std::sync::atomic::{AtomicU64, Ordering};

use rusqlite::{
    ToSql,
    types::{Assign, FromSql, FromSqlResult, ValueRef},
};
use serde::Serialize;

macro_rules! stored_ids {
    ($($(#[$doc:meta])* $name:ident,)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        pub(crate) struct $name(pub(crate) i64);

        impl ToSql for $name {
            fn to_sql(&self, assign: Assign<'_>) -> rusqlite::Result<()> {
                self.0.to_sql(assign)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                i64::column_result(value).map(Self)
            }
        }
    )+};
}

stored_ids! {
    /// A job. An older job has a lower number.
    JobId,
    /// A batch.
    BatchId,
    /// A set of options that many jobs may share.
    SpecId,
    /// A running fleet, which holds slots, locks and jobs.
    HolderId,
}

impl JobId {
    /// A number that no job has, under which the ledger of attempts keeps leases.
    pub(crate) const LEASES: Self = Self(0);

    /// A number that no job has, for a lock that a person at a terminal holds.
    pub(crate) fn of_no_job() -> Self {
        Self(-fastrand::i64(1..))
    }

    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl HolderId {
    /// The holder that the scheduler knows as `owner`.
    pub(crate) fn of_owner(owner: u64) -> Self {
        Self(owner.cast_signed())
    }

    /// The scheduler's number for it.
    pub(crate) fn as_owner(self) -> u64 {
        self.0.cast_unsigned()
    }
}

/// A run, a batch or a lease in this process.
///
/// The client makes it up before it asks for anything, so that it can always take the request back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CallerId(u64);

impl CallerId {
    pub(crate) fn unused() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// What a later run of a batch knows a job by: its content, and its folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct JobKey(pub(crate) u128);

impl JobKey {
    /// The key of any job in `folder`, less its content.
    pub(crate) fn of_folder(folder: &std::path::Path) -> Self {
        let hash = blake3::hash(folder.as_os_str().as_encoded_bytes());
        Self(u128::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes")))
    }

    pub(crate) fn with(self, digest: [u8; 16]) -> Self {
        Self(self.0 ^ u128::from_le_bytes(digest))
    }
}
