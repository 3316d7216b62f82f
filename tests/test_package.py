import ast
import json
import subprocess
import sys
import sysconfig

import pytest

from support import ROOT, program

LAYERS = {"fedledger": 3, "devnet": 2, "node": 1, "p2p": 0, "incentives": 0}


def imports_of(package):
    for path in (ROOT / package).rglob("*.py"):
        for statement in ast.walk(ast.parse(path.read_text())):
            if isinstance(statement, ast.ImportFrom):
                yield statement.module.partition(".")[0]
            elif isinstance(statement, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in statement.names)


@pytest.mark.parametrize("package", LAYERS)
def test_imports_run_one_way(package):
    imported = set(imports_of(package)) - {package}
    assert all(LAYERS[other] < LAYERS[package] for other in imported & LAYERS.keys())
    assert LAYERS[package] or not any(
        name.startswith(("torch", "eth", "web3")) for name in imported
    )


def test_reading_a_federation_does_not_load_torch():
    code = "import sys, fedledger.cli, fedledger.federation; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_wheel_runs_a_devnet_outside_the_checkout_without_node_js(tmp_path):
    def run(*command, **options):
        return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout

    uv = program("uv", ".tools/uv/bin/uv")
    run(uv, "pip", "install", "-p", sys.executable, "--no-deps", "-t", tmp_path / "site", ROOT)
    # -S skips .pth files: the dependencies are found, and the editable install is not.
    environment = {"PATH": "", "PYTHONPATH": f"{tmp_path / 'site'}:{sysconfig.get_path('purelib')}"}
    command = (sys.executable, "-S", "-m", "fedledger", "devnet", "--rounds", "2", "--json")
    assert len(json.loads(run(*command, cwd=tmp_path, env=environment))["rounds"]) == 2
