"""Runs the manual's examples, and checks its tables and links."""

import re
import shlex

import pytest

from benchmarks.report import PAGES, updated
from pyg_hetero_walks.cli import main

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "sh":
            for arguments in re.findall(r"^hetero-walks (.*)", code, re.MULTILINE):
                assert main(shlex.split(arguments)) == 0


@every_page
def test_tables_show_the_stored_results(page):
    assert updated(page.read_text("utf-8")) == page.read_text("utf-8"), (
        "run python -m benchmarks.report"
    )


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [heading.replace(" ", "-") for heading in headings]
