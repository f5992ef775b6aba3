"""`rank`: scores a folder of submissions, and keeps each finished score under a key of all that decides it."""

import contextlib
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from detval.analysis.bootstrap import Resampling, bootstrap
from detval.analysis.standings import Criterion, Estimate
from detval.challenge.folder import Challenge, digest_of, split_name
from detval.challenge.intake import Upload, is_hidden, take_in
from detval.challenge.leaderboard import Entry, Leaderboard
from detval.challenge.problems import Problem, RefusedError
from detval.challenge.scoring import match_nothing, match_split, published
from detval.challenge.validation import accept, with_threads
from detval.engine.summary import headline_of, metrics_of
from detval.errors import InputError, require_choice
from detval.io.documents import expecting, json_text, load_json, plain
from detval.io.files import File
from detval.runtime.output import PathLike, write_text
from detval.runtime.progress import hidden, track
from detval.stored.result import StoredResult
from detval.stored.versions import versions
from detval.workflows.compare import natural_order

Outcome = Entry | list[Problem]


def rank(
    challenge: PathLike | Challenge,
    submissions: PathLike,
    *,
    private: bool = False,
    metric: str | None = None,
    bootstrap: int = 1000,
    seed: int = 0,
    confidence: float = 0.95,
    store: PathLike | None = None,
    threads: int | None = None,
) -> Leaderboard:
    """Rank each file or folder in `submissions` on the public images, or on the `private` ones.

    `metric` is by default the headline AP. Finished scores are kept in `store`, by default the challenge's
    scores folder, and a submission with the same content is not scored again.
    """
    challenge = Challenge.open(challenge)
    challenge = replace(challenge, kit=with_threads(challenge.kit, threads))
    challenge.image_ids(private)  # A missing split is the organiser's mistake, not each submission's.
    metric = metric or headline_of(challenge.kit.protocol)
    require_choice("metric", metric, (known.name for known in metrics_of(challenge.kit.protocol)))
    resampling = Resampling(bootstrap, seed, confidence, challenge.groups)
    paths = submissions_in(submissions)
    judge = _Judge(challenge, private, metric, resampling, Path(store or challenge.path / "scores"))
    outcomes = {name: judge.outcome(path) for name, path in track(paths.items(), "Submissions", len(paths))}
    return Leaderboard(
        challenge,
        private,
        Criterion(match_nothing(challenge, private), metric, resampling),
        {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Entry)},
        {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, list)},
    )


def submissions_in(folder: PathLike) -> dict[str, Path]:
    """In natural order, each under its name without the suffix, unless another would then have the same."""
    try:
        names = sorted(
            (name for name in os.listdir(folder) if not is_hidden(name)), key=lambda n: (natural_order(n), n)
        )
    except OSError as error:
        raise InputError(f"{folder}: expected a folder of submissions: {error.strerror}") from error
    stems = [Path(name).stem if name.lower().endswith((".json", ".jsonl", ".zip")) else name for name in names]
    is_clear = [stems.count(stem) == 1 and stem not in names for stem in stems]
    return {s if clear else n: Path(folder, n) for n, s, clear in zip(names, stems, is_clear, strict=True)}


@dataclass(frozen=True)
class _Judge:
    challenge: Challenge
    private: bool
    metric: str
    resampling: Resampling
    store: Path

    def outcome(self, submission: Path) -> Outcome:
        try:
            upload = take_in(submission, self.challenge.kit).anonymous()
            path = self.store / split_name(self.private) / f"{self._key(upload)}.json"
            with contextlib.suppress(InputError, OSError):  # It is not there yet, or it is damaged.
                return self._restored(load_json(File(str(path), path.read_bytes)))  # No input, so it may be replaced.
            document = self._judged(upload)
        except RefusedError as error:
            return error.problems
        except Exception as error:  # Such as a lack of memory. It is not stored, so the next run tries again.
            reason = str(error) if isinstance(error, InputError) else f"failed with {type(error).__name__}"
            return [Problem.of("failure", [reason])]
        write_text(path, json_text(document))
        return self._restored(document)

    def _key(self, upload: Upload) -> str:
        # Another NumPy may draw other resamples, and differences need the same ones for all.
        fingerprint = self.challenge.split_fingerprint(self.private)
        return digest_of(
            upload.digest(), fingerprint, self.metric, self.resampling.to_dict(), versions(), np.__version__
        )

    def _judged(self, upload: Upload) -> Any:
        kit = self.challenge.kit
        with hidden():
            try:
                detections = accept(upload, kit)
            except RefusedError as error:
                return plain(versions() | {"problems": list(map(asdict, error.problems))})
            card = match_split(self.challenge, detections, self.private, kit.reading["threads"])
            intervals = bootstrap(card, self.resampling, self.metric)
        extras = {"intervals": intervals.metrics, "bootstrap": self.resampling.to_dict()}
        document = published(self.challenge, card, self.private).to_dict() | extras
        return plain(document | {"samples": intervals.samples[self.metric]})

    def _restored(self, document: Any) -> Outcome:
        with expecting("a stored score", "what `rank` wrote"):
            if "problems" in document:
                return [Problem(**entry | {"examples": tuple(entry["examples"])}) for entry in document["problems"]]
            samples = np.array(document["samples"], np.float64).reshape(self.resampling.resamples)
            stored = StoredResult.from_dict({key: value for key, value in document.items() if key != "samples"})
            own = (self.challenge.kit.protocol, self.challenge.split_fingerprint(self.private))
            if (stored.protocol, stored.fingerprint) != own:
                raise ValueError("it is of other settings or another ground truth")
            low, high = np.array(document["intervals"][self.metric], np.float64).tolist()
            return Entry(stored, Estimate(float(stored.metrics[self.metric]), (low, high), samples))
