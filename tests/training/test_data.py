"""No dev or test text reaches training, by any road."""

import unicodedata

import numpy as np
import pytest

from inference.scorer import softmax
from tests.support.models import write_labelled
from training.calibration import calibrate
from training.data import fingerprint, load_splits
from training.lessons import distilled_lessons, labelled_lesson
from training.recipe import Data, Distil, Fit


@pytest.fixture
def data(tmp_path):
    train = write_labelled(tmp_path / "train.csv", rows=90, seed=0)
    rows = train.read_text().partition("\n")[2]
    with train.open("a") as file:
        file.write(rows + unicodedata.normalize("NFD", "Hòa  BÌNH,0\n") + "hoà bình ơi,0\n" * 40)
    (tmp_path / "test.txt").write_text("hoà bình\n")
    (tmp_path / "loose.txt").write_text("hòa bình\nvăn bản khác\n")
    return Data(train=train, held_out=[tmp_path / "test.txt"], unlabelled=[tmp_path / "loose.txt"])


def test_retyped_and_repeated_texts_stay_on_one_side(data):
    splits = load_splits(data, seed=0)
    train, dev = ({fingerprint(example.text) for example in side} for side in (splits.train, splits.dev))
    assert train.isdisjoint(dev)
    assert "hoà bình" not in train | dev
    assert (splits.unlabelled, splits.leaks_removed) == (["văn bản khác"], 2)
    assert len(splits.train) + len(splits.dev) == 220
    assert {example.label for example in splits.dev} == {0, 1, 2}


def test_an_edit_that_makes_a_test_text_is_dropped(data):
    splits = load_splits(data, seed=0)
    assert any(example.text == "hoà bình ơi" for example in splits.train)
    teach = lambda texts: np.tile([0.2, 0.3, 0.5], (len(texts), 1))  # noqa: E731
    lessons = distilled_lessons(splits, teach, Distil(edited_per_epoch=2000), Fit(epochs=2))
    assert lessons[0].texts != lessons[1].texts
    for lesson in lessons:
        assert len(splits.train) + 1500 < len(lesson.texts) == len(lesson.targets) < len(splits.train) + 2000
        assert splits.unseen.isdisjoint(map(fingerprint, lesson.texts))


def test_full_class_balance_gives_each_label_the_same_weight(data):
    examples = load_splits(data, seed=0).train
    assert labelled_lesson(examples, 1).targets.sum(0) == pytest.approx([len(examples) / 3] * 3)


def test_calibration_undoes_overconfidence_and_a_shift():
    chance = np.random.default_rng(0)
    true_logits = chance.normal(size=(4000, 3)) * 2
    labels = chance.multinomial(1, softmax(true_logits, 1)).argmax(1)
    found = calibrate(2 * true_logits - [1.5, 0, 0], labels)
    assert (found.temperature, found.clean_shift) == pytest.approx((2, 1.5), abs=0.3)
