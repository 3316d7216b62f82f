"""Runs a federation's process, and watches its rounds and its memory from outside."""

import re
import socket
import statistics
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import psutil

HERE = Path(__file__).parent
FEDLEDGER = Path(sys.executable).with_name("fedledger")
FASHION = ["--task", "fashion-mnist", "--partition", "dirichlet:0.5"]
_ROUND = re.compile(r"round +\d+/\d+ +accuracy ([\d.]+)")


@dataclass
class Run:
    seconds: float = 0.0
    times: list[float] = field(default_factory=list)
    """From the start of the process to each round's test result."""
    accuracies: list[float] = field(default_factory=list)
    memory: int = 0
    """The peak of all processes' proportional set sizes together."""
    largest_child: int = 0
    """The peak resident size of any one."""

    @property
    def rounds(self):
        return [later - earlier for earlier, later in pairwise(self.times)]

    @property
    def steady(self):
        return statistics.median(self.rounds)


def watch(line, until=None, memory=False, **options):
    """`until(run)` is asked after each round, and interrupts the process if it says so."""
    run, started, output = Run(), time.perf_counter(), []
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with psutil.Popen(list(map(str, line)), **streams, **options) as process:
        if memory:
            threading.Thread(target=_sample, args=(process, run), daemon=True).start()
        for text in process.stdout:
            output.append(text)
            if found := _ROUND.search(text):
                run.times.append(time.perf_counter() - started)
                run.accuracies.append(float(found[1]))
                if until and until(run):
                    for one in (*process.children(recursive=True), process):
                        with suppress(psutil.Error):
                            one.kill()
                    return run
    if process.returncode:
        sys.exit("".join(output[-30:]))
    run.seconds = time.perf_counter() - started
    return run


def _sample(process, run):
    with suppress(psutil.Error):
        while True:
            total = 0
            for one in (process, *process.children(recursive=True)):
                with suppress(psutil.Error, OSError, TypeError):
                    total += one.memory_full_info().pss
                    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{one.pid}/status").read_text())
                    run.largest_child = max(
                        run.largest_child, int(peak[1]) * 1024 * (one != process)
                    )
            run.memory = max(run.memory, total)
            time.sleep(1)


def devnet(folder, *options, secure=True, **watching):
    mode = ("--set", f"secure_aggregation={str(secure).lower()}")
    return watch([FEDLEDGER, "devnet", "--dir", folder, *mode, *options], **watching)


def command(*arguments):
    line = [FEDLEDGER, *map(str, arguments)]
    return subprocess.run(line, check=True, capture_output=True, text=True).stdout


@contextmanager
def serving(run):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    line = [FEDLEDGER, "serve", "--dir", run, "--port", str(port)]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"(http\S+)/docs", server.stderr.readline())[1]
        finally:
            server.kill()


def timed(job):
    started = time.perf_counter()
    result = job()
    return time.perf_counter() - started, result


def median_seconds(job, repeats=3):
    return statistics.median(timed(job)[0] for _ in range(repeats))


def heading(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def judged(text, met):
    return text if met else f"**{text}, missed**"
