"""Scores entries for a ranking, and keeps each finished score under a key of all that decides it."""

import contextlib
import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detval.analysis.bootstrap import bootstrap
from detval.analysis.standings import Criterion, Estimate
from detval.challenge.folder import Challenge, digest_of, split_name, write_files
from detval.challenge.intake import Upload, take_in
from detval.challenge.problems import Problem, RefusedError
from detval.challenge.scoring import match_split, published
from detval.challenge.validation import accept
from detval.errors import InputError
from detval.io.documents import expecting, load_json, plain
from detval.io.files import File
from detval.runtime.output import replacing
from detval.runtime.progress import hidden, track
from detval.stored.result import StoredResult
from detval.stored.versions import versions


class Entry(NamedTuple):
    stored: StoredResult
    estimate: Estimate


class Outcomes(NamedTuple):
    scored: dict[str, Entry]
    refused: dict[str, list[Problem]]


@dataclass(frozen=True)
class Judge:
    challenge: Challenge
    private: bool
    criterion: Criterion
    store: Path

    @property
    def settings(self) -> dict[str, Any]:
        """Of the resampling, but for its seed: an organiser may have used the split's."""
        return {name: value for name, value in self.criterion.resampling.to_dict().items() if name != "seed"}

    def outcomes(self, submissions: Mapping[str, Path]) -> Outcomes:
        outcomes = Outcomes({}, {})
        for name, path in track(submissions.items(), "Submissions", len(submissions)):
            if isinstance(outcome := self._outcome(path), Entry):
                outcomes.scored[name] = outcome
            else:
                outcomes.refused[name] = outcome
        return outcomes

    def _outcome(self, submission: Path) -> Entry | list[Problem]:
        try:
            upload = take_in(submission, self.challenge.kit)
            path = self.store / split_name(self.private) / f"{self._key(upload)}.json"
            with contextlib.suppress(InputError, OSError):  # It is not there yet, or it is damaged.
                # It is no input, so it may be replaced.
                return self._restored(load_json(File(str(path), path.read_bytes)), upload)
            document = self._judged(upload)
        except RefusedError as error:
            return error.problems
        except Exception as error:  # Such as a lack of memory. It is not stored, so the next run tries again.
            reason = str(error) if isinstance(error, InputError) else f"failed with {type(error).__name__}"
            return [Problem.of("failure", [reason])]
        with replacing(path) as draft:
            write_files(draft.parent, {draft.name: json.dumps(document)}, are_secret=True)
        return self._restored(document, upload)

    def _key(self, upload: Upload) -> str:
        # Another NumPy may draw other resamples, and differences need the same ones for all.
        fingerprint, resampling = self.challenge.split_fingerprint(self.private), self.criterion.resampling.to_dict()
        return digest_of(upload.digest(), fingerprint, self.criterion.metric, resampling, versions(), np.__version__)

    def _judged(self, upload: Upload) -> Any:
        kit, metric = self.challenge.kit, self.criterion.metric
        names = {"submission": upload.name}
        with hidden():
            try:
                detections = accept(upload, kit)
            except RefusedError as error:
                return plain(versions() | names | {"problems": list(map(asdict, error.problems))})
            card = match_split(self.challenge, detections, self.private, kit.reading["threads"])
            intervals = bootstrap(card, self.criterion.resampling, metric)
        score = published(self.challenge, card, self.private)
        extras = {"intervals": intervals.metrics, "bootstrap": self.settings}
        result = score.to_dict() | {"metrics": score.metrics | {metric: card.value(metric)}} | extras
        return plain(names | {"result": result, "samples": intervals.samples[metric]})

    def _restored(self, document: Any, upload: Upload) -> Entry | list[Problem]:
        """Raises InputError for one that cannot stand for this upload."""
        metric = self.criterion.metric
        with expecting("a stored score", "what `rank` wrote"):
            name = document["submission"]
            if name != upload.name and ("problems" in document or name in "".join(document["result"]["warnings"])):
                raise ValueError("its messages name another entrant's files")
            if "problems" in document:
                return [Problem(**entry | {"examples": tuple(entry["examples"])}) for entry in document["problems"]]
            stored = StoredResult.from_dict(document["result"])
            own = (self.challenge.kit.protocol, self.challenge.split_fingerprint(self.private))
            if (stored.protocol, stored.fingerprint) != own:
                raise ValueError("it is of other settings or another ground truth")
            _rename(stored.sources["detections"], name, upload.name)
            samples = np.array(document["samples"], np.float64).reshape(self.criterion.resampling.resamples)
            low, high = stored.intervals[metric]
            return Entry(stored, Estimate(float(stored.metrics[metric]), (low, high), samples))


def _rename(source: dict[str, Any], old: str, new: str) -> None:
    """Make what was read of one submission say the same of another with its content."""

    def renamed(text: str) -> str:
        return re.sub(rf"^(from )?{re.escape(old)}(?![^/\\])", lambda match: (match[1] or "") + new, text)

    for key, value in source.items():
        source[key] = list(map(renamed, value)) if isinstance(value, list) else renamed(value)
