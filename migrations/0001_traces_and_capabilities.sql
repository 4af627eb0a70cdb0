-- One row for each run, redacted.
CREATE TABLE execution_trace (
    id                text COLLATE "C" PRIMARY KEY,
    version           integer NOT NULL DEFAULT 1,
    -- This version is final, and its calls have been counted.
    settled           boolean NOT NULL DEFAULT true,
    status            text NOT NULL,
    success           boolean NOT NULL,
    started_at        timestamptz NOT NULL,
    total_duration_ms double precision NOT NULL DEFAULT 0,
    call_count        integer NOT NULL DEFAULT 0,
    -- The advisory lock that its owner holds while it runs.
    lock_key          bigint,
    -- Rows are searched a block at a time, in the order in which they came.
    arrival           bigint GENERATED ALWAYS AS IDENTITY,
    block             integer GENERATED ALWAYS AS ((arrival / 16384)::integer) STORED,
    executed_path     text[] NOT NULL DEFAULT '{}',
    tools_used        text[] NOT NULL DEFAULT '{}',
    capability        text,
    intent_words      text[] COLLATE "C" NOT NULL DEFAULT '{}',
    intent_folded     text COLLATE "C" NOT NULL DEFAULT '',
    intent            text,
    error             jsonb,
    code              text NOT NULL,
    task_results      jsonb NOT NULL DEFAULT '[]',
    -- Arguments, result, logs, calls, approvals and plan. As json, which keeps the order of keys.
    detail            json NOT NULL DEFAULT '{}'
);

CREATE INDEX execution_trace_by_time ON execution_trace (started_at, id);
CREATE INDEX execution_trace_by_block ON execution_trace (block, started_at);
-- One index for every filter, so that any combination is one intersection. Each search reads the whole pending list.
CREATE INDEX execution_trace_by_content ON execution_trace
    USING gin ((ARRAY[block]), (ARRAY[status]), (executed_path || tools_used || capability), intent_words)
    WITH (gin_pending_list_limit = 64);

-- Every word in intent_words. No trace that has it started after kept_until.
CREATE TABLE intent_word (
    word       text COLLATE "C" PRIMARY KEY,
    kept_until timestamptz NOT NULL
);

-- A run's whole result, unredacted. As text, since jsonb would reorder its keys and refuse some values.
CREATE TABLE run_result (
    trace_id    text COLLATE "C" PRIMARY KEY REFERENCES execution_trace ON DELETE CASCADE,
    result_json text NOT NULL,
    stored_at   timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX run_result_by_time ON run_result (stored_at);

-- lz4 is several times quicker than the default, but a server may have been built without it.
DO $$
BEGIN
    ALTER TABLE execution_trace
        ALTER code SET COMPRESSION lz4, ALTER task_results SET COMPRESSION lz4, ALTER detail SET COMPRESSION lz4;
    ALTER TABLE run_result ALTER result_json SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;
END $$;

CREATE TABLE tool_stats (
    tool           text PRIMARY KEY,
    calls          bigint NOT NULL,
    failures       bigint NOT NULL,
    total_ms       double precision NOT NULL,
    max_ms         double precision NOT NULL,
    last_called_at timestamptz NOT NULL
);

CREATE TABLE tool_shape (
    tool  text PRIMARY KEY,
    shape json
);

-- How much of each outbox file has been stored.
CREATE TABLE outbox_progress (
    segment     text PRIMARY KEY,
    moved_bytes bigint NOT NULL DEFAULT 0,
    moved_at    timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE capability_records (
    id                  uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    org                 text NOT NULL DEFAULT 'local',
    project             text NOT NULL DEFAULT 'default',
    namespace           text NOT NULL,
    action              text NOT NULL,
    -- Of the program, layout and comments aside.
    hash                text NOT NULL UNIQUE,
    -- The program that the record stands for. Programs are known by their hash, so the two are equal.
    workflow_pattern_id text NOT NULL,
    intent              text NOT NULL,
    intent_given        boolean NOT NULL,
    code                text NOT NULL,
    executed_path       text[] NOT NULL,
    tools_used          text[] NOT NULL,
    parameters          json NOT NULL,
    tool_schemas        jsonb NOT NULL,
    stale               text,
    created_by          text NOT NULL,
    created_at          timestamptz NOT NULL,
    use_count           bigint NOT NULL DEFAULT 0,
    success_count       bigint NOT NULL DEFAULT 0,
    -- Of its latest successes, newest first.
    recent_durations_ms double precision[] NOT NULL DEFAULT '{}',
    last_used_at        timestamptz,
    UNIQUE (org, project, namespace, action)
);

-- Every name that a capability answers to: its present one, and those that it had before.
CREATE TABLE capability_names (
    name text PRIMARY KEY,
    hash text NOT NULL REFERENCES capability_records (hash) ON DELETE CASCADE
);

CREATE FUNCTION spelling_key(name text) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN regexp_replace(lower(name COLLATE "C"), '[^:[:alnum:]\u0080-\U0010FFFF]', '', 'g');

CREATE INDEX capability_names_by_hash ON capability_names (hash);
CREATE INDEX capability_names_by_spelling ON capability_names (spelling_key(name));

-- One row, which tells a process whether what it has cached is still true.
CREATE TABLE capability_revision (revision bigint NOT NULL);
INSERT INTO capability_revision VALUES (0);

CREATE FUNCTION next_capability_revision() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE capability_revision SET revision = revision + 1;
    RETURN NULL;
END $$;

-- Deferred, so that this row is the last that a transaction locks.
CREATE CONSTRAINT TRIGGER capability_changed
    AFTER INSERT OR DELETE OR UPDATE OF namespace, action, intent, code, tool_schemas, stale ON capability_records
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION next_capability_revision();
