"""Runs every example of the manual and of the docstrings, and checks the manual's links."""

import doctest
import glob
import importlib
import re
import shlex
import shutil
import subprocess

import pytest

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [path for path in sorted((ROOT / "detval").rglob("*.py")) if ">>> " in path.read_text(encoding="utf-8")]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "datasets", tmp_path / "datasets")
    monkeypatch.chdir(tmp_path)


def content_lines(text):
    """Without rules, ellipses and padding, which change when a page leaves rows out."""
    return {" ".join(line.split()) for line in text.splitlines() if line.strip("-. ")}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, checkout, run):
    """Blocks of `python` and `sh` run. Each line of an `output` block must be one that an earlier command printed."""
    text, namespace, printed = page.read_text(encoding="utf-8"), {}, set()
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(compile(block, page.name, "exec"), namespace)
        if language == "output":
            assert content_lines(block) - printed == set()
        for line in block.replace("\\\n", " ").splitlines() if language == "sh" else ():
            words = shlex.split(line.rpartition("&& .venv/bin/")[2], comments=True) or [""]
            words = [path for word in words for path in (sorted(glob.glob(word)) if "*" in word else [word])]
            if words[0] == "detval":
                done = run(*words[1:])
                assert done.exit_code == 0, (line, done.stderr)
                printed |= content_lines(done.stdout + done.stderr)
            elif words[0] in ("mkdir", "cp"):
                subprocess.run(words, check=True)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: str(path.relative_to(ROOT)))
def test_docstrings(path, checkout):
    module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"))
    failed, attempted = doctest.testmod(module)
    assert (failed, attempted > 0) == (0, True)
