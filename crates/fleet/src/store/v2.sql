-- A job's state moves from flags in its record to one value, `life`. The columns `state` and
-- `settled` stay, as an index of it.

UPDATE jobs SET record = json_set(
    json_remove(record, '$.attempts', '$.follow_up', '$.thread', '$.under_way', '$.in_flight',
                '$.setbacks', '$.given_up'),
    '$.life', json_object(
        'state', json(CASE
            WHEN settled AND record ->> '$.given_up' THEN json_object('given_up', state)
            WHEN settled THEN json_object('finished', state)
            WHEN state = 'running' THEN json_object('running', json_object('account', account))
            WHEN state = 'queued' THEN json_object('queued', 'turn')
            ELSE json_object('suspended', state)
        END),
        'message', iif(record ->> '$.follow_up', 'follow_up', 'first'),
        'work', iif(
            record ->> '$.under_way' OR record ->> '$.in_flight' AND record ->> '$.thread' IS NOT NULL,
            'begun', 'not_begun'),
        'thread', record -> '$.thread',
        'attempts', json(coalesce(record -> '$.attempts', '[]'))))
WHERE json_valid(record);

-- The folder that a run was begun in, and what it was given for all its jobs.
ALTER TABLE batches ADD COLUMN folder TEXT;
ALTER TABLE batches ADD COLUMN options TEXT;
ALTER TABLE batches ADD COLUMN template TEXT;
ALTER TABLE batches ADD COLUMN budget TEXT;

-- Format 1 did not keep those, so the options that all of a run's jobs have stand for them.
CREATE TEMP TABLE batch_specs AS
SELECT batch, specs.spec FROM (SELECT DISTINCT batch, spec FROM jobs WHERE batch IS NOT NULL) AS used
JOIN specs ON specs.seq = used.spec WHERE json_valid(specs.spec);
CREATE INDEX temp.batch_specs_by_batch ON batch_specs (batch);

UPDATE batches SET options = (
    SELECT json_group_object(name, json(value)) FROM (
        SELECT option.key AS name, min(spec -> option.fullkey) AS value
        FROM batch_specs, json_each(spec, '$.options') AS option
        WHERE batch = batches.seq
            -- An account that only a job file named has no consent to its bills.
            AND NOT (option.key = 'prefer' AND EXISTS (
                SELECT value FROM json_each(option.value)
                INTERSECT SELECT value FROM json_each(spec, '$.accounts')
                EXCEPT SELECT value FROM json_each(spec, '$.named')))
        GROUP BY name
        HAVING count(DISTINCT spec -> option.fullkey) = 1
            AND count(*) = (SELECT count(*) FROM batch_specs WHERE batch = batches.seq)));

-- A row can only have lowered its access, so the most that any has is what the run was given.
UPDATE batches SET folder = options ->> '$.cwd', options = json_patch(options, json_object(
    'cwd', NULL,
    'access', (SELECT max(spec ->> '$.options.access') FILTER (WHERE spec ->> '$.options.access' != 'read')
               FROM batch_specs WHERE batch = batches.seq)));
DROP TABLE batch_specs;

-- A list with no name or file is found by its folder, and then by its jobs.
UPDATE batches SET key = 'unnamed' || substr(key, instr(key, char(10))) WHERE key LIKE 'content %';

-- The latest readings of the accounts' windows, for reports.
CREATE TABLE readings (
    seq INTEGER PRIMARY KEY,
    account TEXT NOT NULL,
    label TEXT NOT NULL,
    at INTEGER NOT NULL,
    used_percent REAL NOT NULL,
    resets_at INTEGER
) STRICT;

-- The commits that its worktree jobs start from, however often it is continued.
ALTER TABLE batches ADD COLUMN pins TEXT;
-- When it is wanted, as that was given and as an instant.
ALTER TABLE batches ADD COLUMN due TEXT;
-- The fleet that has run all its jobs, and is still giving their outcomes to its caller.
ALTER TABLE batches ADD COLUMN closer INTEGER;

