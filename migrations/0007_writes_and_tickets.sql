-- How many writes of each tool have each outcome, so that a list of runs need not read their calls.
ALTER TABLE execution_trace ADD writes jsonb;

-- Runs that stopped before a write: it is in no path, so the index by content does not have it.
CREATE INDEX execution_trace_held_back ON execution_trace (started_at)
    WHERE writes @> '[{"outcome": "waiting"}]' OR writes @> '[{"outcome": "refused"}]';

-- A run with no intent is called by the end of its id.
CREATE INDEX execution_trace_by_id_end ON execution_trace (reverse(id));

-- Signed tickets that count no longer, such as the cookie of someone who has signed out.
CREATE TABLE spent_ticket (
    digest     bytea PRIMARY KEY,
    expires_at timestamptz NOT NULL
);
