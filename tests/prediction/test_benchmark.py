"""From a run folder to a decision, with nothing done twice or lost."""

import json
import pickle
import shutil
import sys

import numpy as np
import pytest
import yaml
from PIL import Image

import detval
from detval.runtime.progress import listening
from detval.stored.runs import Epoch, epoch_of

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")

from tests.builders.detectors import IMAGES, small_rcnn  # noqa: E402

pytestmark = [pytest.mark.torch, pytest.mark.usefixtures("offline")]


@pytest.fixture
def folder(lab, weights, tmp_path):
    """A training run, whose last checkpoint is also saved under another name."""
    (folder := tmp_path / "exp").mkdir()
    shutil.copy(lab / "epoch_0.pth", folder)
    for name in ("epoch_1", "checkpoint"):
        torch.save({"model": weights, "epoch": 1}, folder / f"{name}.pth")
    return folder


@pytest.fixture
def forwards(monkeypatch):
    """A list that grows by one for each image that a model is run on."""
    calls, forward = [], torchvision.models.detection.FasterRCNN.forward

    def counted(model, images):
        calls.append(len(images))
        return forward(model, images)

    monkeypatch.setattr(torchvision.models.detection.FasterRCNN, "forward", counted)
    return calls


@pytest.fixture
def predict(lab, tmp_path):
    def predict(checkpoints, function=detval.predict, output=tmp_path / "out", **options):
        options = {"architecture": small_rcnn, "images": lab / "images", **options}
        return function(lab / "truth.json", checkpoints, output, **options)

    return predict


@pytest.fixture
def benchmark(predict):
    return lambda checkpoints, **options: predict(checkpoints, detval.benchmark, **{"bootstrap": 200, **options})


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_one_command_ranks_a_run_folder(lab, run, folder, weights, tmp_path):
    nearly = weights | {"rpn.head.cls_logits.bias": weights["rpn.head.cls_logits.bias"] + 1e-3}
    torch.save({"model": nearly, "epoch": 2}, folder / "epoch_2.pth")
    (folder / "epoch_3.pth").write_bytes(b"")
    (folder / "metrics.csv").write_text("epoch,loss\n0,1.5\n")
    (folder / "log.txt").write_text("done\n")
    truth, out = lab / "truth.json", tmp_path / "out"
    options = ["--images", lab / "images", "--output", out, "--architecture", "tests.builders.detectors:small_rcnn"]
    done = run("benchmark", truth, folder, *options, "--json", tmp_path / "all.json")
    assert done.exit_code == 0, done.stderr
    assert "Best: epoch_1. These cannot be told from it: epoch_2." in done.stdout
    for expected in ("checkpoint is epoch_1", "epoch_3.pth: not a readable checkpoint", "metrics.csv", "ms per image"):
        assert expected in done.stdout

    document = json.loads((tmp_path / "all.json").read_text())
    assert [row["name"] for row in document["ranking"]] == ["epoch_1", "epoch_2", "epoch_0"]
    assert (document["best"], document["tied"], list(document["failures"])) == ("epoch_1", ["epoch_2"], ["epoch_3"])
    assert document["ranking"][0]["value"] == detval.evaluate(truth, out / "epoch_1.json").metrics["AP"] > 0.3
    record = yaml.safe_load((out / "epoch_1.run.yaml").read_text())
    assert record["settings"]["max_size"] == {"value": 1333, "origin": "assumed"}
    assert [epoch_of(out / f"epoch_{number}.json") for number in (0, 2)] == [Epoch("exp", 0), Epoch("exp", 2)]

    again = json.loads(run("compare", truth, out, "--json", "-").stdout)
    assert [(row["name"], row["interval"]) for row in again["ranking"]] == [
        (row["name"], row["interval"]) for row in document["ranking"]
    ]


def test_the_report_is_written_and_can_be_written_again(lab, run, benchmark, folder, tmp_path):
    pytest.importorskip("matplotlib")
    assert "against the epoch" in benchmark(folder).report.read_text()
    assert run("report", lab / "truth.json", tmp_path / "out", "--output", tmp_path / "again.html").exit_code == 0
    assert "against the epoch" in (tmp_path / "again.html").read_text()


def test_only_what_is_new_or_changed_is_run(lab, predict, folder, forwards, weights, tmp_path):
    def images_run(**options):
        forwards.clear()
        predict(folder, **options)
        return len(forwards)

    assert images_run() == 2 * IMAGES
    before = contents(tmp_path / "out")
    assert before["checkpoint.json"] == before["epoch_1.json"]
    assert images_run() == 0
    assert contents(tmp_path / "out") == before

    torch.save({"state_dict": weights, "note": "saved again"}, folder / "epoch_1.pth")
    (folder / "epoch_0.pth").rename(folder / "first.pth")
    assert images_run(labels="from-1", drop_unknown_classes=True) == 0
    torch.manual_seed(1)
    torch.save(small_rcnn(3).state_dict(), folder / "checkpoint.pth")
    assert images_run() == IMAGES
    (tmp_path / "out/checkpoint.json").write_text("[]")
    assert images_run() == IMAGES
    assert images_run(model_options={"min_size": 80}) == 3 * IMAGES

    images = shutil.copytree(lab / "images", tmp_path / "images")
    assert images_run(model_options={"min_size": 80}, images=images) == 0
    Image.new("RGB", (64, 64)).save(images / "shape_3.png")
    assert images_run(model_options={"min_size": 80}, images=images) == 3 * IMAGES


