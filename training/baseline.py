"""TF-IDF and logistic regression: the score to beat, and a teacher that knows slang no encoder has met."""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_union

from inference.policy import Assessment
from schemas.verdict import LABELS, TRAITS
from training.examples import Example, fingerprint, three_way


class Baseline:
    """It learns the labels from files that have all three, and each trait from the rows that give it."""

    def __init__(self, examples: Sequence[Example]) -> None:
        shared = {"preprocessor": fingerprint, "min_df": 2, "sublinear_tf": True, "dtype": np.float32}
        self._features = make_union(
            TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), **shared),
            TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), **shared),
        )
        features = self._features.fit_transform([example.text for example in examples])
        self._models = {}
        for task, classes in (("label", len(LABELS)), *((trait, 2) for trait in TRAITS)):
            candidates = three_way(examples) if task == "label" else range(len(examples))
            answers = {at: answer for at in candidates if (answer := getattr(examples[at], task)) is not None}
            if len(set(answers.values())) == classes:
                model = LogisticRegression(C=2, class_weight="balanced", max_iter=300)
                self._models[task] = model.fit(features[list(answers)], list(answers.values()))

    @property
    def tasks(self) -> list[str]:
        return list(self._models)

    def predict(self, task: str, texts: Sequence[str]) -> list[int]:
        return [int(answer) for answer in self._models[task].predict(self._features.transform(texts))]

    def assess(self, texts: Sequence[str]) -> list[Assessment]:
        scores = self._models["label"].predict_proba(self._features.transform(texts))
        return [Assessment(LABELS[row.argmax()], row.tolist(), {}, []) for row in scores]
