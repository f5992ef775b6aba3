"""What long work shows while it runs."""

from detval.display import terminal
from detval.runtime.progress import track


def test_the_time_left_follows_the_pace_across_stages(monkeypatch, capsys):
    clock = iter(range(0, 1000, 20))
    monkeypatch.setattr(terminal.time, "monotonic", lambda: next(clock))
    with terminal.progress():
        list(track(range(2), "first", 200))
        list(track(range(1), "second", 200, start=2))
        list(track(range(1), "another count", 9))
    assert capsys.readouterr().err.splitlines() == [
        "first: 1 of 200",
        "first: 2 of 200, 1:06:00 left",
        "second: 3 of 200, 1:05:40 left",
        "another count: 1 of 9",
    ]
