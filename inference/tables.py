"""The one reader of users' files: CSV, TSV, xlsx, JSON, JSON Lines, or a text on each line."""

import csv
import io
import json
import re
import sys
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from schemas.comment import parse_json
from schemas.errors import InputError

Format = Literal["csv", "tsv-unquoted", "xlsx", "json", "lines"]

_FORMATS: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".xlsx": "xlsx",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
}
_DELIMITERS = ",;\t"
_HEADER_WITHIN = 20
_MAX_CELL_LENGTH = 2**24

Cells = tuple[int, Sequence[Any]]


@dataclass(frozen=True)
class Column:
    """A column to look for: the one that the user named, or else the first of its usual names."""

    usual_names: Sequence[str]
    flag: str = ""
    chosen: str | None = None
    required: bool = False

    @property
    def needed(self) -> bool:
        return self.required or self.chosen is not None

    def find(self, names: Sequence[str]) -> str | None:
        wanted = [_plain(self.chosen)] if self.chosen is not None else self.usual_names
        return next((name for name in wanted if name in names), None)


class Row(NamedTuple):
    place: str
    values: dict[str, Any]


@dataclass(frozen=True)
class Table:
    """A file and how to read it. The path `-` is standard input."""

    path: Path
    format: Format | None = None
    encoding: str | None = None
    text_column: str | None = field(default=None, kw_only=True)

    def __str__(self) -> str:
        return "standard input" if str(self.path) == "-" else str(self.path)

    def rows(self, columns: Mapping[str, Column]) -> Iterator[Row]:
        """Each row's text and its values in `columns`. Only blank rows are passed over."""
        columns = {"text": Column(_TEXT_NAMES, "--text-column", self.text_column, required=True), **columns}
        format = self.format or _FORMATS.get(self.path.suffix.lower())
        try:
            if format == "xlsx":
                yield from self._under_header(self._sheet(), columns)
                return
            binary = sys.stdin.buffer if str(self.path) == "-" else self.path.open("rb")
            with io.TextIOWrapper(binary, self.encoding or "utf-8", newline="") as file:
                yield from self._text_rows(file, format, columns)
        except OSError as error:
            raise InputError(f"{self}: {error.strerror}") from None
        except UnicodeError:
            raise self._wrong_encoding() from None
        except LookupError:
            raise InputError(f"--encoding: {self.encoding!r} is not a known encoding") from None

    def _wrong_encoding(self) -> InputError:
        return InputError(
            f"{self} is not {self.encoding or 'UTF-8'} text. "
            "Name its encoding with --encoding, such as utf-16 or cp1258"
        )

    def _text_rows(
        self, file: Iterator[str], format: Format | None, columns: Mapping[str, Column]
    ) -> Iterator[Row]:
        head = list(islice(file, _HEADER_WITHIN))
        if not head:
            return iter(())
        head[0] = head[0].removeprefix("\ufeff")
        if "\0" in head[0]:
            raise self._wrong_encoding()
        lines = chain(head, file)
        delimiter = _delimiter(head, columns)
        format = format or _format_of(head, delimiter, columns)
        if format == "json" and "".join(head).lstrip().startswith("["):
            items = enumerate(self._json("".join(lines), 1), 1)
            return (self._object_row(f"{self}, item {number}", item, columns) for number, item in items)
        if format in ("csv", "tsv-unquoted"):
            # A header typed as "id, text" has rows typed the same way.
            spaced = f"{delimiter} " in max(
                head, key=lambda line: _header_rank(_split(line, delimiter), columns)
            )
            quoting = csv.QUOTE_MINIMAL if format == "csv" else csv.QUOTE_NONE
            cells = self._cells(lines, delimiter, quoting=quoting, skipinitialspace=spaced)
            return self._under_header(cells, columns)
        filled = ((number, line.rstrip("\r\n")) for number, line in enumerate(lines, 1) if line.strip())
        if format == "lines":
            return (self._object_row(self._at(number), {"text": line}, columns) for number, line in filled)
        return (
            self._object_row(self._at(number), self._json(line, number), columns) for number, line in filled
        )

    def _at(self, line: int) -> str:
        return f"{self}, line {line}"

    def _json(self, text: str, first_line: int) -> Any:
        try:
            return parse_json(text)
        except json.JSONDecodeError as error:
            raise InputError(f"{self._at(first_line + error.lineno - 1)}: not JSON: {error.msg}") from None
        except (RecursionError, ValueError):
            raise InputError(f"{self._at(first_line)}: too deeply nested, or a number too long") from None

    def _object_row(self, place: str, item: Any, columns: Mapping[str, Column]) -> Row:
        if not isinstance(item, dict):
            raise InputError(f"{place}: expected a JSON object")
        values = list(item.values())
        return Row(place, {key: values[at] for key, at in _locate(place, list(item), columns).items()})

    def _cells(self, lines: Iterable[str], delimiter: str, **dialect: Any) -> Iterator[Cells]:
        csv.field_size_limit(_MAX_CELL_LENGTH)
        reader = csv.reader(lines, delimiter=delimiter, strict=True, **dialect)
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            advice = ". If quotes are plain text here, add --format tsv-unquoted" if delimiter == "\t" else ""
            raise InputError(f"{self._at(line)}: broken quoting ({error}){advice}") from None

    def _sheet(self) -> Iterator[Cells]:
        import openpyxl

        with self.path.open("rb") as file:
            try:
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            except (zipfile.BadZipFile, KeyError):
                raise InputError(f"{self} is not an xlsx workbook") from None
            for sheet in book.worksheets:
                # Some programs write a wrong size, which would hide rows.
                sheet.reset_dimensions()
            filled = [sheet for sheet in book.worksheets if any(map(any, sheet.iter_rows(values_only=True)))]
            if len(filled) > 1:
                titles = ", ".join(sheet.title for sheet in filled)
                raise InputError(f"{self} has several sheets ({titles}). Save the one to read on its own")
            for sheet in filled:
                width = 0
                for line, cells in enumerate(sheet.iter_rows(values_only=True), 1):
                    # A workbook leaves out a row's last cells if they are empty.
                    width = max(width, len(cells))
                    yield (
                        line,
                        ["" if cell is None else str(cell) for cell in cells] + [""] * (width - len(cells)),
                    )

    def _under_header(self, rows: Iterator[Cells], columns: Mapping[str, Column]) -> Iterator[Row]:
        rows = ((line, cells) for line, cells in rows if any(cell.strip() for cell in cells))
        head = list(islice(rows, _HEADER_WITHIN))
        if not head:
            return
        start = _header_index([cells for _, cells in head], columns)
        line, header = head[start]
        located = _locate(self._at(line), header, columns)
        for line, cells in chain(head[start + 1 :], rows):
            if any(cells[len(header) :]) or len(cells) <= located["text"]:
                raise InputError(
                    f"{self._at(line)}: {len(cells)} cells under a header of {len(header)}. "
                    "A text that holds the separator or a line break must be in double quotes"
                )
            # Files that were joined repeat their header.
            if cells != header or len(header) == 1:
                yield Row(self._at(line), {key: cells[at] for key, at in located.items() if at < len(cells)})


