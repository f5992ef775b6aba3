"""Times calls in this process, and commands in their own."""

import contextlib
import io
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

HEADINGS = ("call", "detval", "baseline", "its time", "baseline / detval")
_ENOUGH_SECONDS = 3
_COMMAND = """
import sys
from benchmarks.tools import peak_megabytes
from detval.cli import cli
cli(sys.argv[1:], standalone_mode=False)
print(peak_megabytes())
"""


def command_cost(arguments):
    """The seconds and peak megabytes of a detval command in a fresh process."""
    command = [sys.executable, "-c", _COMMAND, *arguments]
    start = time.perf_counter()
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, check=True)
    return time.perf_counter() - start, float(done.stdout.split()[-1])


def seconds(call, runs=5):
    """The median of warm calls. A slow one is timed fewer times."""
    times = []
    with contextlib.redirect_stdout(io.StringIO()):
        while len(times) <= runs and (len(times) < 2 or sum(times) < _ENOUGH_SECONDS) and min(times, default=0) < 10:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
    return median(times[1:] or times)


def row(name, call, baseline_name, baseline):
    """`baseline` is a call, or seconds that were measured already."""
    own, other = seconds(call), seconds(baseline) if callable(baseline) else baseline
    return (
        name,
        f"{own:.3g} s",
        baseline_name,
        f"{other:.3g} s",
        f"{other / own:.2g}" if other < 10 * own else f"{other / own:.0f}",
    )
