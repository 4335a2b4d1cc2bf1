"""Keep what a checkpoint knew while it learns more, without the data that it first learnt from.

Beside the new rows, it is shown other texts and held to its own earlier answers on them.
"""

import random
from pathlib import Path

import numpy as np

from inference.encoding import TextEncoder
from inference.scorer import sigmoid, softmax
from schemas.verdict import LABELS, TRAITS
from training.edits import edited_examples
from training.examples import Example, read_examples
from training.fitting import predict
from training.lessons import Lesson, joined
from training.recipe import Fit, Source
from training.retyping import Retyper
from training.splits import Splits
from training.starting_point import StartingPoint

WRITTEN = Path(__file__).parent / "recipes" / "written"
# Few new rows are repeated, up to this share of an epoch's rehearsed ones.
_LEAST_NEW_SHARE = 0.2


def with_rehearsal(
    lessons: list[Lesson], start: StartingPoint, encoder: TextEncoder, splits: Splits, fit: Fit
) -> list[Lesson]:
    assert start.earlier is not None
    chance, earlier = random.Random(fit.seed), start.earlier.architecture
    written = [
        row
        for path in sorted(WRITTEN.glob("*.toml"))
        for row in read_examples(Source(file=path, language=path.stem[:2]))
    ]
    retyper = Retyper(written, fit.seed)
    ids = start.tokenizer.get_vocab()
    words = sorted(word for word in (piece.lstrip("▁Ġ") for piece in ids) if word.isalpha())
    spoken = [word for row in written for word in row.text.split()]

    def jumble() -> Example:
        """Reaches the parts of the vocabulary that the written texts don't."""
        return Example(
            " ".join(chance.choice(chance.choice((words, spoken))) for _ in range(chance.randint(1, 20)))
        )

    def rehearsed() -> Lesson:
        quarter = fit.rehearsed_per_epoch // 4
        rows = [
            *chance.choices(written, k=quarter),
            *map(retyper.disguised, chance.choices(written, k=quarter)),
            *edited_examples(written, [1] * len(written), quarter, chance),
            *(jumble() for _ in range(quarter)),
        ]
        has_tagger = earlier.span_head is not None
        rows = [
            Example(row.text, marked=row.marked if has_tagger else None)
            for row in rows
            if splits.allows(row.text)
        ]
        logits = predict(start.model, [windows[0] for windows in encoder.encode([row.text for row in rows])])
        traits = np.full((len(rows), len(TRAITS)), np.nan)
        for trait in earlier.traits:
            traits[:, TRAITS.index(trait)] = sigmoid(
                logits[:, len(LABELS) + start.model.architecture.traits.index(trait)]
            )
        return Lesson(rows, np.pad(softmax(logits[:, : len(LABELS)], 1), ((0, 0), (0, 1))), traits)

    repeats = max(1, int(_LEAST_NEW_SHARE * fit.rehearsed_per_epoch / len(lessons[0].examples)))
    return [joined(*[lesson] * repeats, rehearsed()) for lesson in lessons]
