-- Every question that a run has waited at. approval_question holds only the latest, and loses it when the run fails.
CREATE TABLE posted_question (
    trace_id    uuid NOT NULL REFERENCES run_journal ON DELETE CASCADE,
    question_id text NOT NULL,
    -- A reply to an MCP client has carried it.
    shown       boolean NOT NULL DEFAULT false,
    answered    boolean NOT NULL DEFAULT false,
    PRIMARY KEY (trace_id, question_id)
);

INSERT INTO posted_question (trace_id, question_id, answered)
SELECT trace_id, question_id, answer IS NOT NULL FROM approval_question;
