"""Fixtures for the tests that run real models. They import torch only when a test asks for them."""

import json

import pytest

import detval


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    from detval.prediction.devices import limited_threads
    from tests.builders.detectors import make_lab

    with limited_threads(1):
        return make_lab(tmp_path_factory.mktemp("lab"))


@pytest.fixture
def offline(monkeypatch):
    """With one thread and one seed, so that results repeat to the bit."""
    import torch

    from detval.prediction.devices import limited_threads

    monkeypatch.setattr("torch.hub.download_url_to_file", lambda url, *_, **__: pytest.fail(f"downloaded {url}"))
    torch.manual_seed(0)
    with limited_threads(1):
        yield


@pytest.fixture
def weights(lab):
    import torch

    return torch.load(lab / "epoch_1.pth", weights_only=False)["model"]


@pytest.fixture
def trained(weights):
    from tests.builders.detectors import small_rcnn

    model = small_rcnn(3)
    model.load_state_dict(weights)
    return model


@pytest.fixture
def predicted(lab, tmp_path):
    """Save a checkpoint, unless it is None, and run it on the lab's images. The model is `small_rcnn` by default."""
    import torch

    from tests.builders.detectors import small_rcnn

    def predict(checkpoint, truth=lab / "truth.json", file="model.pth", **options):
        if checkpoint is not None:
            torch.save(checkpoint, tmp_path / file)
        options = {"architecture": small_rcnn, "images": lab / "images", "device": "cpu", **options}
        return detval.predict(truth, tmp_path / file, tmp_path / "out", **options)

    return predict


@pytest.fixture
def results_of(predicted):
    """The records of `predicted`'s one entry."""

    def results(*arguments, **options):
        (path,) = predicted(*arguments, **options).results.values()
        return json.loads(path.read_text())

    return results
