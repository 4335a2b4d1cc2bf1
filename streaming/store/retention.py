"""Delete what is past its time, a little at a time."""

from streaming.store.database import Cursor

STEP = 2000

_OLD = "stored_at < now() - %(days)s * interval '1 day'"
_EXPIRED = ("verdicts", "keep_until < now()", "keep_until")


def purge_step(cursor: Cursor, retention_days: float | None) -> int:
    """Returns how many rows went. It waits for no worker and no other replica: locked rows go next time."""
    aged = [(table, _OLD, "stored_at") for table in ("verdicts", "dead_letters") if retention_days]
    deleted = 0
    for table, condition, oldest in (_EXPIRED, *aged):
        cursor.execute(
            f"DELETE FROM {table} WHERE ctid = ANY(ARRAY(SELECT ctid FROM {table} WHERE {condition}"
            f" ORDER BY {oldest} LIMIT {STEP} FOR UPDATE SKIP LOCKED))",
            {"days": retention_days},
        )
        deleted += cursor.rowcount
    return deleted
