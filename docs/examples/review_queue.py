"""A moderation queue, kept from the flagged topic alone: python review_queue.py localhost:9092"""

import json
import sys

from kafka import KafkaConsumer


def follow(brokers: str, topic: str = "moderation.flagged", idle_seconds: float = 10) -> dict[str, dict]:
    """Returns the queue, by comment id, once the topic has been quiet for a while."""
    queue: dict[str, dict] = {}
    seen: set[str] = set()
    consumer = KafkaConsumer(
        topic,
        bootstrap_servers=brokers,
        auto_offset_reset="earliest",
        consumer_timeout_ms=1000 * idle_seconds,
    )
    with consumer:
        for record in consumer:
            comment_id = record.key.decode()
            if record.value is None:  # Erased: delete all that you keep of it.
                queue.pop(comment_id, None)
                continue
            verdict = json.loads(record.value)
            if verdict["verdict_id"] in seen:  # Sent again, after a crash or a replay.
                continue
            seen.add(verdict["verdict_id"])
            if verdict["flagged"]:
                queue[comment_id] = verdict
            else:  # Edited clean, deleted, or cleared by a moderator.
                queue.pop(comment_id, None)
    return queue


if __name__ == "__main__":
    for waiting in follow(*sys.argv[1:3]).values():
        print(waiting["comment_id"], waiting["action"], waiting["reasons"], repr(waiting["text"]))
