"""Runs the command line in a process that has already imported the large libraries.

That saves seconds on each of hundreds of calls. fedledger's own modules are still imported anew,
and tests of servers, signals, the environment and the wheel start the real executable.
"""

import multiprocessing
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["forking", "torch", "web3", "aiohttp.web", "eth_tester.backends.pyevm.main", "networkx"]
)


def run_forked(command, env, cwd=None):
    with TemporaryDirectory() as folder:
        streams = [Path(os.devnull), Path(folder, "out"), Path(folder, "err")]
        process = _CONTEXT.Process(target=_main, args=(command, env, cwd or Path.cwd(), streams))
        process.start()
        try:
            process.join()
        finally:
            process.kill()
        output = (path.read_text() for path in streams[1:])
        return subprocess.CompletedProcess(command, process.exitcode, *output)


def _main(command, env, cwd, streams):
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = command
    from fedledger.cli import main

    main()
