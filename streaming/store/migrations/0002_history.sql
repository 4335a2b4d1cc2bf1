ALTER TABLE verdicts
    ALTER text DROP NOT NULL,
    ADD revision       integer NOT NULL DEFAULT 1,
    ADD action         text    NOT NULL DEFAULT 'allow',
    ADD withdrawn      text,
    ADD deleted        boolean NOT NULL DEFAULT false,
    ADD policy_version text    NOT NULL DEFAULT 'default',
    ADD superseded     boolean NOT NULL DEFAULT false,
    ADD reviewed       boolean NOT NULL DEFAULT false,
    ADD keep_until     timestamptz,
    ADD text_hash      text    NOT NULL DEFAULT '',
    -- The record that made this row, and the newest that has repeated its text, if that is another.
    ADD source         text    NOT NULL DEFAULT '',
    ADD source_offset  bigint  NOT NULL DEFAULT 0,
    ADD recorded_at    bigint  NOT NULL DEFAULT 0,
    ADD version_at     timestamptz,
    ADD latest         jsonb;

UPDATE verdicts SET
    revision = ranked.revision,
    superseded = ranked.revision < ranked.revisions,
    action = CASE WHEN flagged THEN 'review' ELSE 'allow' END,
    withdrawn = CASE WHEN ranked.once_flagged AND NOT flagged THEN 'edited' END,
    text_hash = left(encode(sha256(convert_to(comment_id, 'UTF8') || '\x0000' || convert_to(text, 'UTF8')), 'hex'), 32),
    recorded_at = ceil(1000 * extract(epoch FROM stored_at)),
    version_at = updated_at
FROM (
    SELECT verdict_id, row_number() OVER in_order AS revision, bool_or(flagged) OVER in_order AS once_flagged,
           count(*) OVER (PARTITION BY comment_id) AS revisions
    FROM verdicts
    WINDOW in_order AS (PARTITION BY comment_id ORDER BY updated_at NULLS FIRST, stored_at, ctid)
) ranked
WHERE ranked.verdict_id = verdicts.verdict_id;

-- Stops two replicas from each adding a comment's next revision. Any number of late ones may be 0.
CREATE UNIQUE INDEX verdicts_by_revision ON verdicts (comment_id, nullif(revision, 0));
DROP INDEX verdicts_by_comment;
CREATE INDEX verdicts_by_age ON verdicts (stored_at);
CREATE INDEX verdicts_by_expiry ON verdicts (keep_until) WHERE keep_until IS NOT NULL;
CREATE INDEX verdicts_by_author ON verdicts (author_id) WHERE author_id IS NOT NULL;
CREATE INDEX verdicts_flagged_by_thread ON verdicts (thread_id) WHERE flagged AND thread_id IS NOT NULL;
CREATE INDEX verdicts_to_review ON verdicts (label, action, coalesce((scores -> 'CLEAN')::float8, 0), verdict_id)
    WHERE flagged AND NOT superseded AND NOT reviewed;

CREATE TABLE decisions (
    decision_id text COLLATE "C" PRIMARY KEY,
    verdict_id  text COLLATE "C" NOT NULL REFERENCES verdicts ON DELETE CASCADE,
    comment_id  text COLLATE "C" NOT NULL,
    text_hash   text        NOT NULL,
    label       text        NOT NULL,
    action      text        NOT NULL,
    moderator   text        NOT NULL,
    decided_at  timestamptz NOT NULL,
    revision    integer     NOT NULL,
    withdraws   boolean     NOT NULL,
    stored_at   timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX decisions_by_verdict ON decisions (verdict_id);
CREATE INDEX decisions_by_comment ON decisions (comment_id);

CREATE VIEW current_verdicts AS
SELECT v.comment_id, v.verdict_id, greatest(v.revision, d.revision) AS revision,
       coalesce(d.label, v.label) AS label, coalesce(d.action <> 'allow', v.flagged) AS flagged,
       coalesce(d.action, v.action) AS action,
       CASE WHEN d.label IS NULL THEN v.reasons ELSE jsonb_build_array('decision:' || d.label) END AS reasons,
       v.label AS model_label, d.moderator, d.decided_at,
       v.scores, v.spans, v.toxic, v.toxic_probability, v.constructive, v.constructive_probability,
       v.model_version, v.policy_version, v.text, v.author_id, v.thread_id, v.created_at, v.updated_at,
       v.metadata, v.stored_at
FROM verdicts v
LEFT JOIN LATERAL (
    SELECT * FROM decisions
    WHERE v.reviewed AND comment_id = v.comment_id AND text_hash = v.text_hash
    ORDER BY decided_at DESC, revision DESC LIMIT 1
) d ON true
WHERE NOT v.superseded AND NOT v.deleted;

CREATE TABLE erasures (
    kind      text        NOT NULL,
    id        text COLLATE "C" NOT NULL,
    request   text        NOT NULL,
    erased_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (kind, id)
);

CREATE INDEX erasures_by_request ON erasures (request);

ALTER TABLE dead_letters
    ADD recorded_at bigint,
    ADD headers     jsonb NOT NULL DEFAULT '[]',
    ADD comment_ids text[],
    ADD author_ids  text[];

CREATE INDEX dead_letters_by_age ON dead_letters (stored_at);

-- Totals that stay quick at any size. A count is spread over lanes, so that replicas don't queue for one row.
CREATE TABLE verdict_counts (
    hour          timestamptz NOT NULL,
    model_version text        NOT NULL,
    label         text        NOT NULL,
    lane          integer     NOT NULL,
    verdicts      bigint      NOT NULL,
    PRIMARY KEY (hour, model_version, label, lane)
);

INSERT INTO verdict_counts
SELECT date_trunc('hour', stored_at, 'UTC'), model_version, label, 0, count(*) FROM verdicts GROUP BY 1, 2, 3;

CREATE FUNCTION count_verdicts() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        DELETE FROM verdict_counts;
        RETURN NULL;
    END IF;
    INSERT INTO verdict_counts
    SELECT date_trunc('hour', stored_at, 'UTC'), model_version, label, pg_backend_pid() % 16,
           count(*) * CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END
    FROM touched WHERE NOT deleted GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
    ON CONFLICT (hour, model_version, label, lane)
        DO UPDATE SET verdicts = verdict_counts.verdicts + excluded.verdicts;
    RETURN NULL;
END $$;

CREATE TRIGGER count_inserted AFTER INSERT ON verdicts REFERENCING NEW TABLE AS touched
    EXECUTE FUNCTION count_verdicts();
CREATE TRIGGER count_deleted AFTER DELETE ON verdicts REFERENCING OLD TABLE AS touched
    EXECUTE FUNCTION count_verdicts();
CREATE TRIGGER count_truncated AFTER TRUNCATE ON verdicts EXECUTE FUNCTION count_verdicts();
