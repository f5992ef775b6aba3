"""Each option is declared once, for Python, the commands and type checkers."""

import inspect
import pydoc

import pytest

import detval
from detval import challenge, options
from detval.cli import cli
from detval.runtime.declared import declared
from tests.builders.files import RESULTS, coco
from tests.conftest import ROOT

PUBLIC = [getattr(module, name) for module in (detval, challenge) for name in module.__all__]


def test_no_public_function_hides_its_options():
    functions = [own for own in PUBLIC if inspect.isfunction(own)] + [detval.Evaluator, detval.Evaluator.load]
    kinds = {own.__name__: {p.kind for p in inspect.signature(own).parameters.values()} for own in functions}
    assert [name for name, own in kinds.items() if inspect.Parameter.VAR_KEYWORD in own] == []


def test_python_and_the_command_have_the_same_options_and_help():
    flags = {parameter.name: parameter for parameter in cli.get_command(None, "eval").params}
    shown = pydoc.render_doc(detval.evaluate)
    for name, (_, option) in declared(options.EvaluationOptions).items():
        assert flags[name].help.startswith(option.help)
        assert f"{name}: {option.help}" in shown


def test_every_protocol_that_is_offered_exists():
    assert [detval.Protocol.named(name.upper()).name for name in options.PROTOCOLS] == list(options.PROTOCOLS)


def test_bad_options_at_run_time():
    with pytest.raises(TypeError, match="'class_ofset'; did you mean 'class_offset'"):
        detval.evaluate(coco(), RESULTS, class_ofset=1)
    with pytest.raises(detval.InputError, match="class_offset: found 'one'"):
        detval.evaluate(coco(), RESULTS, class_offset="one")


def test_an_evaluator_advises_only_what_it_takes():
    evaluator = detval.Evaluator(coco())
    with pytest.raises(detval.InputError, match="class_offset=1") as refusal:
        evaluator.update([{"boxes": [[0, 0, 9, 9]], "labels": [0], "scores": [0.5], "image_id": 1}])
    assert "--" not in str(refusal.value)
    evaluator = detval.Evaluator()
    target = {"boxes": [[0, 0, 90, 90]], "labels": [0]}
    evaluator.update([{"boxes": [[0, 0, 0.9, 0.9]], "labels": [0], "scores": [0.5]}], [target])
    [warning] = evaluator.compute().warnings
    assert ("look normalised" in warning, "detection_box_format" in warning) == (True, False)


@pytest.mark.torch  # Not for torch: it runs with the other slow tests.
def test_a_type_checker_sees_the_options(tmp_path, monkeypatch):
    mypy = pytest.importorskip("mypy.api")
    calls = ["iou_treshold=0.5", 'class_offset="one"', 'iou=[0.5], class_offset=1, names={"cat": 1}']
    script = tmp_path / "script.py"
    script.write_text("import detval\n" + "".join(f'detval.evaluate("a", "b", {call})\n' for call in calls))
    monkeypatch.chdir(ROOT)
    found = mypy.run([str(script), "--follow-imports=silent", "--no-error-summary"])[0]
    assert {line.partition("script.py:")[2][0] for line in found.splitlines() if ": error:" in line} == {"2", "3"}
