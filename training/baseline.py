"""TF-IDF and logistic regression. It knows slang that an encoder has never met, so it is a good teacher."""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union

from inference.scorer import Scores
from training.data import Example, fingerprint


class Baseline:
    def __init__(self, examples: Sequence[Example]) -> None:
        shared = {"preprocessor": fingerprint, "min_df": 2, "sublinear_tf": True, "dtype": np.float32}
        self._pipeline = make_pipeline(
            make_union(
                TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), **shared),
                TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), **shared),
            ),
            LogisticRegression(C=2, class_weight="balanced", max_iter=300),
        ).fit([example.text for example in examples], [example.label for example in examples])

    def score(self, texts: Sequence[str]) -> Scores:
        scores: Scores = self._pipeline.predict_proba(texts)
        return scores
