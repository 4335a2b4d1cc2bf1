"""Comments to verdicts: the one way that the worker, the commands and the API all take."""

import hashlib
from collections.abc import Sequence

from inference.assessment import Assessment, Model
from inference.policy import DEFAULT_POLICY, Policy
from inference.spans import joined_spans
from inference.word_lists import Matches, without
from schemas.comment import MAX_TEXT_LENGTH, Comment
from schemas.manifest import Manifest
from schemas.verdict import LABELS, Verdict

# Never CLEAN: a consumer that reads only the label must not pass what the model has not read.
_UNSCORED = Assessment("OFFENSIVE", [], {}, [])


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def verdict_id(comment: Comment) -> str:
    """The same for every delivery of one version of a comment, whatever its offset or the model."""
    updated_at = comment.updated_at.isoformat() if comment.updated_at else ""
    return short_hash(f"{comment.id}\0{updated_at}\0{comment.text}")


def judge(model: Model, comments: Sequence[Comment], policy: Policy = DEFAULT_POLICY) -> list[Verdict]:
    """One verdict for each comment, in order."""
    listed = [
        policy.lists.find(each.text) if len(each.text) <= MAX_TEXT_LENGTH else None for each in comments
    ]
    # The model doesn't see an allowed phrase, so that the words around it are judged on their own.
    texts = [without(each.text, found.allowed) for each, found in zip(comments, listed, strict=True) if found]
    assessments = iter(model.assess(texts, policy.thresholds(model.manifest.thresholds)))
    return [
        _verdict(comment, found and next(assessments), found or Matches(), model.manifest, policy)
        for comment, found in zip(comments, listed, strict=True)
    ]


def _verdict(
    comment: Comment, assessment: Assessment | None, found: Matches, manifest: Manifest, policy: Policy
) -> Verdict:
    action, reasons = policy.rule_on(assessment, found.blocked)
    label, scores, traits, spans, _ = assessment or _UNSCORED
    if found.blocked:
        spans = joined_spans(comment.text, sorted([*spans, *(each[1:] for each in found.blocked)]))
    toxic, constructive = traits.get("toxic"), traits.get("constructive")
    return Verdict.model_validate(
        {
            "verdict_id": verdict_id(comment),
            "comment_id": comment.id,
            "label": label,
            "scores": dict(zip(LABELS, scores, strict=False)),
            "flagged": action != "allow",
            "action": action,
            "reasons": reasons,
            "spans": [{"start": start, "end": end} for start, end in spans],
            "toxic": None if toxic is None else toxic >= manifest.thresholds.toxic,
            "toxic_probability": toxic,
            "constructive": None
            if constructive is None
            else constructive >= manifest.thresholds.constructive,
            "constructive_probability": constructive,
            "model_version": manifest.version,
            "policy_version": policy.version,
            "text": comment.text[:MAX_TEXT_LENGTH],
            "author_id": comment.author_id,
            "thread_id": comment.thread_id,
            "created_at": comment.created_at,
            "updated_at": comment.updated_at,
            "metadata": comment.metadata,
        }
    )
