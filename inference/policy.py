"""Scores to verdicts."""

import hashlib
from collections.abc import Sequence
from typing import Protocol

from inference.scorer import Scores
from schemas.comment import MAX_TEXT_LENGTH, Comment
from schemas.manifest import Manifest, Thresholds
from schemas.verdict import LABELS, Label, Verdict


class Model(Protocol):
    manifest: Manifest

    def score(self, texts: Sequence[str]) -> Scores: ...


def choose_label(scores: Sequence[float], thresholds: Thresholds) -> Label:
    """The likelier of the two bad labels, if together they reach its threshold."""
    _, offensive, hate = scores
    if hate > offensive:
        return "HATE" if offensive + hate >= thresholds.HATE else "CLEAN"
    return "OFFENSIVE" if offensive + hate >= thresholds.OFFENSIVE else "CLEAN"


def verdict_id(comment: Comment) -> str:
    """The same for every delivery of one version of a comment, whatever its offset or the model."""
    updated_at = comment.updated_at.isoformat() if comment.updated_at else ""
    return hashlib.sha256(f"{comment.id}\0{updated_at}\0{comment.text}".encode()).hexdigest()[:32]


def judge(model: Model, comments: Sequence[Comment]) -> list[Verdict]:
    """One verdict for each comment, in order."""
    texts = [comment.text for comment in comments if len(comment.text) <= MAX_TEXT_LENGTH]
    scores = iter(model.score(texts).round(6).tolist())
    return [
        _verdict(comment, next(scores) if len(comment.text) <= MAX_TEXT_LENGTH else [], model.manifest)
        for comment in comments
    ]


def _verdict(comment: Comment, scores: list[float], manifest: Manifest) -> Verdict:
    if scores:
        label = choose_label(scores, manifest.thresholds)
        reasons = [] if label == "CLEAN" else [f"score:{label}"]
    else:
        # Never CLEAN: a consumer that reads only the label must not pass what the model has not read.
        label, reasons = "OFFENSIVE", ["too_long"]
    return Verdict(
        verdict_id=verdict_id(comment),
        comment_id=comment.id,
        label=label,
        scores=dict(zip(LABELS, scores, strict=False)),
        flagged=bool(reasons),
        reasons=reasons,
        spans=[],
        model_version=manifest.version,
        text=comment.text[:MAX_TEXT_LENGTH],
        author_id=comment.author_id,
        thread_id=comment.thread_id,
        created_at=comment.created_at,
        updated_at=comment.updated_at,
        metadata=comment.metadata,
    )
