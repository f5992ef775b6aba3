"""A detector's mistakes as cards: examples of every class and kind, the worst images, and doubtful labels."""

from itertools import islice

import numpy as np

from detval.analysis import error_kinds
from detval.analysis.confusion import BACKGROUND, ConfusionMatrix, place
from detval.analysis.error_kinds import KINDS, MISSED, diagnose
from detval.errors import plural
from detval.reporting.album import Card
from detval.reporting.examples import CORRECT, Cases, Examples, Tags
from detval.reporting.marks import Artist, score_text
from detval.reporting.outlines import corner_boxes
from detval.reporting.pictures import image_name
from detval.result import Result
from detval.runtime.arrays import Array, Bools

SHOWN_KINDS = KINDS | {
    "nearly found": "an object whose detection scores too low, fits too loosely or names another class",
    CORRECT: "a true positive",
}
_NEARLY_FOUND, _CORRECT = range(len(KINDS), len(SHOWN_KINDS))
_CARDS = 9  # of the worst images, and of doubtful labels
_MOST_TRIED = 1000
_DOUBTS = {
    error_kinds.BACKGROUND: "A missing label?",
    error_kinds.CLASS: "The wrong class?",
    error_kinds.LOCATION: "A misplaced label?",
}
_ACCOUNTS = {
    error_kinds.CLASS: "Well placed on an object labelled {truth}: {overlap}.",
    error_kinds.LOCATION: "Placed too loosely on its object: {overlap}.",
    error_kinds.BOTH: "Loosely placed on an object labelled {truth}: {overlap}.",
    error_kinds.DUPLICATE: "Its object was taken by a higher score: {overlap}.",
    error_kinds.BACKGROUND: "No object comes near it in place and size.",
}


