"""The plots show the result's own numbers, and leave matplotlib as they found it."""

import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

import detval
from detval import plot
from detval.analysis.confusion import ConfusionMatrix
from detval.charts.chart import thinned
from detval.charts.names import short_names
from detval.classification import classify_file
from detval.plot.saving import picture, plots_of
from tests.builders.reports import EPOCHS, TRUTH, scene
from tests.conftest import SAMPLE

ODD_NAMES = ["_hidden", r"$\broken{$", "<b>&猫</b>", "line\nbreak\x1b"]


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def rows_of(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.fixture(scope="module")
def result():
    return detval.evaluate(TRUTH, EPOCHS[-1])


@pytest.fixture(scope="module")
def classifier():
    return classify_file(SAMPLE / "classifier.csv")


def test_each_plot_draws_on_the_axes_it_is_given(result, classifier):
    comparison = detval.compare(TRUTH, EPOCHS, bootstrap=20)
    drawn = set()
    for subject in (result, classifier, comparison):
        for name, draw in plots_of(subject).items():
            ax = Figure().add_subplot()
            assert draw(ax) is ax
            assert ax.has_data()
            assert tuple(ax.figure.get_size_inches()) == tuple(Figure().get_size_inches())
            drawn.add(name)
    assert drawn == set(plot.__all__) - {"save_plots"}


def test_the_area_under_the_envelope_is_all_point_ap():
    result = detval.evaluate(TRUTH, EPOCHS[0], iou="0.5,0.75", interpolation="all-point")
    measured, envelope = plot.precision_recall(result, classes="star", iou=0.75).lines
    recall, precision = envelope.get_data()
    assert envelope.get_drawstyle() == "steps-pre"
    assert np.diff(recall) @ precision[1:] == pytest.approx(result.per_class["star"]["AP75"])
    np.testing.assert_array_equal(measured.get_ydata(), result.curve("star", 0.75).precision)


def test_the_mean_envelope_averages_to_ap50(result):
    assert plot.precision_recall(result).lines[-1].get_ydata().mean() == pytest.approx(result.metrics["AP50"])


def test_roc_ends_at_all_detections_and_gives_a_classifiers_auc(result, classifier):
    everything = result.at_threshold(-np.inf)
    assert plot.roc(result).lines[0].get_xydata()[-1] == pytest.approx([everything.fp_per_image, everything.recall])
    assert legend_of(plot.roc(classifier, classes=["star"])) == [
        f"star, AUC {classifier.per_class['star']['roc_auc']:.3f}"
    ]


def test_f_beta_marks_the_best_operating_point(result):
    line, mark, *_ = plot.f_beta(result, beta=2).lines
    best = result.operating_point(beta=2)
    assert mark.get_xydata().tolist() == [[best.threshold, best.f_beta]]
    assert line.get_ydata().max() == best.f_beta


def test_bars_and_points_hold_the_results_numbers(result):
    ax = plot.ap_per_class(result)
    widths = [bar.get_width() for bar in ax.patches]
    assert widths == [result.per_class[name]["AP"] for name in rows_of(ax)] == sorted(widths, reverse=True)
    assert plot.ap_per_iou(result).lines[0].get_ydata()[5] == pytest.approx(result.metrics["AP75"])
    gains = [kind.gain for kind in result.errors(iou=0.75).kinds.values()]
    assert [bar.get_width() for bar in plot.error_breakdown(result, iou=0.75).patches] == gains
    np.testing.assert_array_equal(plot.reliability(result).lines[1].get_ydata(), result.calibration().precision)


def test_a_classifiers_reliability_is_of_its_top_score():
    scores = [[0.95, 0.05, 0], [0.95, 0.05, 0], [0.2, 0.15, 0.65]]
    ax = plot.reliability(detval.evaluate_classification([0, 1, 2], scores=scores))
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [[0.65, 1], [0.95, 0.5]])


def test_checkpoints_keep_their_order_and_show_their_intervals():
    comparison = detval.compare(TRUTH, EPOCHS, bootstrap=50)
    ax = plot.checkpoints(comparison)
    assert rows_of(ax) == ["epoch_2", "epoch_6", "epoch_12"]
    spans = {rows_of(ax)[int(a[1])]: (a[0], b[0]) for lines in ax.collections for a, b in lines.get_segments()}
    assert spans == {row.name: row.interval for row in comparison.ranking}


def test_a_large_confusion_matrix_keeps_the_most_confused_and_every_count():
    counts = np.diag(np.full(40, 5))
    counts[30, 35], counts[1, 2], counts[39, 39] = 9, 1, 0
    ax = plot.confusion_matrix(ConfusionMatrix(list(range(40)), counts), limit=2)
    assert rows_of(ax) == ["30", "35", "(37 others)"]
    cells = {text.get_position(): int(text.get_text()) for text in ax.texts}
    assert cells == {(0, 0): 5, (1, 0): 9, (1, 1): 5, (2, 2): 37 * 5 + 1}


