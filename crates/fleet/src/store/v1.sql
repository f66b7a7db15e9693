-- Times are milliseconds since the epoch. A holder is a running fleet; see holders.rs.

CREATE TABLE meta (id_salt INTEGER NOT NULL) STRICT;
INSERT INTO meta VALUES (abs(random() / 2));

CREATE TABLE accounts (key TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE catalogs (
    account TEXT PRIMARY KEY,
    fetcher INTEGER,
    fetched_at INTEGER,
    catalog TEXT
) STRICT;

CREATE TABLE specs (seq INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, spec TEXT NOT NULL) STRICT;

CREATE TABLE batches (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT UNIQUE,
    key TEXT NOT NULL,
    name TEXT NOT NULL,
    holder INTEGER,
    created_at INTEGER NOT NULL,
    finished_at INTEGER
) STRICT;
CREATE INDEX batches_by_key ON batches (key);

CREATE TABLE jobs (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    batch INTEGER,
    digest BLOB,            -- of its content, by which a continued batch knows it
    root INTEGER,           -- the first job of its conversation, if it is a follow-up
    spec INTEGER NOT NULL,
    label TEXT,
    state TEXT NOT NULL,    -- queued, running, or its outcome's status
    settled INTEGER NOT NULL DEFAULT 0,
    holder INTEGER,
    account TEXT,
    created_at INTEGER NOT NULL,
    finished_at INTEGER,
    prompt TEXT NOT NULL,
    record TEXT,
    outcome TEXT
) STRICT;
CREATE INDEX jobs_by_batch ON jobs (batch);
-- All that a listing filters by, so that it reads only the rows that it shows.
CREATE INDEX jobs_listed ON jobs (seq, state, account, batch, holder, created_at);
CREATE INDEX jobs_held ON jobs (holder, state) WHERE holder IS NOT NULL;
CREATE INDEX jobs_by_end ON jobs (finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX jobs_by_root ON jobs (root) WHERE root IS NOT NULL;

CREATE TABLE attempts (
    job INTEGER NOT NULL,
    number INTEGER NOT NULL,
    batch INTEGER,
    account TEXT NOT NULL,
    model TEXT,
    reason TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    day TEXT NOT NULL,
    duration_ms INTEGER NOT NULL,
    error TEXT,
    input INTEGER,
    output INTEGER,
    cache_read INTEGER,
    cache_write INTEGER,
    weighted REAL NOT NULL,
    usd REAL,
    billed INTEGER NOT NULL,
    PRIMARY KEY (job, number)
) STRICT, WITHOUT ROWID;

-- A job's events as JSON lines, in chunks. `start` counts the bytes before the chunk.
CREATE TABLE events (
    job INTEGER NOT NULL,
    start INTEGER NOT NULL,
    lines TEXT NOT NULL,
    PRIMARY KEY (job, start)
) STRICT, WITHOUT ROWID;

CREATE TABLE locks (
    name TEXT NOT NULL,
    job INTEGER NOT NULL,
    holder INTEGER NOT NULL,
    PRIMARY KEY (name, job)
) STRICT, WITHOUT ROWID;

-- Attempts that wrote in a working tree, so that a guard does not blame their edits on another job.
CREATE TABLE writes (
    writer TEXT NOT NULL,
    job INTEGER NOT NULL,
    holder INTEGER,
    ended_at INTEGER,
    changes TEXT
) STRICT;
CREATE INDEX writes_by_end ON writes (ended_at);

CREATE TABLE stops (holder INTEGER NOT NULL, job INTEGER, batch INTEGER) STRICT;