_TEXT_NAMES = (
    *("text", "free_text", "comment_text", "comment", "content", "body", "message", "tweet", "sentence"),
    *("comments", "nội_dung", "noi_dung", "bình_luận", "binh_luan"),
)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def _header_rank(cells: Sequence[str], columns: Mapping[str, Column]) -> int:
    """How many of the columns these cells name; none unless the text's is among them."""
    names = [_plain(cell) for cell in cells]
    if columns["text"].find(names) is None:
        return 0
    return sum(column.find(names) is not None for column in columns.values())


def _header_index(head: Sequence[Sequence[str]], columns: Mapping[str, Column]) -> int:
    """What stands above the header is a title. A data row that happens to say "comment" is no header."""
    widths = [sum(bool(cell.strip()) for cell in cells) for cells in head]

    def rank(index: int) -> int:
        named = _header_rank(head[index], columns)
        below_titles = all(width == 1 or width < widths[index] for width in widths[:index])
        return named if named > 1 or below_titles else 0

    return max(range(len(head)), key=rank)


def _split(line: str, delimiter: str) -> list[str]:
    return [cell.strip().strip('"') for cell in line.split(delimiter)]


def _delimiter(head: Sequence[str], columns: Mapping[str, Column]) -> str:
    """The separator under which one of the first lines is the best header."""

    def fit(delimiter: str) -> tuple[int, int]:
        lines = (_split(line, delimiter) for line in head)
        rank, cells = max(
            ((_header_rank(cells, columns), cells) for cells in lines), key=lambda pair: pair[0]
        )
        return rank, len(cells)

    return max(_DELIMITERS, key=fit)


def _format_of(head: Sequence[str], delimiter: str, columns: Mapping[str, Column]) -> Format:
    """For standard input, and for files whose name doesn't tell."""
    first = next((line for line in head if line.strip()), "")
    if re.match(r'\s*(\[\s*)?\{\s*"|\s*\[\s*$', first):
        return "json"
    header = _split(first, delimiter)
    # A space after the comma is prose.
    is_header = len(header) > 1 and f"{delimiter} " not in first and _header_rank(header, columns)
    return "csv" if is_header or any(column.chosen for column in columns.values()) else "lines"


def _locate(place: str, header: Sequence[str], columns: Mapping[str, Column]) -> dict[str, int]:
    names = [_plain(name) for name in header]
    located = {}
    for key, column in columns.items():
        name = column.find(names)
        if name is None and column.needed:
            found = ", ".join(repr(name[:30]) for name in header[:20])
            wanted = key if column.chosen is None else repr(column.chosen)
            raise InputError(f"{place}: no {wanted} column among {found}. Name it with {column.flag}")
        if name is not None:
            if names.count(name) > 1:
                raise InputError(f"{place}: more than one column is named {name!r}")
            located[key] = names.index(name)
    return located
