"""Runs the manual's Python examples, each page in order in an empty folder."""

import dataclasses
import importlib
import re
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import slopewise as sw
from slopewise.base.schema import CLASSES

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in PAGES[page]], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in re.findall(r"^```python\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE):
        exec(compile(block, str(page), "exec"), names)
    plt.close("all")


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def names_in_tables(page):
    """The names that the first cells of a page's tables give in code, without their arguments."""
    cells = re.findall(r"^\| (`.*?) \|", PAGES[ROOT / "docs" / page], re.MULTILINE)
    return {name for cell in cells for name in re.findall(r"`([\w./]+)[^`]*`", cell)}


def test_the_reference_has_an_entry_for_everything_public_and_nothing_else():
    entries = names_in_tables("api.md")
    public = set(dir(sw))
    for estimator in (getattr(sw, name)() for name in dir(sw) if name.startswith("Functional")):
        public |= set(estimator.get_params())
        own = (vars(kind) for kind in type(estimator).__mro__ if kind.__module__.startswith("slopewise"))
        public |= {name for members in own for name in members if not re.match(r"_|set_\w+_request", name)}
    assert {name.partition(".")[0] for name in entries} - {"classes_", "responses_"} == public
    for module, _, name in (entry.partition(".") for entry in entries if "." in entry):
        assert callable(getattr(getattr(sw, module), name))


def test_the_format_page_gives_every_tag_with_its_fields():
    for module in "estimators.catalogue", "tables.provenance":
        importlib.import_module(f"slopewise.{module}")
    rows = re.findall(r"^\| (`.*?) \| (.*?) ?\|$", PAGES[ROOT / "docs" / "model-format.md"], re.MULTILINE)
    documented = {
        tag: re.findall(r"`(\w+)`", fields) for tags, fields in rows for tag in re.findall("`(.*?)`", tags)
    }
    own = {tag: kind for tag, kind in CLASSES.items() if kind.__module__.startswith("slopewise")}
    assert documented.keys() >= own.keys()
    for tag, kind in own.items():
        if dataclasses.is_dataclass(kind):
            assert documented[tag] == [field.name for field in dataclasses.fields(kind)], tag


def test_the_architecture_lists_the_folders_in_the_order_that_is_enforced():
    contract = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]
    listed = re.findall(r"^\| `(\w+)/`", PAGES[ROOT / "docs" / "architecture.md"], re.MULTILINE)
    assert listed == contract["layers"][:0:-1]
    for path in re.findall(r"`([\w/]+\.(?:py|rs))`", PAGES[ROOT / "docs" / "architecture.md"]):
        assert any((ROOT / folder / path).exists() for folder in ("", "python/slopewise", "rust/core/src")), (
            path
        )
