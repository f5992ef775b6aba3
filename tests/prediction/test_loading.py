"""Checkpoints as people save them."""

import argparse
import collections
import dataclasses
import datetime
import enum
import json
from pathlib import Path

import numpy as np
import pytest

import detval

torch = pytest.importorskip("torch")
pytest.importorskip("torchvision")

from tests.builders.detectors import Framer, assert_same_detections, own_output, small_rcnn  # noqa: E402

pytestmark = [pytest.mark.torch, pytest.mark.usefixtures("offline")]


def prefixed(prefix, weights):
    return {prefix + key: value for key, value in weights.items()}


def averaged(model):
    """A copy in torch's own wrapper, with other weights."""
    average = torch.optim.swa_utils.AveragedModel(model)
    average.module.roi_heads.box_predictor.cls_score.weight.data *= 0.5
    return average


class Stage(enum.Enum):
    FIT = "fit"


@dataclasses.dataclass
class Settings:
    min_size: int


WAYS = {
    "bare": lambda weights: weights,
    "distributed": lambda weights: prefixed("module.", weights),
    "attribute": lambda weights: {"state_dict": prefixed("detector.", weights)},
    "nested attribute": lambda weights: {"state_dict": prefixed("net.model.", weights)},
    "compiled": lambda weights: {"model_state_dict": prefixed("model._orig_mod.", weights)},
    "compiled backbone": lambda weights: {k.replace("backbone.", "backbone._orig_mod."): v for k, v in weights.items()},
    "compiled head": lambda weights: {k.replace("roi_heads.", "roi_heads._orig_mod."): v for k, v in weights.items()},
    "averaged": lambda weights: {"n_averaged": torch.tensor(3), **prefixed("module.", weights)},
    "only averaged": lambda weights: {"ema": {"module": weights, "updates": 5}},
    "any key": lambda weights: {"run": {"my_detector": weights}, "loss": torch.tensor(0.5)},
    "parameters": lambda weights: {key: torch.nn.Parameter(value, False) for key, value in weights.items()},
    "doubles": lambda weights: {k: v.double() if v.is_floating_point() else v for k, v in weights.items()},
    "channels last": lambda weights: {
        k: v.contiguous(memory_format=torch.channels_last) if v.ndim == 4 else v for k, v in weights.items()
    },
    "much beside": lambda weights: {
        "model": weights,
        "best": np.float64(0.3),
        "history": [np.arange(5), np.array(["a", None]), np.empty((0, 3)), np.datetime64("2024-05-01")],
        "table": (np.zeros(2, [("a", "f4"), ("b", "O")]), np.ma.masked_less([1, 2], 2), np.array(["a"], "T")),
        "saved": (datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(1), Path("runs"), Stage.FIT),
        "counts": (collections.Counter("aab"), collections.defaultdict(list), collections.deque([1]), {1, 2}, range(3)),
        "random": (np.random.RandomState(0), np.random.default_rng(0), torch.get_rng_state(), torch.device("cpu")),
        "scheduler": torch.optim.lr_scheduler.StepLR(torch.optim.SGD([torch.zeros(1)], 0.1), 2),
        "kinds": (torch.float16, torch.zeros(2, dtype=torch.uint16), torch.eye(2).to_sparse(), Settings, print),
    },
}


@pytest.mark.parametrize("way", WAYS)
def test_detections_are_those_of_the_model_in_memory(lab, results_of, trained, way):
    assert_same_detections(results_of(WAYS[way](trained.state_dict()), image_set=[1]), own_output(trained, lab))


@pytest.mark.parametrize("options", [{"_use_new_zipfile_serialization": False}, {"pickle_protocol": 5}])
def test_every_layout_of_torch_is_read(lab, results_of, trained, tmp_path, options):
    torch.save(WAYS["much beside"](trained.state_dict()), tmp_path / "model.pth.tar", **options)
    assert_same_detections(results_of(None, file="model.pth.tar", image_set=[1]), own_output(trained, lab))


