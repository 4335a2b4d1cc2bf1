"""Texts to windows of token ids."""

from collections.abc import Sequence

from tokenizers import Tokenizer

from inference.normaliser import Normaliser
from schemas.manifest import Architecture, NormaliserSettings

Window = list[int]


class TextEncoder:
    def __init__(
        self, tokenizer: Tokenizer, normaliser: NormaliserSettings, architecture: Architecture
    ) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        # A comment that spells "[SEP]" gets the tokens of those characters.
        tokenizer.encode_special_tokens = True
        self._tokenizer = tokenizer
        self._normaliser = Normaliser(normaliser)
        self._architecture = architecture

    def encode(self, texts: Sequence[str]) -> list[list[Window]]:
        """Each text's windows. Together they hold every token, and neighbours share at least a quarter."""
        normalised = [self._normaliser.normalise(text) for text in texts]
        encodings = self._tokenizer.encode_batch_fast(normalised, add_special_tokens=False)
        return [self._windows(encoding.ids) for encoding in encodings]

    def _windows(self, tokens: list[int]) -> list[Window]:
        opening, closing = self._architecture.opening_token, self._architecture.closing_token
        size = self._architecture.window - 2
        last = max(len(tokens) - size, 0)
        starts = [*range(0, last, size * 3 // 4), last]
        return [[opening, *tokens[start : start + size], closing] for start in starts]
