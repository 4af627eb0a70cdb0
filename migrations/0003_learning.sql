-- Embeddings, so that no text is embedded twice, by any replica. Vectors are little-endian float16.
CREATE TABLE learning_embedding (
    encoder   text NOT NULL,
    digest    bytea NOT NULL,
    whole     bytea NOT NULL,
    phrases   bytea NOT NULL,
    stored_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (encoder, digest)
);

-- The text of every tool that any replica has met, so that training does not forget a server that is down.
CREATE TABLE learning_tool (
    id          text PRIMARY KEY,
    server      text NOT NULL,
    description text NOT NULL,
    parameters  text NOT NULL,
    seen_at     timestamptz NOT NULL DEFAULT now()
);

-- One row for each training. The newest with weights, for an encoder and a format, is in service.
CREATE TABLE learning_model (
    version      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    encoder      text NOT NULL,
    format       integer NOT NULL,
    -- Of everything that it was trained on.
    digest       text NOT NULL,
    last_arrival bigint NOT NULL,
    report       jsonb NOT NULL,
    -- An .npz file. Null if it lost at the gate.
    weights      bytea,
    trained_at   timestamptz NOT NULL DEFAULT now()
);

-- Vectors do not compress.
ALTER TABLE learning_embedding ALTER whole SET STORAGE MAIN, ALTER phrases SET STORAGE EXTERNAL;
ALTER TABLE learning_model ALTER weights SET STORAGE EXTERNAL;