def test_safetensors_are_read_with_their_metadata(lab, results_of, weights, tmp_path):
    save_file = pytest.importorskip("safetensors.torch").save_file
    save_file(weights, tmp_path / "model.safetensors", {"min_size": "80"})
    model = small_rcnn(3, min_size=80)
    model.load_state_dict(weights)
    assert_same_detections(results_of(None, file="model.safetensors", image_set=[1]), own_output(model, lab))


def omega(values):
    return pytest.importorskip("omegaconf").OmegaConf.create(values)


@pytest.mark.parametrize(
    "stored",
    [
        lambda: {"args": argparse.Namespace(min_size=80, max_size=None)},
        lambda: {"hyper_parameters": {"min_size": np.int64(80)}},
        lambda: {"hyper_parameters": {"model_kwargs": {"min_size": (48, 80)}}},
        lambda: {"config": Settings(80)},
        lambda: {"min_size": torch.tensor(80)},
        lambda: {"cfg": {"train": {"min_size": 48}, "test": {"min_size": np.array([80])}}},
        lambda: {"cfg": {"min_size": 48, "MIN_SIZE_TEST": 80}},
        lambda: {"cfg": {"MIN_SIZE": "80", "augmentation": {"min_size": 1}}},
        lambda: {"cfg": omega({"model": {"min_size": [48, 80]}})},
        lambda: {"cfg": omega({"model": {"min_size": "${data.side}"}, "data": {"side": 80}})},
    ],
)
def test_stored_settings_are_in_force(lab, predicted, weights, stored):
    model = small_rcnn(3, min_size=80)
    model.load_state_dict(weights)
    (run,) = predicted({"model": weights, **stored()}, image_set=[1]).runs.values()
    assert_same_detections(json.loads(run.results.read_text()), own_output(model, lab))
    assert (run.settings["min_size"].value, run.settings["min_size"].origin) == (80, "checkpoint")
    assert (run.settings["max_size"].value, run.settings["max_size"].origin) == (1333, "assumed")


def test_the_user_wins_over_the_checkpoint(lab, results_of, trained):
    checkpoint = {"model": trained.state_dict(), "args": {"min_size": 80}, "cfg": {"min_size": "big"}}
    assert_same_detections(results_of(checkpoint, model_options="min_size=64", image_set=[1]), own_output(trained, lab))


def test_a_setting_that_the_factory_does_not_take_is_still_in_force(lab, results_of, trained):
    records = results_of({"model": trained.state_dict(), "args": {"box_detections_per_img": 1}}, image_set=[1])
    assert len(own_output(trained, lab)["scores"]) > 1
    trained.roi_heads.detections_per_img = 1
    assert_same_detections(records, own_output(trained, lab))


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (
            {"args": {"min_size": 80}, "cfg": {"min_size": 96}},
            r'80 \(args.min_size\); 96 .*model_options="min_size=80"',
        ),
        ({"args": {"min_size": "${oc.env:SIDE}"}}, "args.min_size: found .*, expected numbers"),
        ({"args": {"rpn_post_nms_top_n_test": 5}}, r"5 \(the checkpoint\); 16 \(small_rcnn\)"),
    ],
)
def test_settings_that_disagree_are_refused(results_of, weights, stored, message):
    with pytest.raises(detval.InputError, match=message):
        results_of({"model": weights, **stored})


@pytest.mark.parametrize(
    "way",
    [
        lambda model, ema: {"model": model.state_dict(), "model_ema": ema.state_dict()},
        lambda model, ema: {"ema_state_dict": ema.module.state_dict(), "anything": model.state_dict()},
        lambda model, ema: {"state_dict": torch.nn.ModuleDict({"net": model, "net_ema": ema}).state_dict()},
        lambda model, ema: {"model": model.state_dict(), "ema": {"shadow": dict(ema.module.named_parameters())}},
    ],
)
def test_averaged_weights_are_an_entry_of_their_own(lab, predicted, trained, way):
    ema = averaged(trained)
    done = predicted(way(trained, ema), image_set=[1])
    assert (list(done.runs), done.warnings) == (["model", "model_ema"], [])
    assert done.runs["model_ema"].copy_of is None
    for path, model in zip(done.results.values(), (trained, ema), strict=True):
        assert_same_detections(json.loads(path.read_text()), own_output(model, lab))


