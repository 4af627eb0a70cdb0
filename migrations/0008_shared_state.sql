-- What programs keep between runs, with mcp.state.
CREATE TABLE shared_state (
    key        text COLLATE "C" PRIMARY KEY,
    -- JSON. Text, because jsonb refuses NUL and reorders keys.
    value_json text NOT NULL,
    changed_at timestamptz NOT NULL DEFAULT now(),
    trace_id   text NOT NULL
);

-- The keys that a run is sending writes on the strength of. A hold counts only while its attempt is running.
CREATE TABLE state_hold (
    trace_id  uuid NOT NULL REFERENCES run_journal ON DELETE CASCADE,
    epoch     integer NOT NULL,
    key       text COLLATE "C" NOT NULL,
    -- It covers every key that starts so.
    is_prefix boolean NOT NULL,
    PRIMARY KEY (key, is_prefix, trace_id, epoch)
);
CREATE INDEX ON state_hold (trace_id);
CREATE INDEX ON state_hold (key) WHERE is_prefix;
