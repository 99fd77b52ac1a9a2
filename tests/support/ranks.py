"""Running a function in new processes, as the CPU ranks of one job on this machine."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_START = """
import importlib, json, os, sys
import torch.distributed as dist

module, function, folder = sys.argv[1:]
rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=ranks)
result = getattr(importlib.import_module(module), function)()
with open(f"{folder}/{rank}.json", "w") as file:
    json.dump(result, file)
dist.barrier()
dist.destroy_process_group()
"""


def on_ranks(module, function, ranks=2, **environment):
    """What `module.function()` returns on each rank. The ranks meet through a file."""
    tests = str(Path(__file__).parents[1])
    shared = (
        os.environ
        | environment
        | {
            "WORLD_SIZE": str(ranks),
            "LOCAL_WORLD_SIZE": str(ranks),
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": "1",  # which nothing uses, but the trainers ask for
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
            "OMP_NUM_THREADS": "1",
            "PYTHONPATH": os.pathsep.join([tests, os.environ.get("PYTHONPATH", "")]),
        }
    )
    with tempfile.TemporaryDirectory() as name:
        folder, processes = Path(name), []
        try:
            for rank in map(str, range(ranks)):
                with (folder / f"{rank}.log").open("w") as log:
                    processes.append(
                        subprocess.Popen(
                            [sys.executable, "-c", _START, module, function, name],
                            env=shared | {"RANK": rank, "LOCAL_RANK": rank},
                            cwd=folder,
                            stdout=log,
                            stderr=log,
                        )
                    )
            codes = [process.wait(400) for process in processes]
        finally:
            for process in processes:
                process.kill()
        assert not any(codes), "\n".join(log.read_text()[-4000:] for log in folder.glob("*.log"))
        return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(ranks)]


def refusal_of(call):
    """The message that the call raises, for a rank to send back."""
    try:
        call()
    except (TypeError, ValueError) as error:
        return str(error)
    return "nothing was raised"
