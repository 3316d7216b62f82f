import ast
import json
import subprocess
import sys
import sysconfig
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support import ROOT, program


def imports_of(package):
    for path in (ROOT / package).rglob("*.py"):
        for statement in (
            ast.walk(ast.parse(path.read_text())) if "legacy" not in path.parts else ()
        ):
            if isinstance(statement, ast.ImportFrom):
                yield statement.module.partition(".")[0]
            elif isinstance(statement, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in statement.names)


def test_every_library_that_is_imported_is_declared():
    def names(requirements):
        return {canonicalize_name(Requirement(one).name) for one in requirements}

    own = {"fedledger", "devnet", "node", "p2p", "incentives"}
    imported = {name for package in own for name in imports_of(package)}
    declared, providers = names(metadata.requires("fedledger")), metadata.packages_distributions()
    for name in imported - own - sys.stdlib_module_names:
        assert names(providers[name]) & declared, name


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