-- The jobs that a run's list once had, and may have again. One that never began has no `job`.
CREATE TABLE cut_jobs (
    batch INTEGER NOT NULL,
    key BLOB NOT NULL,
    job INTEGER,
    PRIMARY KEY (batch, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX cut_jobs_by_job ON cut_jobs (job) WHERE job IS NOT NULL;

-- A run's jobs in the order of its file, and which come after which, as JSON. A run has no row here
-- if it has no edges and its jobs' numbers are in that order.
CREATE TABLE lineups (batch INTEGER PRIMARY KEY, jobs TEXT NOT NULL, graph TEXT NOT NULL) STRICT;
-- A fingerprint of the jobs that a job comes after, and the one for which it was last skipped.
ALTER TABLE jobs ADD COLUMN parents INTEGER;
ALTER TABLE jobs ADD COLUMN skipped_for INTEGER;
CREATE INDEX jobs_skipped ON jobs (skipped_for, state, batch) WHERE skipped_for IS NOT NULL;

-- The values that a job's prompt was made from, as a JSON object.
ALTER TABLE jobs ADD COLUMN input TEXT;
-- The latest follow-up that a model took in, whose outcome counts for this job in its batch.
ALTER TABLE jobs ADD COLUMN succeeded_by INTEGER;

-- The latest merge of a batch into each branch, and what has become of each row there.
CREATE TABLE merges (
    batch INTEGER NOT NULL,
    branch TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    summary TEXT NOT NULL,
    PRIMARY KEY (batch, branch)
) STRICT;
CREATE TABLE merged_rows (
    job INTEGER NOT NULL,
    branch TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (job, branch)
) STRICT;

-- What a run was given, so that it can be resumed with no file. `added` counts the rows at its end
-- that were added since, and `revision` changes with each write.
CREATE TABLE definitions (
    batch INTEGER PRIMARY KEY,
    revision INTEGER NOT NULL,
    added INTEGER NOT NULL,
    settings TEXT NOT NULL
) STRICT;
-- Its rows, in parts: one for those that it was given, and one more for each addition.
CREATE TABLE definition_parts (
    batch INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    part TEXT NOT NULL,
    PRIMARY KEY (batch, revision)
) STRICT;
ALTER TABLE batches ADD COLUMN paused INTEGER NOT NULL DEFAULT 0;
-- For listings: its command line, what cut it short, and its rows' states while nothing runs it.
ALTER TABLE batches ADD COLUMN command TEXT;
ALTER TABLE batches ADD COLUMN obstacle TEXT;
ALTER TABLE batches ADD COLUMN counts TEXT;
UPDATE batches SET counts = (
    SELECT json_group_array(json_object('state', state, 'has_begun', json(has_begun), 'jobs', jobs))
    FROM (SELECT state, iif(account IS NULL, 'false', 'true') AS has_begun, count(*) AS jobs
          FROM jobs WHERE batch = batches.seq GROUP BY 1, 2));

-- The options whose queued jobs wait for a reset, so that parking a lane writes none of its jobs.
CREATE TABLE parked (
    holder INTEGER NOT NULL,
    spec INTEGER NOT NULL,
    lane INTEGER NOT NULL,
    batch INTEGER,
    cause TEXT NOT NULL,
    PRIMARY KEY (holder, spec, lane)
) STRICT, WITHOUT ROWID;

-- What people have said to jobs while they ran. `state` is new, sent or heard.
CREATE TABLE messages (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    job INTEGER NOT NULL,
    state TEXT NOT NULL,
    text TEXT NOT NULL,
    -- Whether it was sent to an earlier job of the conversation, which never heard it.
    is_inherited INTEGER NOT NULL DEFAULT false
) STRICT;
CREATE INDEX messages_by_job ON messages (job);

-- What usage needs in order to tell which effort got a job to pass.
ALTER TABLE attempts ADD COLUMN effort TEXT;
ALTER TABLE attempts ADD COLUMN is_review INTEGER NOT NULL DEFAULT 0;
