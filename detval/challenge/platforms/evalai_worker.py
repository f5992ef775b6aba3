"""Takes submissions from an EvalAI queue, scores them here, and sends back the scores."""

import http.client
import json
import os
import re
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import Any

from detval.challenge.hosting import Phase
from detval.challenge.problems import too_many
from detval.display.table import printable
from detval.errors import InputError, quote

_SETTINGS = ("AUTH_TOKEN", "QUEUE_NAME", "CHALLENGE_PK")  # Named as in EvalAI's own guide.
_SERVER = "https://eval.ai"
_SECONDS_BETWEEN_POLLS = 10  # EvalAI allows 60 requests a minute.
_SECONDS_TO_ANSWER = 60
_BYTES_PER_READ = 1 << 20
_LONGEST_REASON = 300
_TRY_LATER = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_DONE = ("finished", "failed", "cancelled", "archived")
_UNREACHABLE = (OSError, http.client.HTTPException, json.JSONDecodeError)


@dataclass(frozen=True)
class Queue:
    """One challenge's submissions on an EvalAI server."""

    server: str
    token: str = field(repr=False)
    name: str
    challenge: str

    @staticmethod
    def of(environment: Mapping[str, str]) -> "Queue":
        if missing := [name for name in _SETTINGS if not environment.get(name)]:
            raise InputError(f"set {', '.join(missing)} in the environment; the challenge's Manage tab has the values")
        server = environment.get("API_SERVER") or _SERVER
        return Queue(_web_address(server).rstrip("/"), *(environment[name].strip() for name in _SETTINGS))

    def next_message(self) -> Any:
        return self._call("GET", f"challenge/queues/{self.name}/")

    def submission(self, key: int) -> Any:
        """None if it was deleted."""
        try:
            return self._call("GET", f"submission/{key}")
        except urllib.error.HTTPError as error:
            if error.code == HTTPStatus.NOT_FOUND:
                return None
            raise

    def update(self, method: str, key: int, **fields: object) -> None:
        self._call(method, f"challenge/{self.challenge}/update_submission/", {"submission": key, **fields})

    def remove(self, message: Any) -> None:
        self._call("POST", f"queues/{self.name}/", {"receipt_handle": message["receipt_handle"]})

    def _call(self, method: str, path: str, fields: Mapping[str, object] | None = None) -> Any:
        body = None if fields is None else urllib.parse.urlencode(fields, errors="backslashreplace").encode()
        request = urllib.request.Request(f"{self.server}/api/jobs/{urllib.parse.quote(path)}", body, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        with urllib.request.urlopen(request, timeout=_SECONDS_TO_ANSWER) as response:
            return json.load(response)


def main(folder: str, arguments: Sequence[str]) -> int:
    """Serve the reference data in `folder` until interrupted or, with --once, until the queue is empty."""
    try:
        if list(arguments) not in ([], ["--once"]):
            raise InputError(f"found the arguments {quote(' '.join(arguments))}, expected none or --once")
        phases = [Phase.open(path) for path in sorted(Path(folder).glob("reference_data*.zip"))]
        if not phases:
            raise InputError(f"{folder}: found no reference_data.zip beside the worker")
        serve(Queue.of(os.environ), phases, once=bool(arguments))
    except InputError as error:
        _log(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def serve(queue: Queue, phases: Sequence[Phase], once: bool = False) -> None:
    """A message stays in the queue until its outcome is stored, so a lost connection loses no submission."""
    while True:
        try:
            if (message := queue.next_message()).get("body"):
                _handle(queue, message["body"], phases)
                queue.remove(message)
                continue
        except _UNREACHABLE as error:
            if once or _is_refusal(error):
                raise InputError(f"{queue.server}: {_reason(error)}") from error
            _log(f"{queue.server}: {_reason(error)}; trying again")
        if once:
            return
        time.sleep(_SECONDS_BETWEEN_POLLS)


def _handle(queue: Queue, body: Mapping[str, int], phases: Sequence[Phase]) -> None:
    key = body["submission_pk"]
    if (submission := queue.submission(key)) is None or submission["status"] in _DONE:
        return
    queue.update("PATCH", key, submission_status="running")
    try:
        outcome = _scored(urllib.parse.urljoin(queue.server, submission["input_file"]), phases)
    except InputError as error:
        outcome = {"submission_status": "failed", "stderr": str(error)}
    except _UNREACHABLE:
        raise
    except Exception as error:  # Such as a lack of memory. One submission must not hold up the queue.
        outcome = {"submission_status": "failed", "stderr": f"Scoring failed with {type(error).__name__}."}
    queue.update("PUT", key, challenge_phase=body["phase_pk"], **outcome)
    _log(f"submission {key}: {outcome['submission_status']}")


def _scored(address: str, phases: Sequence[Phase]) -> dict[str, str]:
    """The participant reads all of this but the results that are not to be shown."""
    with tempfile.TemporaryDirectory() as folder:
        path = _download(address, Path(folder), phases[0].challenge.kit.limits.bytes)
        scores = [(phase, phase.score(path)) for phase in phases]
    results = [
        {"split": phase.split, "show_to_participant": not phase.private, "accuracies": phase.numbers(score)}
        for phase, score in scores
    ]
    shown = "".join(phase.log(score) for phase, score in scores if not phase.private)
    return {"submission_status": "finished", "result": json.dumps(results), "stdout": shown}


def _download(address: str, folder: Path, limit: int) -> Path:
    """Without the token: the file lies on another host. EvalAI keeps nothing of its name but the suffix."""
    suffix = re.search(r"\.\w{1,10}$", urllib.parse.urlsplit(address).path)
    path = folder / f"submission{suffix[0] if suffix else ''}"
    try:
        with urllib.request.urlopen(_web_address(address), timeout=_SECONDS_TO_ANSWER) as response:
            with path.open("wb") as stream:
                while stream.tell() <= limit and (piece := response.read(_BYTES_PER_READ)):
                    stream.write(piece)
            if path.stat().st_size > limit:
                raise too_many(path.name, limit, "bytes")
            if response.length:
                raise ConnectionError("the download of a submission broke off")
    except urllib.error.HTTPError as error:
        if _is_refusal(error):
            raise InputError(f"The submission could not be downloaded: HTTP {error.code}.") from error
        raise
    return path


def _web_address(address: str) -> str:
    if urllib.parse.urlsplit(address).scheme not in ("http", "https"):
        raise InputError(f"found the address {quote(address)}, expected one that starts with https://")
    return address


def _is_refusal(error: Exception) -> bool:
    """Whether the same request would fail again."""
    return isinstance(error, urllib.error.HTTPError) and error.code < 500 and error.code not in _TRY_LATER


def _reason(error: Exception) -> str:
    if isinstance(error, urllib.error.HTTPError):
        return f"HTTP {error.code}: {error.read(_LONGEST_REASON).decode(errors='replace')}"
    return str(getattr(error, "reason", error))


def _log(line: str) -> None:
    print(printable(line), file=sys.stderr)
