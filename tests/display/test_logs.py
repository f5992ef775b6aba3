import json
import math

import detval
from detval.display.logs import as_log
from tests.builders.scenes import lvis_scene


def test_a_result_as_finite_floats():
    result = detval.evaluate(*lvis_scene(0, "bbox"), area_ranges={"none": (0, 0.5)})
    assert math.isnan(result.metrics["AP_none"])
    log = result.to_log(prefix="val/")
    assert (log["val/AP"], log["val/AR_300"]) == (result.metrics["AP"], result.metrics["AR@300"])
    assert "val/AP_none" not in log
    by_class = result.to_log(per_class=True)
    assert by_class["tp/class 2"] == result.per_class["class 2"]["tp"]
    assert set(map(type, by_class.values())) == {float}
    json.dumps(by_class, allow_nan=False)


def test_classes_whose_plain_names_are_equal_stay_apart():
    assert as_log("", {}, {"a/b": {"AP": 0.1}, "a(b": {"AP": 0.2}}) == {"AP/a_b": 0.1, "AP/a_b_": 0.2}
