"""Imports run one way."""

import ast

from tests.conftest import ROOT

LAYERS = """version errors runtime options io data geometry formats engine analysis stored display result api
classification workflows conversion prediction coco patching faster_coco_eval lvis torchmetrics
streaming challenge charts plot reporting benchmarking cli __init__
__main__""".split()
# These import nothing of detval's, so any layer may read them.
TABLES = ("detval.formats.registry", "detval.geometry.iou_types", "detval.runtime.interface")


def test_no_module_imports_from_a_later_layer():
    backwards = []
    for path in (ROOT / "detval").rglob("*.py"):
        own = LAYERS.index(path.relative_to(ROOT / "detval").parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("detval") and node.module not in TABLES:
                targets = [f"{node.module}.{alias.name}".split(".")[1] for alias in node.names]
                backwards += [(path.name, target) for target in targets if LAYERS.index(target) > own]
    assert backwards == []
