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

-- The folder that a run was begun in, and the options that it was given for all its jobs.
ALTER TABLE batches ADD COLUMN folder TEXT;
ALTER TABLE batches ADD COLUMN options TEXT;

-- Format 1 did not keep those. Where every job had a worktree, that much must not be forgotten.
UPDATE batches SET options = json_object('workspace', 'worktree')
WHERE NOT EXISTS (
    SELECT 1 FROM specs WHERE seq IN (SELECT spec FROM jobs WHERE batch = batches.seq)
    AND specs.spec ->> '$.options.workspace' IS NOT 'worktree');

-- The jobs that a run's list once had, and may have again. One that never began has no `job`.
CREATE TABLE cut_jobs (
    batch INTEGER NOT NULL,
    key BLOB NOT NULL,
    job INTEGER,
    PRIMARY KEY (batch, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX cut_jobs_by_job ON cut_jobs (job) WHERE job IS NOT NULL;
