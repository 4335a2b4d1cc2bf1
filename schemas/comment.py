"""A comment, as platforms send it."""

import json
import re
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError
from pydantic_core import to_json

from schemas.dead_letter import Reason
from schemas.errors import XbertdError, describe

MAX_TEXT_LENGTH = 65_536
MAX_ID_LENGTH = 256
MAX_METADATA_BYTES = 262_144
MAX_METADATA_DEPTH = 32

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class InvalidCommentError(XbertdError):
    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


def storable(value: Any, depth: int = 0) -> Any:
    """Replace NUL and lone surrogates, which Postgres and UTF-8 can't hold, keeping every offset."""
    if isinstance(value, str):
        return _UNSTORABLE.sub("\ufffd", value)
    if depth > MAX_METADATA_DEPTH:
        raise ValueError(f"nested deeper than {MAX_METADATA_DEPTH} levels")
    if isinstance(value, dict):
        return {storable(key): storable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [storable(item, depth + 1) for item in value]
    return value


def _id_text(value: Any) -> str:
    if type(value) not in (str, int):
        raise ValueError("must be a string or an integer")
    text: str = storable(str(value))
    if len(text) > MAX_ID_LENGTH:
        raise ValueError(f"longer than {MAX_ID_LENGTH} characters")
    return text


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("outside the years 1 to 9999") from None


def _small_enough(metadata: Any) -> Any:
    if len(to_json(metadata)) > MAX_METADATA_BYTES:
        raise ValueError(f"larger than {MAX_METADATA_BYTES} bytes")
    return metadata


Id = Annotated[str, BeforeValidator(_id_text, json_schema_input_type=str | int)]
Moment = Annotated[datetime, AfterValidator(_in_utc)]
Metadata = Annotated[Any, BeforeValidator(storable), AfterValidator(_small_enough)]


class Comment(BaseModel):
    id: Annotated[Id, Field(min_length=1)]
    text: Annotated[str, BeforeValidator(storable)]
    author_id: Id | None = None
    thread_id: Id | None = None
    created_at: Moment | None = None
    updated_at: Moment | None = None
    metadata: Metadata = None


def comment_from_fields(fields: Any) -> Comment:
    if not isinstance(fields, dict):
        raise InvalidCommentError("not_an_object", "a comment is a JSON object")
    try:
        return Comment.model_validate(fields)
    except ValidationError as error:
        missing = any(fault["type"] == "missing" for fault in error.errors())
        raise InvalidCommentError("missing_field" if missing else "invalid_field", describe(error)) from None


# Unlike the faster parsers, this one accepts lone surrogates and raw control characters. Refusing
# them would let an author keep a comment away from the model.
parse_json = json.JSONDecoder(strict=False).decode


def comment_from_record(value: bytes | None) -> Comment:
    if value is None:
        raise InvalidCommentError("tombstone", "the record has no value")
    try:
        fields = parse_json(value.decode("utf-8-sig", "surrogatepass"))
    except UnicodeDecodeError as error:
        raise InvalidCommentError("not_utf8", f"not UTF-8 at byte {error.start}") from None
    except RecursionError:
        raise InvalidCommentError("too_deep", "the JSON is nested too deeply") from None
    except ValueError as error:
        raise InvalidCommentError("not_json", f"not JSON: {error}") from None
    return comment_from_fields(fields)
