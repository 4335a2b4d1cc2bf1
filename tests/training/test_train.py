"""`train` and `evaluate`, on tiny real models."""

import json

import pytest
from sklearn.metrics import confusion_matrix, f1_score

from schemas.verdict import LABELS
from tests.support.commands import json_lines, run
from tests.support.models import write_labelled


def test_a_trained_checkpoint_has_learnt_and_names_no_folder(tiny_checkpoint, tmp_path):
    test_file = write_labelled(tmp_path / "test.csv", rows=150, seed=1)
    assert (
        json.loads(run("evaluate", test_file, "--model", tiny_checkpoint, "--json").stdout)["macro_f1"] > 0.9
    )
    for path in tiny_checkpoint.iterdir():
        assert not any(
            mark in path.read_bytes() for mark in (str(tmp_path.parent).encode(), b"site-packages")
        )


def test_evaluate_reports_on_the_labels_that_score_gives(labelled_file):
    report = json.loads(run("evaluate", labelled_file, "--json").stdout)
    given = [verdict["label"] for verdict in json_lines(run("score", labelled_file).stdout)]
    truth = [LABELS[row % 3] for row in range(600)]
    assert report["macro_f1"] == pytest.approx(f1_score(truth, given, average="macro"))
    assert report["confusion"] == confusion_matrix(truth, given, labels=LABELS).tolist()
    assert report["macro_f1_interval"][0] < report["macro_f1"] < report["macro_f1_interval"][1]


def test_a_recipe_distils_into_the_registry_and_a_second_run_repeats_it(tiny_encoder, tmp_path):
    write_labelled(tmp_path / "train.csv", rows=300, seed=2)
    write_labelled(tmp_path / "loose.csv", rows=300, seed=3)
    (tmp_path / "recipe.toml").write_text(f"""
        name = "pupil"
        data = {{ train = "train.csv", unlabelled = ["loose.csv"] }}
        model = {{ encoder = "{tiny_encoder}", layers = 1 }}
        fit = {{ epochs = 8, learning_rate = 0.003 }}
        [distil]
        label_share = 0
        edited_per_epoch = 300
        teachers = [{{ model = {{ encoder = "{tiny_encoder}" }}, fit = {{ epochs = 2 }} }}]
    """)
    registry = tmp_path / "registry"
    options = ["--recipe", tmp_path / "recipe.toml", "--work-dir", tmp_path / "work", "--registry", registry]
    first, second = run("train", *options, "--promote"), run("train", *options)
    assert "Training a teacher" in first.stderr
    assert "Training a teacher" not in second.stderr
    [version] = (registry / "versions").iterdir()
    manifest = json.loads(run("models", "show", "--registry", registry).stdout)
    assert (manifest["version"], manifest["architecture"]["layers"]) == (version.name, 1)
    assert manifest["provenance"]["dev_metrics"]["macro_f1_int8"] > 0.85


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\na,CLEAN\nb,spam", "line 3: the label 'spam'"),
        ("text,label\na,clean\nb,Clean\nc,1\nd,1", "no HATE rows"),
        ("text,kind\na,0", "--label-column"),
    ],
)
def test_wrong_labels_stop_the_run(tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    assert message in run("train", tmp_path / "a.csv", "-o", tmp_path / "out", status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_numbers_under_an_unusual_header_need_their_meaning():
    arguments, content = ["evaluate", "-", "--label-column", "class", "--json"], "text,class\nchào bạn,2\n"
    assert "--label" in run(*arguments, stdin=content, status=1).stderr
    report = json.loads(run(*arguments, "--label", "2=clean", stdin=content).stdout)
    assert report["labels"]["CLEAN"]["rows"] == 1


def test_a_wrong_recipe_or_a_taken_folder_stops_the_run(labelled_file, tiny_checkpoint, tmp_path):
    (tmp_path / "recipe.toml").write_text("[fit]\nepoch = 3")
    arguments = ["train", labelled_file, "-o", tiny_checkpoint]
    assert "fit.epoch" in run(*arguments, "--recipe", tmp_path / "recipe.toml", status=2).stderr
    assert "never overwritten" in run(*arguments, status=1).stderr
