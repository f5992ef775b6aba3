"""The worker for EvalAI's remote evaluation, against a local stand-in for its API."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl

import pytest
import yaml

from detval.challenge.platforms import evalai_worker
from tests.challenge.conftest import GOOD


class Api(BaseHTTPRequestHandler):
    """The four calls of apps/jobs/views.py that a worker makes, and the files."""

    def answer(self):
        state, route = self.server, (self.command, self.path)
        fields = dict(parse_qsl(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()))
        key = self.path.rpartition("/")[2].partition(".")[0]
        if self.path.startswith("/media/"):
            return (400, {}) if "Authorization" in self.headers else (200, state.files[int(key)])
        if self.headers["Authorization"] != "Bearer secret":
            return 401, {"detail": "Given token not valid"}
        if route == ("GET", "/api/jobs/challenge/queues/q/"):
            body = {"challenge_pk": 7, "phase_pk": 3, "submission_pk": state.queue[0]} if state.queue else None
            return 200, {"body": body, "receipt_handle": body and str(state.queue[0])}
        if route == ("POST", "/api/jobs/queues/q/"):
            state.queue.remove(int(fields["receipt_handle"]))
            return 200, {}
        if self.path == "/api/jobs/challenge/7/update_submission/":
            if self.command == "PUT" and state.outages and state.outages.pop():
                return 503, {}
            state.updates.setdefault(int(fields["submission"]), []).append(fields)
            return 200, {}
        if self.path.startswith("/api/jobs/submission/") and int(key) in state.files:
            status = state.updates.get(int(key), [{"submission_status": "submitted"}])[-1]["submission_status"]
            return 200, {"status": status, "input_file": f"/media/{key}.json?signature=a"}
        return 404, {}

    def respond(self):
        status, body = self.answer()
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = respond  # noqa: N815

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Api) as own:
        own.files, own.queue, own.updates, own.outages = {1: GOOD.read_bytes(), 2: b'[{"image_id": 0}]'}, [1], {}, []
        settings = {"AUTH_TOKEN": "secret", "QUEUE_NAME": "q", "CHALLENGE_PK": "7", "no_proxy": "*"}
        for name, value in (settings | {"API_SERVER": f"http://127.0.0.1:{own.server_port}/"}).items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=own.serve_forever, args=(0.01,), daemon=True).start()
        yield own
        own.shutdown()


def test_the_exported_worker_scores_a_queue(exported, server):
    folder, public, private = exported
    server.queue += [2, 99, 1]  # A bad one, a deleted one, and one that is delivered twice.
    done = subprocess.run([sys.executable, folder / "evalai/worker.py", "--once"], env=os.environ, capture_output=True)
    assert (done.returncode, server.queue) == (0, [])
    (running, finished), (_, failed) = server.updates.values()
    assert [own["submission_status"] for own in (running, finished, failed)] == ["running", "finished", "failed"]
    assert json.loads(finished.pop("result")) == [
        {"split": "public", "show_to_participant": True, "accuracies": public},
        {"split": "private", "show_to_participant": False, "accuracies": private},
    ]
    assert (finished["challenge_phase"], f"{public['AP']:.4f}" in finished["stdout"]) == ("3", True)
    assert f"{private['AP']:.4f}" not in str(finished)
    assert "submission.json: record 0" in failed["stderr"]
    settings = yaml.safe_load((folder / "evalai/leaderboard.yaml").read_text())
    assert set(public) == set(settings["leaderboard"][0]["schema"]["labels"])


def test_an_outage_loses_no_submission(exported, server, monkeypatch):
    def wait(seconds):
        if not server.queue:
            raise KeyboardInterrupt

    monkeypatch.setattr(evalai_worker.time, "sleep", wait)
    server.outages = [True]
    assert evalai_worker.main(str(exported[0] / "evalai"), []) == 130
    assert [own["submission_status"] for own in server.updates[1]] == ["running", "running", "finished"]


@pytest.mark.parametrize(("token", "message"), [("wrong", "HTTP 401"), ("", "set AUTH_TOKEN")])
def test_a_bad_token_stops_it(exported, server, monkeypatch, capsys, token, message):
    monkeypatch.setenv("AUTH_TOKEN", token)
    assert evalai_worker.main(str(exported[0] / "evalai"), []) == 2
    assert message in capsys.readouterr().err
    assert server.queue == [1]
