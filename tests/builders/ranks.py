"""Runs a script as the ranks of torch.distributed, on this machine."""

import json
import os
import subprocess
import sys

from tests.builders.processes import ROOT

_START = """
import json, sys, torch.distributed as dist
rank = int(sys.argv[1])
dist.init_process_group("gloo", init_method=sys.argv[2], rank=rank, world_size=2)
"""
_END = """
print(json.dumps(answer), flush=True)
dist.barrier()
dist.destroy_process_group()
"""


def two_ranks(script, folder):
    """The `answer` that the script leaves on each rank. It may use `rank` and `dist`."""
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command, meeting = [sys.executable, "-c", _START + script + _END], (folder / "meeting").as_uri()
    ranks = [
        subprocess.Popen([*command, str(rank), meeting], cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True)
        for rank in range(2)
    ]
    try:
        return [json.loads(rank.communicate(timeout=600)[0].splitlines()[-1]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
