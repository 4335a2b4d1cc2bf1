"""Scores to verdicts."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from schemas.comment import MAX_TEXT_LENGTH, Comment
from schemas.manifest import Manifest, Thresholds
from schemas.verdict import LABELS, Label, Span, Trait, Verdict

# Any working model scores these. The long one fills a window.
PROBES = ("", "Chào bạn, hôm nay trời đẹp quá!", "xin chào hello " * 200)


class Assessment(NamedTuple):
    label: Label
    scores: list[float]
    traits: dict[Trait, float]
    spans: list[tuple[int, int]]


class Model(Protocol):
    manifest: Manifest

    def assess(self, texts: Sequence[str]) -> list[Assessment]: ...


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
    assessments = iter(model.assess(texts))
    return [
        _verdict(comment, next(assessments) if len(comment.text) <= MAX_TEXT_LENGTH else None, model.manifest)
        for comment in comments
    ]


def _verdict(comment: Comment, assessment: Assessment | None, manifest: Manifest) -> Verdict:
    if assessment:
        reasons = [] if assessment.label == "CLEAN" else [f"score:{assessment.label}"]
    else:
        # Never CLEAN: a consumer that reads only the label must not pass what the model has not read.
        assessment, reasons = Assessment("OFFENSIVE", [], {}, []), ["too_long"]
    toxic, constructive = assessment.traits.get("toxic"), assessment.traits.get("constructive")
    return Verdict(
        verdict_id=verdict_id(comment),
        comment_id=comment.id,
        label=assessment.label,
        scores=dict(zip(LABELS, assessment.scores, strict=False)),
        flagged=bool(reasons),
        reasons=reasons,
        spans=[Span(start=start, end=end) for start, end in assessment.spans],
        toxic=None if toxic is None else toxic >= manifest.thresholds.toxic,
        toxic_probability=toxic,
        constructive=None if constructive is None else constructive >= manifest.thresholds.constructive,
        constructive_probability=constructive,
        model_version=manifest.version,
        text=comment.text[:MAX_TEXT_LENGTH],
        author_id=comment.author_id,
        thread_id=comment.thread_id,
        created_at=comment.created_at,
        updated_at=comment.updated_at,
        metadata=comment.metadata,
    )
