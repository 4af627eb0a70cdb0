-- The rules that people have saved. A row never changes, so the ids alone tell a server whether it is up to date.
CREATE TABLE saved_rule (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind     text NOT NULL CHECK (kind IN ('allow', 'readOnly')),
    tool     text NOT NULL,
    -- JSON. Text, because jsonb refuses NUL and reorders keys.
    args     text NOT NULL,
    -- Of kind, tool and args, which may be too long for an index.
    digest   text NOT NULL UNIQUE,
    saved_by text NOT NULL,
    saved_at timestamptz NOT NULL DEFAULT now()
);
