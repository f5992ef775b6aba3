"""The metric, called as Kaggle calls it: once for each split, with tables that pandas has read."""

import inspect
import io
import runpy

import pytest

from detval import InputError, challenge
from tests.builders.scenes import coco_scene
from tests.challenge.conftest import SEED, as_kaggle_csv
from tests.conftest import SAMPLE

pd = pytest.importorskip("pandas")


def scores(folder, submission):
    """The public and the private one."""
    score, solution = runpy.run_path(folder / "metric.py")["score"], pd.read_csv(folder / "solution.csv")
    assert not solution.isna().any(axis=None)
    assert solution.image_id.is_unique
    found = []
    for usage in ("Public", "Private"):
        own = solution[solution.Usage == usage].drop(columns="Usage").sample(frac=1, random_state=0)
        found.append(score(own, submission[submission.image_id.isin(own.image_id)], "image_id"))
    return found


@pytest.mark.parametrize(("source", "protocol", "metric"), [(SAMPLE / "voc", "voc07", "oLRP"), (None, "lvis", "APr")])
def test_the_metric_is_the_challenges_own(tmp_path, truth, records, source, protocol, metric):
    for image in truth["images"]:
        image |= {"neg_category_ids": [1], "not_exhaustive_category_ids": [2] * (image["id"] % 2)}
    for category in truth["categories"]:
        category["frequency"] = "rf"[category["id"] > 3]
    made = challenge.create(source or truth, tmp_path / "c", protocol, seed=SEED, metric=metric)
    challenge.export(made, tmp_path / "out", platform="kaggle")
    (path := tmp_path / "s.csv").write_text(as_kaggle_csv(records[:-40]))
    expected = [challenge.score(made, path, private=private).metrics[metric] for private in (False, True)]
    assert scores(tmp_path / "out/kaggle", pd.read_csv(path)) == pytest.approx(expected, abs=1e-12)
    assert challenge.validate(made.kit, tmp_path / "out/kaggle/sample_submission.csv").is_valid


def test_the_sample_scores_and_the_function_has_kaggles_form(exported):
    folder = exported[0] / "kaggle"
    assert scores(folder, pd.read_csv(folder / "sample_submission.csv")) == [0.0, 0.0]
    score = runpy.run_path(folder / "metric.py")["score"]
    annotations = {"solution": pd.DataFrame, "submission": pd.DataFrame, "row_id_column_name": str, "return": float}
    assert inspect.get_annotations(score) == annotations
    assert 0 < len(score.__doc__) < 8000


@pytest.mark.parametrize("string", ["unicorn 0.5 1 2 3 4", "star 0.5 1 2 3", "star nan 1 2 3 4"])
def test_a_fault_is_shown_without_its_image(exported, string):
    rows = "".join(f"{image},{string if image == 37 else ''}\n" for image in range(1, 61))
    with pytest.raises(Exception, match="problems of these kinds") as caught:
        scores(exported[0] / "kaggle", pd.read_csv(io.StringIO(f"image_id,PredictionString\n{rows}")))
    assert type(caught.value).__name__ == "ParticipantVisibleError"
    assert not any(map(str.isdigit, str(caught.value)))


def test_only_boxes_go_to_kaggle(tmp_path):
    made = challenge.create(coco_scene(1, "segm", 8, 8)[0], tmp_path / "c", "coco", "segm", seed=1)
    with pytest.raises(InputError, match="holds boxes"):
        challenge.export(made, tmp_path / "out", platform="kaggle")
