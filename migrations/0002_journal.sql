-- What a run needs in order to go on. It is raw, so it goes when the run succeeds, or after seven days.

CREATE TABLE run_journal (
    trace_id   uuid PRIMARY KEY,
    -- Grows each time the run is resumed, which shuts out an earlier owner that has lost its lock.
    epoch      integer NOT NULL,
    claimed_at timestamptz NOT NULL DEFAULT now()
);

-- One row for each commit. Text, because jsonb refuses NUL and reorders keys.
CREATE TABLE journal_page (
    trace_id uuid NOT NULL REFERENCES run_journal ON DELETE CASCADE,
    position integer NOT NULL,
    epoch    integer NOT NULL,
    entries  text NOT NULL,
    PRIMARY KEY (trace_id, position)
);

-- The question that a waiting run stopped at.
CREATE TABLE approval_question (
    trace_id    uuid PRIMARY KEY REFERENCES run_journal ON DELETE CASCADE,
    question_id text NOT NULL,
    question    text NOT NULL,
    asked_at    timestamptz NOT NULL,
    answer      text,
    answered_at timestamptz
);
