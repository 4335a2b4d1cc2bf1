"""Labelled files to training and dev sets that share no text."""

import hashlib
import random
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from inference.normaliser import Normaliser
from inference.tables import Column, Table
from schemas.comment import storable
from schemas.errors import InputError
from schemas.manifest import DataFile, NormaliserSettings, Role
from schemas.verdict import LABELS, Label
from training.recipe import Data

_LABEL_NAMES = ("label", "label_id", "nhãn", "nhan")
_NORMALISER = Normaliser(NormaliserSettings())


class Example(NamedTuple):
    text: str
    label: int


@dataclass(frozen=True)
class Splits:
    train: list[Example]
    dev: list[Example]
    unlabelled: list[str]
    unseen: set[str]
    """The fingerprints of dev and held-out texts."""
    leaks_removed: int
    files: list[DataFile]


def read_examples(table: Table, label_column: str | None, labels: Mapping[str, Label]) -> list[Example]:
    known: dict[str, Label] = {label.lower(): label for label in LABELS}
    # Data sets number their classes differently, so numbers are trusted only under the usual headers.
    if not labels and (label_column or "label").lower() in _LABEL_NAMES:
        known |= {str(number): label for number, label in enumerate(LABELS)}
    known |= {value.strip().lower(): label for value, label in labels.items()}
    examples = []
    columns = {"label": Column(_LABEL_NAMES, "--label-column", label_column, required=True)}
    for place, values in table.rows(columns):
        value = str(values.get("label", "")).strip()
        label = known.get(value.lower()) or known.get(value.removesuffix(".0"))
        if label is None:
            raise InputError(
                f"{place}: the label {value[:30]!r} is none of {', '.join(known)}. "
                "Give its meaning with --label VALUE=CLEAN, =OFFENSIVE or =HATE"
            )
        if not isinstance(values["text"], str):
            raise InputError(f"{place}: the text is not a string")
        examples.append(Example(storable(values["text"]), LABELS.index(label)))
    if not examples:
        raise InputError(f"{table} has no rows")
    return examples


def fingerprint(text: str) -> str:
    """Equal for texts that differ only in how they were typed."""
    return unicodedata.normalize("NFC", _NORMALISER.normalise(text))


def load_splits(data: Data, seed: int) -> Splits:
    files = []

    def table(path: Path) -> Table:
        return Table(path, data.format, data.encoding, text_column=data.text_column)

    def record(path: Path, role: Role, rows: int) -> None:
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        files.append(DataFile(name=path.name, role=role, sha256=digest, rows=rows))

    def read_texts(path: Path, role: Role) -> list[str]:
        texts = [storable(str(row.values["text"])) for row in table(path).rows({})]
        record(path, role, len(texts))
        return texts

    rows = read_examples(table(data.train), data.label_column, data.labels)
    record(data.train, "train", len(rows))
    held_out = {fingerprint(text) for path in data.held_out for text in read_texts(path, "held_out")}
    loose = [text for path in data.unlabelled for text in read_texts(path, "unlabelled")]
    if data.dev:
        dev = read_examples(table(data.dev), data.label_column, data.labels)
        record(data.dev, "dev", len(dev))
    else:
        rows, dev = _split(rows, data.dev_share, seed)

    dev = [example for example in dev if fingerprint(example.text) not in held_out]
    unseen = held_out | {fingerprint(example.text) for example in dev}
    train = [example for example in rows if fingerprint(example.text) not in unseen]
    _require_every_label(train, f"{data.train}, less its dev and held-out texts,")
    _require_every_label(dev, f"The dev set from {data.dev or data.train}")
    unlabelled = [text for text in loose if fingerprint(text) not in unseen]
    removed = len(rows) - len(train) + len(loose) - len(unlabelled)
    return Splits(train, dev, unlabelled, unseen, removed, files)


def _split(examples: Sequence[Example], share: float, seed: int) -> tuple[list[Example], list[Example]]:
    """Set aside a share of each label's distinct texts. Copies of a text stay on one side."""
    chosen: set[str] = set()
    keys = [fingerprint(example.text) for example in examples]
    for label in range(len(LABELS)):
        distinct = sorted({key for key, row in zip(keys, examples, strict=True) if row.label == label})
        if len(distinct) > 1:
            chosen.update(random.Random(seed).sample(distinct, max(1, int(len(distinct) * share))))
    sides: tuple[list[Example], list[Example]] = ([], [])
    for key, example in zip(keys, examples, strict=True):
        sides[key in chosen].append(example)
    return sides


def _require_every_label(examples: Sequence[Example], source: str) -> None:
    present = {LABELS[example.label] for example in examples}
    if missing := [label for label in LABELS if label not in present]:
        raise InputError(f"{source} has no {' and no '.join(missing)} rows. Each label needs two or more")