def test_lightnings_own_checkpoint_with_its_weight_averaging(lab, predicted, trained, tmp_path):
    lightning = pytest.importorskip("pytorch_lightning", "2.6")

    class Module(lightning.LightningModule):
        def __init__(self, box_nms_thresh):
            super().__init__()
            self.save_hyperparameters()
            self.detector = trained
            trained.roi_heads.nms_thresh = box_nms_thresh

        def training_step(self, images):
            target = {"boxes": torch.tensor([[1.0, 1, 20, 20]]), "labels": torch.tensor([1])}
            return sum(self.detector(list(images), [target]).values())

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 1e-4)

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "accelerator": "cpu"}
    trainer = lightning.Trainer(max_epochs=1, callbacks=[lightning.callbacks.EMAWeightAveraging()], **quiet)
    trainer.fit(Module(0.9), torch.utils.data.DataLoader(torch.rand(2, 3, 64, 64)))
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    results = predicted(None, file="last.ckpt", image_set=[1]).results
    assert list(results) == ["last", "last_current_model_state"]
    assert_same_detections(json.loads(results["last"].read_text()), own_output(trained, lab))


def test_weights_that_are_alike_in_standing_are_all_named(predicted, trained):
    checkpoint = {"student": trained.state_dict(), "teacher": averaged(trained).state_dict()}
    assert list(predicted(checkpoint, image_set=[1]).runs) == ["model_student", "model_teacher"]


def test_what_cannot_be_run_is_not_passed_over_in_silence(predicted, trained):
    state = prefixed("model.", trained.state_dict()) | {"normalise.mean": torch.zeros(3)}
    checkpoint = {"state_dict": state, "ema": {"shadow_params": list(trained.parameters())}, "teacher": trained}
    assert predicted(checkpoint, image_set=[1]).warnings == [
        "found more weights under 'ema', 'teacher', in a form that cannot be run.",
        "left out 1 tensor beside the detector: 'normalise.mean'.",
    ]


def test_a_factory_may_wrap_the_detector(lab, results_of, trained):
    def wrapped(num_classes):
        return torch.nn.Sequential(collections.OrderedDict(net=small_rcnn(num_classes)))

    for weights in (trained.state_dict(), prefixed("module.net.", trained.state_dict())):
        assert_same_detections(results_of(weights, architecture=wrapped, image_set=[1]), own_output(trained, lab))


def test_a_model_without_a_known_head_loads_under_a_prefix(results_of):
    checkpoint = {"state_dict": prefixed("net.", Framer().state_dict()), "loss": torch.tensor(1.0)}
    assert len(results_of(checkpoint, architecture=Framer, labels="from-1")) == 12


def test_nothing_that_a_checkpoint_names_is_run(results_of, weights, tmp_path):
    class Call:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    assert results_of({"model": weights, "extra": Call()}) == results_of(weights)
    assert not (tmp_path / "ran").exists()


def test_bad_checkpoints_are_refused(results_of, weights):
    scores = "roi_heads.box_predictor.cls_score.bias"
    for checkpoint, message in [
        (small_rcnn(3), "found a pickled 'torchvision"),
        ({"model": small_rcnn(3), "loss": torch.tensor(1.0)}, "found a pickled 'torchvision"),
        ({"epoch": 3}, "found the keys 'epoch'"),
        ([1, 2], "found a list"),
        (weights | {"extra.weight": torch.zeros(1)}, r"1 unexpected key \('extra.weight'\)"),
        ({key: value for key, value in weights.items() if key != scores}, "1 missing key"),
    ]:
        with pytest.raises(detval.InputError, match=message):
            results_of(checkpoint)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: b"", "it is empty"),
        (lambda content: content[: len(content) // 2], "cut short"),
        (lambda content: content[:50_000] + bytes(100) + content[50_100:], "Bad CRC"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (lambda content: b"<html>Not found</html>", "neither torch.save nor safetensors"),
    ],
)
def test_damaged_files_are_refused(lab, results_of, tmp_path, spoil, message):
    (tmp_path / "model.pth").write_bytes(spoil((lab / "epoch_0.pth").read_bytes()))
    with pytest.raises(detval.InputError, match=f"model.pth: not a readable checkpoint: .*{message}"):
        results_of(None)