class Mistakes:
    """At one IoU and one score threshold. Images that `has_picture` come first."""

    def __init__(self, result: Result, iou: float, score_threshold: float, has_picture: Bools) -> None:
        self._result, self._iou, self._threshold, self._has_picture = result, iou, score_threshold, has_picture
        around, position = result.surroundings(), result.protocol.threshold_index(iou)
        self._outcomes, self._names = around.outcomes, around.classes.names
        self._diagnosis = diagnose(around, position)
        self._placing = place(around, self._diagnosis.verdicts, position, score_threshold)
        self._is_chosen = np.isin(np.arange(len(self._names) + 1), around.chosen)  # The last stands for none.
        self._confused = dict(zip(*(rows.tolist() for rows in self._placing.confused[:2]), strict=True))
        self._artist = Artist(result, iou, score_threshold)

    def examples(self, featured: list[str], matrix: ConfusionMatrix) -> tuple[Examples, list[Card]]:
        cases, rows = self._cases()
        examples = Examples(cases, list(SHOWN_KINDS), [*self._names, BACKGROUND], featured, matrix)
        chosen = zip(rows[examples.rows].tolist(), cases.kind[examples.rows].tolist(), examples.tags, strict=True)
        cards = [
            self._object_card(row, tags) if kind in (MISSED, _NEARLY_FOUND) else self._detection_card(row, tags)
            for row, kind, tags in chosen
        ]
        return examples, cards

    def _cases(self) -> tuple[Cases, Array]:
        """The detections and the objects of the background's column, and the row of each on its side."""
        outcomes, diagnosis, placing = self._outcomes, self._diagnosis, self._placing
        is_ours = self._is_chosen[outcomes.label] | self._is_chosen[placing.truth]
        is_kept = placing.truth >= 0
        false = self._by_score(np.flatnonzero(is_ours & is_kept & diagnosis.verdicts.is_false))
        weak = self._by_score(np.flatnonzero(is_ours & ~is_kept & diagnosis.verdicts.is_false))
        hits = self._by_score(np.flatnonzero(is_ours & is_kept & diagnosis.verdicts.is_hit))
        is_lost = (placing.prediction == outcomes.class_count) | diagnosis.is_missed
        lost = self._by_size(np.flatnonzero(self._is_chosen[outcomes.object_label] & is_lost))

        found = np.concatenate([false, weak, hits])
        label, lost_label = outcomes.label[found], outcomes.object_label[lost]
        cases = Cases(
            kind=np.r_[
                np.where(diagnosis.kind[found] < 0, _CORRECT, diagnosis.kind[found]),
                np.where(diagnosis.is_missed[lost], MISSED, _NEARLY_FOUND),
            ],
            label=np.r_[label, lost_label],
            truth=np.r_[placing.truth[found], lost_label],
            prediction=np.r_[label, placing.prediction[lost]],
        )
        # Kept false positives and lost objects take turns. Then come the weak ones, and last what is right.
        stages = zip((0, 1, 2, 0), (false, weak, hits, lost), strict=True)
        turn = np.concatenate([stage + np.arange(len(rows)) / max(len(rows), 1) for stage, rows in stages])
        has_picture = self._has_picture[np.r_[outcomes.image[found], outcomes.object_image[lost]]]
        order = np.argsort(np.where(has_picture, turn, turn + 3), kind="stable")
        return Cases._make(column[order] for column in cases), np.r_[found, lost][order]

    def _by_score(self, rows: Array) -> Array:
        return rows[np.argsort(-self._outcomes.score[rows], kind="stable")]

    def _by_size(self, rows: Array) -> Array:
        """Large objects are the easiest to judge, and the most surprising to miss."""
        if not self._result.has_inputs:
            return rows
        boxes = corner_boxes(self._result.inputs.geometry.objects, rows)
        return rows[np.argsort(-(boxes[:, 2:] - boxes[:, :2]).prod(axis=1), kind="stable")]

    def _said(self, row: int) -> str:
        return f"{self._names[self._outcomes.label[row]]} {score_text(self._outcomes.score[row])}"

    def _overlap_text(self, overlap: float) -> str:
        """Cut and not rounded, so that a near miss does not seem to reach the threshold."""
        return f"{self._result.protocol.needs.measure} {int(overlap * 100 + 1e-9) / 100:.2f}"

    def _card(self, title: str, text: str, image: int, found: list[int], drawn: list[int], tags: Tags | None) -> Card:
        drawing = self._artist.close_up(image, found, sorted({row for row in drawn if row >= 0}))
        return Card(image_name(self._result.scope.images, image), title, text, drawing, tags)

    def _detection_card(self, row: int, tags: Tags | None, preface: str = "") -> Card:
        verdicts, image = self._diagnosis.verdicts, int(self._outcomes.image[row])
        if verdicts.is_hit[row]:
            text = f"Found: {self._overlap_text(verdicts.overlap[row])}."
            return self._card(self._said(row), text, image, [row], [int(verdicts.partner[row])], tags)
        drawn = [int(self._diagnosis.nearest[row]), self._confused.get(row, -1)]
        text = " ".join(filter(None, [preface, *self._account(row, *drawn)]))
        return self._card(self._said(row), text, image, [row], drawn, tags)

    def _account(self, row: int, nearest: int, confused: int) -> list[str]:
        """The sentences on a false positive."""
        outcomes, kind = self._outcomes, int(self._diagnosis.kind[row])
        if nearest < 0:
            sentences = [_ACCOUNTS[kind]]
            if (around := self._artist.enclosing(row)) >= 0:
                sentences.append(f"It lies within a larger {self._artist.object_name(around)}.")
        else:
            truth, overlap = self._names[outcomes.object_label[nearest]], self._diagnosis.overlap[row]
            sentences = [_ACCOUNTS[kind].format(truth=truth, overlap=self._overlap_text(overlap))]
            if not self._diagnosis.verdicts.is_counted[nearest]:
                sentences.append("That object is not counted.")
            elif kind == error_kinds.CLASS and self._placing.truth[row] == outcomes.class_count:
                sentences.append("Another detection has that object.")
        if confused not in (-1, nearest):
            sentences.append(f"It also covers a missed {self._names[outcomes.object_label[confused]]}.")
        if outcomes.score[row] < self._threshold:
            sentences.append("It scores below the threshold.")
        return sentences

    def _object_card(self, row: int, tags: Tags) -> Card:
        finder, rescuer = int(self._diagnosis.verdicts.finder[row]), int(self._diagnosis.rescuer[row])
        text, found = "No detection finds it, at any score.", []
        if finder >= 0:
            text, found = f"Found only by {self._said(finder)}, which is below the threshold.", [finder]
        elif rescuer >= 0:
            overlap = self._overlap_text(self._diagnosis.overlap[rescuer])
            text, found = f"The best try at it is {self._said(rescuer)}: {overlap}.", [rescuer]
        title, image = self._names[self._outcomes.object_label[row]], int(self._outcomes.object_image[row])
        return self._card(title, text, image, found, [row], tags)

    def worst_images(self) -> list[Card]:
        table, scope = self._result.image_table(self._threshold, iou=self._iou), self._result.scope
        images = np.arange(len(table["fp"])) if scope.selected is None else np.flatnonzero(scope.selected)
        mistakes, cards = (table["fp"] + table["fn"]) * self._has_picture[images], []
        for row in np.argsort(-mistakes, kind="stable")[: min(np.count_nonzero(mistakes), _CARDS)]:
            fp, fn, objects = (int(table[key][row]) for key in ("fp", "fn", "objects"))
            text = f"{plural(fp, 'false positive')}, and {fn:,} of {plural(objects, 'object')} missed."
            image = int(images[row])
            cards.append(
                Card(image_name(scope.images, image), plural(fp + fn, "mistake"), text, self._artist.whole(image))
            )
        return cards

    def doubtful_labels(self) -> list[Card]:
        """A label that another detection agrees with is not in doubt, and nor is one that is not counted."""
        outcomes, diagnosis, prediction = self._outcomes, self._diagnosis, self._placing.prediction
        is_missed = np.append((prediction >= 0) & (prediction != outcomes.object_label), True)  # Last, for no object.
        is_doubt = np.isin(diagnosis.kind, list(_DOUBTS)) & is_missed[diagnosis.nearest] & (self._placing.truth >= 0)
        rows = self._by_score(
            np.flatnonzero(is_doubt & self._is_chosen[outcomes.label] & self._has_picture[outcomes.image])
        )
        rows = rows[np.sort(np.unique(outcomes.image[rows], return_index=True)[1])][:_MOST_TRIED]
        doubts = (row for row in rows.tolist() if diagnosis.nearest[row] >= 0 or not self._is_in_crowd(row))
        return [self._detection_card(row, None, _DOUBTS[int(diagnosis.kind[row])]) for row in islice(doubts, _CARDS)]

    def _is_in_crowd(self, row: int) -> bool:
        around = self._artist.enclosing(row)
        return around >= 0 and not self._diagnosis.verdicts.is_counted[around]