def test_a_changed_factory_is_run_again(predict, lab, tmp_path):
    text = (
        "from tests.builders.detectors import small_rcnn\ndef build(num_classes):\n    return small_rcnn(num_classes)\n"
    )
    are_new = []
    for content in (text, text, text + "# Any change may matter.\n"):
        (tmp_path / "mine.py").write_text(content)
        done = predict(lab / "epoch_1.pth", architecture=f"{tmp_path / 'mine.py'}:build")
        are_new.append(done.runs["epoch_1"].is_new)
    assert are_new == [True, False, True]


def test_a_stopped_run_resumes_at_its_image(predict, folder, forwards, tmp_path):
    def stop(stage, done, total):
        if (stage, done, total) == ("epoch_1", IMAGES + 7, 2 * IMAGES):
            raise KeyboardInterrupt

    with listening(stop), pytest.raises(KeyboardInterrupt):
        predict(folder)
    assert not (tmp_path / "out/epoch_1.json").exists()
    journal = tmp_path / "out/.epoch_1.partial"
    journal.write_bytes(journal.read_bytes()[:-9])  # As a kill in the middle of the seventh line would leave it.
    forwards.clear()
    resumed = predict(folder)
    assert len(forwards) == IMAGES - 6
    assert not journal.exists()
    whole = predict(folder, output=tmp_path / "whole")
    assert resumed.results["epoch_1"].read_bytes() == whole.results["epoch_1"].read_bytes()
    assert len(resumed.runs["epoch_1"].seconds) == IMAGES


def test_unfinished_results_of_other_settings_are_not_taken(predict, lab, forwards):
    def stop(stage, done, total):
        if done == 5 and stage == "epoch_1":
            raise KeyboardInterrupt

    with listening(stop), pytest.raises(KeyboardInterrupt):
        predict(lab / "epoch_1.pth")
    forwards.clear()
    predict(lab / "epoch_1.pth", model_options={"min_size": 80})
    assert len(forwards) == IMAGES


def test_checkpoints_of_one_name_keep_their_own_results(lab, predict, tmp_path):
    for experiment, epoch in (("expA", 0), ("expB", 1)):
        (tmp_path / experiment).mkdir()
        shutil.copy(lab / f"epoch_{epoch}.pth", tmp_path / experiment / "best.pth")
    first = predict(tmp_path / "expA/best.pth").results["best"].read_bytes()
    for _ in range(2):
        assert list(predict(tmp_path / "expB/best.pth").runs) == ["expB_best"]
    assert (tmp_path / "out/best.json").read_bytes() == first != (tmp_path / "out/expB_best.json").read_bytes()


@pytest.mark.parametrize("spoil", ["file", "weights"])
def test_a_checkpoint_that_fails_loses_its_old_results(predict, folder, weights, tmp_path, spoil):
    predict(folder)
    if spoil == "file":
        (folder / "epoch_0.pth").write_bytes(b"")
    else:
        torch.save(weights | {"rpn.head.cls_logits.bias": torch.zeros(9)}, folder / "epoch_0.pth")
    torch.save(small_rcnn(3).state_dict(), folder / "epoch_2.pth")
    with pytest.raises(detval.InputError, match=r"epoch_0\.pth"):
        predict(folder)
    assert sorted({name.partition(".")[0] for name in contents(tmp_path / "out")}) == [
        "checkpoint",
        "epoch_1",
        "epoch_2",
    ]


def test_a_wrong_option_loses_nothing(predict, folder, tmp_path):
    predict(folder)
    before = contents(tmp_path / "out")
    with pytest.raises(detval.InputError, match="label 0 is this model's background"):
        predict(folder, labels="from-0")
    assert contents(tmp_path / "out") == before


