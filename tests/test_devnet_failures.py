"""One clear message, a non-zero exit, nothing overwritten and no process left behind."""

import os
import signal

import psutil
import pytest

from node.system.ports import listen
from support import (
    FEDLEDGER,
    TINY_TASK,
    anvil,
    cli,
    eventually,
    free_port,
    processes_naming,
    running,
    write_task,
)


def refused(folder, *arguments, status=1):
    result = cli("devnet", "--dir", folder, *arguments, status=status)
    assert result.stdout == ""
    assert result.stderr.count("Error: ") - result.stderr.count("ValueError: ") == 1
    assert processes_naming(folder) == []
    return result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--partition", "dirichlet:-1"], "dirichlet:ALPHA"),
        (["--misbehave", "sign-flop=1"], "choose from"),
        (["--misbehave", "crash=9"], "more peers than the 8"),
        (["--set", "learning_rat=1"], "did you mean learning_rate"),
        (["--set", "momentum=1.5"], "momentum = 1.5"),
        (["--set", "penalty=1"], "round_reward < penalty"),
        (["--task", "nowhere"], "no task 'nowhere'"),
        (["--data", "a", "--data", "b", "--peers", "3"], "2 --data make 2 peers"),
        (["--task", "fashion-mnist", "--data", "nowhere"], "no data at nowhere"),
        (["--task", "fashion-mnist", "--data", "."], "no train-images-idx3-ubyte"),
        (["--peers", "400"], "too few for 400 peers"),
        (["--device", "abacus"], "cannot use device 'abacus'"),
    ],
)
def test_a_wrong_option_or_missing_data(tmp_path, arguments, message):
    assert message in refused(tmp_path / "run", *arguments)
    assert not (tmp_path / "run").exists()


def test_a_busy_port(tmp_path):
    with listen("127.0.0.1", 0) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in refused(tmp_path / "run", "--serve", "--port", port)


def test_a_dead_rpc_is_named_without_its_api_key(tmp_path):
    url = f"http://127.0.0.1:{free_port()}"
    message = refused(tmp_path / "run", "--rpc", url + "/v3/SECRET")
    assert f"no answer from {url}" in message
    assert "SECRET" not in message


def test_a_chain_that_is_not_for_development(tmp_path):
    with anvil("--chain-id", 1) as url:
        assert "keys are public" in refused(tmp_path / "run", "--rpc", url)


def test_an_existing_folder_is_kept(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "already exists" in refused(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("hook", ["build_model()", "loss(output, target)"])
def test_a_task_that_raises(tmp_path, hook):
    task = write_task(
        tmp_path / "task", f"{TINY_TASK}\ndef {hook}:\n    raise ValueError('oops')\n"
    )
    message = refused(tmp_path / "run", "--task", task)
    assert "task.py, line 14): ValueError: oops" in message
    assert not (tmp_path / "run").exists()


def test_training_that_only_diverges_is_not_reported_as_success(tmp_path):
    task = write_task(
        tmp_path / "task", TINY_TASK.replace("(x, ", "(x * torch.nan, "), "rounds = 2"
    )
    assert "the training loss is NaN" in refused(tmp_path / "run", "--task", task, "--peers", 4)


def test_a_killed_chain_is_named_and_nothing_waits_for_it(tmp_path):
    folder, log = tmp_path / "run", tmp_path / "log"
    options = ("--task", write_task(tmp_path / "task", TINY_TASK), "--rounds", 500)
    with running(FEDLEDGER, "devnet", *options, "--dir", folder, log=log) as launcher:
        eventually(lambda: "accuracy" in log.read_text())
        children = psutil.Process(launcher.pid).children()
        next(c for c in children if any("chain.sqlite" in f.path for f in c.open_files())).kill()
        assert launcher.wait(20) == 1
    assert "Error: the chain was killed" in log.read_text()
    assert processes_naming(folder) == []


@pytest.mark.parametrize("how", ["ctrl-c", "terminate", "kill"])
def test_stopping_leaves_no_process_and_an_auditable_run(tmp_path, how):
    folder, log = tmp_path / "run", tmp_path / "log"
    command = (FEDLEDGER, "devnet", "--rounds", 500, "--dir", folder)
    with running(*command, log=log, start_new_session=True) as launcher:
        eventually(lambda: "accuracy" in log.read_text())
        assert len(processes_naming(folder)) > 1
        if how == "ctrl-c":
            os.killpg(launcher.pid, signal.SIGINT)
        else:
            getattr(launcher, how)()
        assert launcher.wait(20) == (-signal.SIGKILL if how == "kill" else 130)
    eventually(lambda: not processes_naming(folder), 10)
    assert "Traceback" not in log.read_text()
    cli("audit", "--dir", folder)
