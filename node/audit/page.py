"""An audit's report as one HTML file, with no script and nothing to fetch."""

from importlib.metadata import version
from pathlib import Path

import jinja2

from node.audit.report import Report
from node.errors import ConfigError
from p2p.files import write_atomic


def check_page_path(path: Path) -> None:
    if path.exists() and path.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"{path} already exists and is kept; name an .html file as --report")
    if not path.parent.is_dir():
        raise ConfigError(f"cannot write {path}: no such folder")


def write_page(report: Report, path: Path) -> None:
    check_page_path(path)
    template = jinja2.Template(
        Path(__file__).with_suffix(".html").read_text("utf-8"), autoescape=True
    )
    names = {one.address: one.name for one in (report.card.contributors if report.card else ())}
    page = template.render(report=report, names=names, version=version("fedledger"))
    write_atomic(path, page.encode())
