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
