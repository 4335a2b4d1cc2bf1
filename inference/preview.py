"""What another policy would make of verdicts that are already given."""

from collections.abc import Sequence

from inference.assessment import Assessment, Model, choose_label
from inference.judging import judge
from inference.policy import Policy, Ruling
from schemas.comment import Comment
from schemas.verdict import Verdict


def rulings_under(policy: Policy, live: Policy, model: Model, verdicts: Sequence[Verdict]) -> list[Ruling]:
    """From the stored scores. A text is scored again only if the two allow different parts of it."""
    thresholds = policy.thresholds(model.manifest.thresholds)
    rulings, again = [], []
    for at, verdict in enumerate(verdicts):
        text, scores = verdict.text or "", list(verdict.scores.values())
        found = policy.lists.find(text)
        if scores and found.allowed != live.lists.find(text).allowed:
            again.append(at)
        readable = "unreadable" not in verdict.reasons
        assessment = (
            Assessment(choose_label(scores, thresholds), scores, {}, [], readable) if scores else None
        )
        rulings.append(policy.rule_on(assessment, found.blocked))
    comments = [Comment(id="0", text=verdicts[at].text or "") for at in again]
    for at, verdict in zip(again, judge(model, comments, policy), strict=True):
        rulings[at] = Ruling(verdict.action, verdict.reasons)
    return rulings
