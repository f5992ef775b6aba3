"""`patch`, in this process and in fresh ones."""

import importlib
import sys
from importlib import metadata

import pytest

import detval
import detval.coco
import detval.faster_coco_eval
import detval.lvis
from detval.patching import stand_ins
from tests.builders.processes import python


def test_every_import_path_reaches_a_facade():
    with detval.patch():
        import faster_coco_eval.core.mask as coco_mask
        import lvis
        import pycocotools.cocoeval
        from faster_coco_eval import COCO, init_as_pycocotools
        from faster_coco_eval.core.faster_eval_api import COCOeval
        from lvis.results import LVISResults

        assert (COCO, coco_mask.encode) == (detval.faster_coco_eval.COCO, detval.faster_coco_eval.mask.encode)
        assert COCOeval is detval.faster_coco_eval.cocoeval.COCOeval
        assert (lvis.LVISEval, LVISResults) == (detval.lvis.LVISEval, detval.lvis.LVISResults)
        init_as_pycocotools()
        assert importlib.import_module("pycocotools.cocoeval").COCOeval is detval.coco.COCOeval
    assert pycocotools.cocoeval.COCOeval is detval.coco.COCOeval.__base__


def test_it_is_reversible_and_reaches_packages_that_are_imported_already():
    lvis = pytest.importorskip("lvis")
    original, finders = lvis.LVISEval, list(sys.meta_path)
    with detval.patch():
        detval.patch().undo()
        assert lvis.LVISEval is importlib.import_module("lvis").LVISEval is detval.lvis.LVISEval
        assert importlib.import_module("lvis").LVISVis.__module__ == "lvis.vis"
    assert (importlib.import_module("lvis"), lvis.LVISEval, sys.meta_path) == (lvis, original, finders)


def test_the_packages_need_not_be_installed(monkeypatch):
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(metadata.PackageNotFoundError):
        metadata.version("faster-coco-eval")
    with detval.patch():
        assert metadata.version("faster-coco-eval") == importlib.import_module("faster_coco_eval").__version__
        assert importlib.import_module("lvis.eval").LVISEval is detval.lvis.LVISEval
        assert stand_ins.PACKAGES.keys().isdisjoint(own.name for own in metadata.distributions())


def test_a_peer_may_have_taken_pycocotools_name():
    pytest.importorskip("faster_coco_eval")
    script = """
import faster_coco_eval, sys
faster_coco_eval.init_as_pycocotools()
import detval, detval.coco
assert detval.coco.COCOeval.__base__.__module__ == "pycocotools.cocoeval"
assert sys.modules["pycocotools"] is faster_coco_eval
detval.patch()
faster_coco_eval.init_as_pycocotools()
from pycocotools.cocoeval import COCOeval
assert COCOeval is detval.coco.COCOeval
"""
    python("-c", script)
