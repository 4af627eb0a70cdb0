-- Programs that a person has approved once. Each text column below `name` is JSON: jsonb refuses NUL and reorders keys.
CREATE TABLE routine (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- Grows with every run and every change, so that a claim made on an older reading fails.
    revision     bigint NOT NULL DEFAULT 0,
    next_due_at  timestamptz,
    paused       text CHECK (paused IN ('by a person', 'after failures')),
    config_file  text,
    created_by   text NOT NULL,
    created_at   timestamptz NOT NULL DEFAULT now(),
    active_since timestamptz NOT NULL DEFAULT now(),
    name         text NOT NULL UNIQUE,
    -- The code and `args`. Raw, as in a journal.
    program      text NOT NULL,
    schedule     text NOT NULL,
    allowance    text NOT NULL,
    servers      text NOT NULL
);

-- A row is stored in one transaction with its run's trace and first journal page, so no claimed due time lacks a run.
CREATE TABLE routine_run (
    routine_id   bigint NOT NULL REFERENCES routine ON DELETE CASCADE,
    number       bigint NOT NULL,
    trace_id     text COLLATE "C" NOT NULL UNIQUE REFERENCES execution_trace ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED,
    due_at       timestamptz NOT NULL,
    missed_since timestamptz,
    by_hand      boolean NOT NULL,
    started_at   timestamptz NOT NULL DEFAULT now(),
    resumes      integer NOT NULL DEFAULT 0,
    PRIMARY KEY (routine_id, number)
);
