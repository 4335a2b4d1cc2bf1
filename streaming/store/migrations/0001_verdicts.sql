CREATE TABLE verdicts (
    verdict_id     text COLLATE "C" PRIMARY KEY,
    schema_version smallint    NOT NULL,
    comment_id     text COLLATE "C" NOT NULL,
    label          text        NOT NULL,
    scores         jsonb       NOT NULL,
    flagged        boolean     NOT NULL,
    reasons        jsonb       NOT NULL,
    spans          jsonb       NOT NULL,
    toxic          boolean,
    toxic_probability double precision,
    constructive   boolean,
    constructive_probability double precision,
    model_version  text        NOT NULL,
    text           text        NOT NULL,
    author_id      text,
    thread_id      text,
    created_at     timestamptz,
    updated_at     timestamptz,
    -- Not jsonb, which would reorder keys and respell numbers: a redelivery must be the same bytes.
    metadata       json,
    stored_at      timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX verdicts_by_comment ON verdicts (comment_id);
CREATE INDEX verdicts_flagged ON verdicts (stored_at) WHERE flagged;

CREATE TABLE dead_letters (
    dead_letter_id text COLLATE "C" PRIMARY KEY,
    number         bigint      NOT NULL GENERATED ALWAYS AS IDENTITY,
    reason         text        NOT NULL,
    detail         text        NOT NULL,
    topic          text        NOT NULL,
    partition      integer     NOT NULL,
    "offset"       bigint      NOT NULL,
    key            bytea,
    value          bytea,
    stored_at      timestamptz NOT NULL DEFAULT now(),
    replayed_at    timestamptz
);

CREATE INDEX dead_letters_waiting ON dead_letters (number) WHERE replayed_at IS NULL;
