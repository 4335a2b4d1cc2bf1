"""The table of dead letters: each one's original bytes, whole, and whether it has been replayed."""

from collections.abc import Sequence
from typing import NamedTuple

from psycopg2.extensions import cursor as Cursor
from psycopg2.extras import execute_values

from schemas.dead_letter import Reason

_WAITING = "replayed_at IS NULL AND (%(reason)s IS NULL OR reason = %(reason)s)"


class Rejected(NamedTuple):
    dead_letter_id: str
    reason: Reason
    detail: str
    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None


class Waiting(NamedTuple):
    number: int
    key: bytes | None
    value: bytes | None


def save_dead_letters(cursor: Cursor, rejected: Sequence[Rejected]) -> None:
    columns = ", ".join(f'"{name}"' for name in Rejected._fields)
    statement = f"INSERT INTO dead_letters ({columns}) VALUES %s ON CONFLICT DO NOTHING"
    execute_values(cursor, statement, rejected, page_size=1000)


def count_waiting(cursor: Cursor, reason: Reason | None = None) -> dict[Reason, int]:
    statement = f"SELECT reason, count(*) FROM dead_letters WHERE {_WAITING} GROUP BY 1 ORDER BY 1"
    cursor.execute(statement, {"reason": reason})
    return dict(cursor.fetchall())


def newest_waiting(cursor: Cursor) -> int:
    cursor.execute("SELECT coalesce(max(number), 0) FROM dead_letters WHERE replayed_at IS NULL")
    [(number,)] = cursor.fetchall()
    return int(number)


def next_waiting(cursor: Cursor, reason: Reason | None, after: int, up_to: int) -> list[Waiting]:
    cursor.execute(
        f"SELECT number, key, value FROM dead_letters WHERE {_WAITING}"
        " AND number > %(after)s AND number <= %(up_to)s ORDER BY number LIMIT 200",
        {"reason": reason, "after": after, "up_to": up_to},
    )
    return [
        Waiting(number, *(None if part is None else bytes(part) for part in parts))
        for number, *parts in cursor
    ]


def mark_replayed(cursor: Cursor, numbers: Sequence[int]) -> None:
    cursor.execute(
        "UPDATE dead_letters SET replayed_at = now() WHERE replayed_at IS NULL AND number = ANY(%s)",
        [numbers],
    )
