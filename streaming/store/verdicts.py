"""The table of verdicts."""

from collections.abc import Sequence
from typing import NamedTuple

from psycopg2.extensions import cursor as Cursor

from schemas.verdict import LABELS, Label, Verdict

_COLUMNS = ", ".join(Verdict.model_fields)

# Sorted, so that two replicas with the same verdicts lock them in the same order.
_INSERT = f"""
INSERT INTO verdicts ({_COLUMNS})
SELECT {_COLUMNS} FROM json_populate_recordset(NULL::verdicts, %s) ORDER BY verdict_id
ON CONFLICT (verdict_id) DO NOTHING RETURNING verdict_id
"""
_SELECT = f"SELECT {_COLUMNS} FROM verdicts WHERE verdict_id = ANY(%s)"


class StoredVerdict(NamedTuple):
    verdict: Verdict
    message: str


def save_verdicts(cursor: Cursor, verdicts: Sequence[Verdict]) -> list[StoredVerdict]:
    """Insert the new ones. Returns, for each verdict id, what the table now holds."""
    stored: dict[str, StoredVerdict] = {}
    for verdict in verdicts:
        stored.setdefault(verdict.verdict_id, StoredVerdict(verdict, verdict.model_dump_json()))
    if not stored:
        return []
    cursor.execute(_INSERT, [f"[{','.join(message for _, message in stored.values())}]"])
    if earlier := stored.keys() - {verdict_id for (verdict_id,) in cursor}:
        cursor.execute(_SELECT, [list(earlier)])
        for row in cursor:
            verdict = Verdict.model_validate(dict(zip(Verdict.model_fields, row, strict=True)))
            # jsonb has its own order of keys.
            verdict.scores = {label: verdict.scores[label] for label in LABELS if label in verdict.scores}
            stored[verdict.verdict_id] = StoredVerdict(verdict, verdict.model_dump_json())
    return list(stored.values())


class VerdictCount(NamedTuple):
    model_version: str
    label: Label
    verdicts: int


def count_verdicts(cursor: Cursor) -> list[VerdictCount]:
    cursor.execute("SELECT model_version, label, count(*) FROM verdicts GROUP BY 1, 2 ORDER BY 1, 2")
    return [VerdictCount(*row) for row in cursor]