@pytest.mark.parametrize("count", [1, 1203])
def test_any_number_of_classes_gets_a_few_labels(count):
    result = detval.evaluate(*scene([f"class {i}" for i in range(count)]))
    for name, draw in plots_of(result).items():
        ax = draw()
        assert ax.has_data(), name
        assert len(ax.get_yticklabels()) <= 22, name
        assert len(ax.lines) <= 8, name
        assert ax.figure.get_figheight() < 9, name


def test_names_stay_text():
    result = detval.evaluate(*scene(ODD_NAMES))
    for draw in (plot.precision_recall, plot.ap_per_class, plot.confusion_matrix):
        texts = " ".join(ElementTree.fromstring(picture(draw(result), "svg")).itertext())
        for name in (*ODD_NAMES[:3], r"line\nbreak\x1b"):
            assert name in texts


def test_long_names_that_differ_only_in_the_middle_stay_distinct():
    names = [
        f"experiments/resnet50_fpn_lr{rate}_batch{size}_cosine/model_final" for rate in (1, 10) for size in (8, 16)
    ]
    names += ["a" * 40 + middle + "b" * 40 for middle in ("x" * 30, "x" * 15 + "y" + "x" * 14, "z" * 30)] + ["short"]
    short = short_names(names)
    assert len(set(short)) == len(names)
    assert short[0] == "experi…_lr1_batch8_cos…"
    ax = plot.checkpoints(detval.compare(TRUTH, dict(zip(names, EPOCHS, strict=False)), bootstrap=20))
    assert len(set(rows_of(ax))) == 3


def test_thresholds_in_legends_and_titles_keep_the_same_detections():
    truth, found = scene(["a", "b"], each=40)
    result = detval.evaluate(truth, [record | {"score": 0.5 + record["score"] / 1e4} for record in found])
    for name, text in zip(
        (None, *sorted("ab", key=lambda n: -result.per_class[n]["AP50"])), legend_of(plot.f_beta(result)), strict=True
    ):
        typed, best = result.at_threshold(float(text.split()[-1]), name), result.operating_point(name)
        assert (typed.tp, typed.fp) == (best.tp, best.fp)
    typed = float(plot.confusion_matrix(result).get_title("left").split()[-1])
    assert result.at_threshold(typed).f_beta == result.operating_point().f_beta


@pytest.mark.parametrize("has_objects", [True, False])
def test_nothing_to_draw_is_no_error(has_objects):
    truth, found = scene(["a", "b"])
    result = detval.evaluate(truth, []) if has_objects else detval.evaluate(truth | {"annotations": []}, found)
    axes = {name: draw() for name, draw in plots_of(result).items()}
    silent = axes["reliability" if has_objects else "precision_recall"]
    assert [text.get_text() for text in silent.texts] in (["There are no scores."], ["No class has anything to find."])


def test_thinning_keeps_the_ends_and_a_sudden_drop():
    x = np.linspace(0, 1, 500_000)
    y = np.where(x < 0.7, 1 - x / 9, 0.1)
    few_x, few_y = thinned(x, y)
    assert len(few_x) <= 402
    assert (few_x[0], few_x[-1]) == (0, 1)
    np.testing.assert_allclose(np.interp(x, few_x, few_y), y, atol=1e-9)


def test_saving_writes_each_plot_and_changes_no_setting(tmp_path):
    before = dict(dict.items(matplotlib.rcParams))
    (tmp_path / "notes.txt").write_text("mine")
    labels_only = detval.evaluate_classification(["a", "b"], ["a", "a"])
    (png,) = plot.save_plots(labels_only, tmp_path)
    paths = plot.save_plots(detval.explain(TRUTH, EPOCHS[0], protocol="voc12"), tmp_path, "svg")
    assert png.read_bytes().startswith(b"\x89PNG")
    names = "ap_per_class confusion_matrix error_breakdown f_beta precision_recall reliability roc".split()
    assert sorted(path.stem for path in paths) == names
    assert all(ElementTree.parse(path).getroot().tag.endswith("svg") for path in paths)
    assert set(tmp_path.iterdir()) == {png, *paths, tmp_path / "notes.txt"}
    assert dict(dict.items(matplotlib.rcParams)) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result, folder: plot.save_plots(result, folder, "gif"), "plot_format"),
        (lambda result, folder: plot.save_plots({}, folder), "found a dict"),
        (lambda result, folder: plot.save_plots(result, folder, iou=0.51), "evaluated thresholds"),
        (lambda result, folder: plot.roc(result, classes=["unicorn"]), "unicorn"),
        (lambda result, folder: plot.confusion_matrix(result, limit=0), "limit"),
        (lambda result, folder: plot.roc(detval.evaluate_classification([0, 1], [0, 1])), "without scores"),
    ],
)
def test_bad_arguments_are_refused(result, tmp_path, call, message):
    with pytest.raises(detval.InputError, match=message):
        call(result, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['matplotlib'] = None; import detval.plot"
    finished = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[plot]"' in finished.stderr
