"""Tell a comment that breaks the model from a model that is broken."""

from collections.abc import Sequence

from inference.assessment import PROBES, Model
from inference.judging import judge
from inference.policy import Policy
from schemas.comment import Comment
from schemas.errors import ModelError
from schemas.verdict import Verdict


def judge_or_isolate(model: Model, comments: Sequence[Comment], policy: Policy) -> list[Verdict | ModelError]:
    """For each comment, its verdict or the failure that it alone causes.

    Raises ModelError if the model also fails on texts that it has scored before.
    """
    try:
        return list(judge(model, comments, policy))
    except ModelError:
        pass
    try:
        model.assess(PROBES)
    except ModelError as error:
        raise ModelError(f"The model {model.manifest.version} fails on everything: {error}") from None
    if len(comments) > 1:
        middle = len(comments) // 2
        return judge_or_isolate(model, comments[:middle], policy) + judge_or_isolate(
            model, comments[middle:], policy
        )
    # Once more, so that a passing fault is not blamed on the comment.
    try:
        return list(judge(model, comments, policy))
    except ModelError as error:
        return [error]
