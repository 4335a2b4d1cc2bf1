"""One training run, from a recipe to a checkpoint folder."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from rich.progress import Progress

from inference.checkpoint import GRAPH, MANIFEST, TOKENIZER, WEIGHTS, new_folder
from inference.encoding import TextEncoder
from inference.normaliser import Normaliser
from inference.scorer import Scores, load_scorer
from schemas.manifest import Manifest, Provenance
from schemas.verdict import LABELS
from training.baseline import Baseline
from training.calibration import calibrate
from training.data import Splits, load_splits
from training.evaluation import evaluate
from training.export import export
from training.fitting import Encoded, fit, predict
from training.lessons import Lesson, distilled_lessons, labelled_lesson
from training.pretrained import load_pretrained
from training.recipe import Distil, Recipe


def train(recipe: Recipe, output: Path, progress: Progress, work: Path) -> Manifest:
    """`output` appears whole or not at all. Teachers are kept in `work`, and reused if they are there."""
    with new_folder(output) as folder:
        splits = load_splits(recipe.data, recipe.fit.seed)
        counts = Counter(LABELS[example.label] for example in splits.train)
        progress.console.print(
            f"{len(splits.train):,} training rows ({', '.join(f'{counts[x]:,} {x}' for x in LABELS)}), "
            f"{len(splits.unlabelled):,} unlabelled, {len(splits.dev):,} dev; "
            f"{splits.leaks_removed:,} rows removed as dev or held-out texts"
        )
        return _Run(splits, progress, work).make_checkpoint(recipe, folder)


@dataclass(frozen=True)
class _Run:
    """A student and its teachers share one set of splits, so no teacher has seen a dev or test text."""

    splits: Splits
    progress: Progress
    work: Path

    def make_checkpoint(self, recipe: Recipe, folder: Path) -> Manifest:
        splits = self.splits
        if recipe.distil:
            lessons = distilled_lessons(
                splits, self._teachers(recipe, recipe.distil), recipe.distil, recipe.fit
            )
        else:
            lessons = [labelled_lesson(splits.train, recipe.fit.class_balance)] * recipe.fit.epochs
        torch.manual_seed(recipe.fit.seed)
        normaliser = Normaliser(recipe.normaliser)
        texts = [*(example.text for example in splits.train), *splits.unlabelled]
        model, tokenizer = load_pretrained(recipe.model, [normaliser.normalise(text) for text in texts])
        encoder = TextEncoder(tokenizer, recipe.normaliser, model.architecture)

        def encode(lesson: Lesson) -> Encoded:
            # A label doesn't say which window earned it, so the first stands for the text.
            return Encoded([windows[0] for windows in encoder.encode(lesson.texts)], lesson.targets)

        if long := sum(len(each) > 1 for each in encoder.encode([example.text for example in splits.train])):
            self.progress.console.print(f"{long:,} rows are longer than a window, and train on their first")
        dev = encode(labelled_lesson(splits.dev, 0))
        fit(model, [encode(lesson) for lesson in lessons], dev, recipe.fit, self.progress)
        calibration = calibrate(predict(model, dev.windows), dev.targets.argmax(1))
        with torch.no_grad():
            model.get_parameter("head.3.bias")[0] += calibration.clean_shift

        weights, graph = export(model)
        files = {WEIGHTS: weights, GRAPH: graph, TOKENIZER: tokenizer.to_str().encode()}
        for name, content in files.items():
            (folder / name).write_bytes(content)
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}

        def write_manifest(dev_metrics: dict[str, float]) -> Manifest:
            manifest = Manifest(
                version=f"{recipe.name}-{_digest(hashes, recipe.normaliser, calibration)}",
                normaliser=recipe.normaliser,
                architecture=model.architecture,
                temperature=calibration.temperature,
                thresholds=calibration.thresholds,
                sha256=hashes,
                provenance=Provenance(
                    files=splits.files,
                    rows_trained_on=len(splits.train),
                    rows_removed_as_leaks=splits.leaks_removed,
                    recipe=recipe.model_dump(mode="json", exclude={"data"}),
                    dev_metrics={name: round(value, 4) for name, value in dev_metrics.items()},
                ),
            )
            (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", "utf-8")
            return manifest

        write_manifest({})
        served = evaluate(load_scorer(folder, "cpu"), splits.dev)
        return write_manifest({"macro_f1_fp32": calibration.macro_f1, "macro_f1_int8": served.macro_f1})

    def _teachers(self, recipe: Recipe, distil: Distil) -> Callable[[Sequence[str]], Scores]:
        """The mean of their probabilities."""
        teachers: list[Callable[[Sequence[str]], Scores]] = []
        if distil.baseline:
            teachers.append(Baseline(self.splits.train).score)
        for teacher in distil.teachers:
            own = recipe.model_copy(update={"name": "teacher", "distil": None, **dict(teacher)})
            inputs = self.splits.train, self.splits.dev, self.splits.unlabelled
            kept = self.work / f"teacher-{_digest(teacher, recipe.normaliser, *inputs)}"
            if not kept.exists():
                self.progress.console.print(f"Training a teacher from {teacher.model.encoder}")
                with new_folder(kept) as folder:
                    self.make_checkpoint(own, folder)
            teachers.append(load_scorer(kept).score)
        return lambda texts: np.mean([teach(texts) for teach in teachers], axis=0)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]
