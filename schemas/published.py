"""The JSON Schema of each message."""

from typing import Any

from schemas.comment import Comment, Deletion
from schemas.dead_letter import DeadLetter
from schemas.decision import Decision
from schemas.verdict import Verdict

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def json_schemas() -> dict[str, dict[str, Any]]:
    """What xbertd accepts, and what it promises to send."""
    deletion = Deletion.model_json_schema()
    deletion["properties"]["deleted"] = {"const": True}
    deletion["required"].append("deleted")
    schemas = {
        "comment": Comment.model_json_schema(),
        "deletion": deletion,
        "decision": Decision.model_json_schema(),
        "verdict": Verdict.model_json_schema(mode="serialization"),
        "dead-letter": DeadLetter.model_json_schema(mode="serialization"),
    }
    return {name: _DIALECT | schema for name, schema in schemas.items()}