def test_result_files_and_pickles_stand_among_the_checkpoints(lab, predict, benchmark, folder, tmp_path):
    records = json.loads(predict(lab / "epoch_1.pth", output=tmp_path / "first").results["epoch_1"].read_text())
    (folder / "epoch_1.json").write_text(json.dumps(records[::2]))
    (folder / "cut.json").write_text(json.dumps(records)[:-20])
    (folder / "config.json").write_text('{"lr": 0.1}')
    cells = [[[] for _ in range(2)] for _ in range(IMAGES)]  # As mmdetection 2 writes them.
    for record in records:
        x, y, width, height = record["bbox"]
        cells[record["image_id"] - 1][record["category_id"] == 7].append([x, y, x + width, y + height, record["score"]])
    (folder / "mmdet.pkl").write_bytes(pickle.dumps([[np.array(c).reshape(-1, 5) for c in image] for image in cells]))

    done = benchmark(folder)
    values = {row.name: row.value for row in done.ranking}
    assert set(values) == {"epoch_0", "epoch_1", "epoch_1_json", "mmdet"}
    assert values["mmdet"] == values["epoch_1"]
    assert values["epoch_1_json"] == detval.evaluate(lab / "truth.json", folder / "epoch_1.json").metrics["AP"]
    assert (list(done.failures), done.predictions.passed_over) == (["cut"], [str(folder / "config.json")])
    assert {row.name: row.value for row in detval.compare(lab / "truth.json", tmp_path / "out").ranking} == values


def test_options_for_result_files_leave_the_checkpoints_alone(lab, predict, benchmark, tmp_path):
    records = json.loads(predict(lab / "epoch_1.pth").results["epoch_1"].read_text())
    (tmp_path / "low.json").write_text(json.dumps([own | {"category_id": own["category_id"] - 1} for own in records]))
    first, second = benchmark([lab / "epoch_1.pth", tmp_path / "low.json"], class_offset=1).ranking
    assert first.value == second.value > 0.3


@pytest.mark.parametrize("inside", ["benchmark", "."])
def test_the_output_may_lie_in_the_run_folder(benchmark, folder, forwards, inside):
    for _ in range(2):
        assert [row.name for row in benchmark(folder, output=folder / inside).ranking] == ["epoch_1", "epoch_0"]
    assert len(forwards) == 2 * IMAGES


def test_only_the_images_that_are_scored_are_run(benchmark, lab, forwards):
    assert benchmark(lab / "epoch_1.pth", image_ids=[2, 5]).best == "epoch_1"
    assert len(forwards) == 2


def test_results_of_an_earlier_run_that_are_not_ranked_are_named(benchmark, folder):
    benchmark(folder / "epoch_0.pth")
    assert any("also holds 'epoch_0'" in warning for warning in benchmark(folder / "epoch_1.pth").warnings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "mAPP"}, "metric"),
        ({"confidence": 3}, "confidence"),
        ({"groups": "video"}, "video"),
        ({"class_offset": 1}, "class_offset: found 1, which cannot apply"),
        ({"iou_type": "keypoints"}, "keypoints"),
    ],
)
def test_bad_options_are_refused_before_any_image_is_run(benchmark, folder, forwards, options, message):
    with pytest.raises(detval.InputError, match=message):
        benchmark(folder, **options)
    assert forwards == []


def test_a_run_in_which_all_fail_is_an_error(benchmark, tmp_path):
    (tmp_path / "a.pth").write_bytes(b"")
    with pytest.raises(detval.InputError, match=r"a\.pth: not a readable checkpoint"):
        benchmark(tmp_path / "a.pth")


def test_results_that_cannot_be_scored_stop_nothing(lab, weights, tmp_path):
    truth = json.loads((lab / "truth.json").read_text())
    for annotation in truth["annotations"]:
        annotation |= {"keypoints": [*annotation["bbox"][:2], 2] * 3, "num_keypoints": 3}
    for name, points in (("three", 3), ("five", 5)):
        model = small_rcnn(3, "keypoint", num_keypoints=points)
        torch.save(model.state_dict() | weights, tmp_path / f"{name}.pth")
    options = {"architecture": small_rcnn, "model_options": "kind=keypoint", "images": lab / "images"}
    done = detval.benchmark(truth, tmp_path, tmp_path / "out", iou_type="keypoints", sigmas=[0.1] * 3, **options)
    assert (done.best, list(done.failures)) == ("three", ["five"])


def test_without_the_plot_extra_there_is_a_ranking_and_no_report(benchmark, folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    done = benchmark(folder)
    assert (done.best, done.report) == ("epoch_1", None)
    assert any("No report is written" in warning and "'plot' extra" in warning for warning in done.warnings)


@pytest.mark.parametrize("to", ["coco", "voc", "yolo"])
def test_names_that_look_like_numbers_are_read_back_rightly(lab, benchmark, tmp_path, to):
    truth = json.loads((lab / "truth.json").read_text())
    truth["categories"] = [{"id": 3, "name": "1"}, {"id": 7, "name": "2"}]
    (images := tmp_path / "pictures").mkdir()
    for image in truth["images"]:
        name = f"{IMAGES + 1 - image['id']}.png"
        shutil.copy(lab / "images" / image["file_name"], images / name)
        image["file_name"] = name
    detval.convert(truth, tmp_path / "truth", to)
    options = {"architecture": small_rcnn, "images": images, "protocol": "coco"}
    done = detval.benchmark(tmp_path / "truth", lab / "epoch_1.pth", tmp_path / "other", **options)
    assert done.ranking[0].value == pytest.approx(benchmark(lab / "epoch_1.pth").ranking[0].value)
