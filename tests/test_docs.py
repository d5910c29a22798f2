"""The manual's examples, run against the real index."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from functools import partial
from html import unescape
from pathlib import Path

import click
import pytest

from lockgen import api
from lockgen.cli.main import cli
from lockgen.formats.names import environments_in
from tests.support.picture import PICTURE, ROOT, draw

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SLOW_PAGES = ["diagnose.md", "formats.md", "gpus.md", "solving.md"]
RUN_PAGES = ["README.md", "check.md", *SLOW_PAGES]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def steps(block):
    """Each command, with the lines shown under it."""
    return [(command, shown) for command, *shown in map(str.splitlines, re.split(r"^\$ ", block, flags=re.M)[1:])]


EXAMPLES = [
    pytest.param(block, id=f"{page.stem}-{number}", marks=[pytest.mark.real] * (page.name in SLOW_PAGES))
    for page in PAGES
    if page.name in RUN_PAGES
    for number, block in enumerate(blocks(page, "console"))
    if any(shown for _, shown in steps(block))
]


@pytest.fixture
def real_cache(shared_cache, monkeypatch):
    monkeypatch.setenv("LOCKGEN_CACHE_DIR", str(shared_cache / "docs"))


@pytest.mark.usefixtures("real_cache")
@pytest.mark.parametrize("block", EXAMPLES)
def test_an_example_prints_what_it_shows(block, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "docs" / "examples", tmp_path / "docs" / "examples")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    if " imports " not in block:
        # Reading the code of each example's whole stack would take minutes.
        monkeypatch.setenv("LOCKGEN_NO_IMPORT_CHECK", "1")
    for command, shown in steps(block):
        done = subprocess.run(["bash", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert done.returncode == any(line.startswith("error[") for line in shown), done.stdout
        for line in shown:
            pattern = ".*".join(re.escape(" ".join(part.split())) for part in line.split("..."))
            assert re.search(pattern, " ".join(done.stdout.split())), f"{line}\nis not in\n{done.stdout}"


@pytest.mark.real
@pytest.mark.usefixtures("real_cache")
def test_the_api_example_runs(capsys, monkeypatch):
    monkeypatch.setattr(api, "solve", partial(api.solve, import_check=False))
    (code,) = blocks(ROOT / "docs" / "commands.md", "python")
    exec(code)
    assert capsys.readouterr().out.startswith("no-solution")


@pytest.mark.usefixtures("real_cache")
def test_the_picture_shows_todays_report(monkeypatch):
    monkeypatch.setenv("LOCKGEN_NO_IMPORT_CHECK", "1")

    def words(svg):
        return unescape(" ".join(re.findall(r">([^<]*)</text>", svg))).split()

    assert "error[torch-changed]:" in words(draw())
    assert words(draw()) == words(PICTURE.read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_flags_exist(page):
    for block in blocks(page, "console"):
        for command, _ in steps(block):
            words = shlex.split(command, comments=True)
            if "lockgen" not in words:
                continue
            arguments = words[words.index("lockgen") + 1 :]
            arguments = arguments[: next((i for i, word in enumerate(arguments) if word in ("--", "|", ">")), None)]
            found = cli
            while isinstance(found, click.Group):
                found = found.get_command(click.Context(found), arguments.pop(0))
            assert found, command
            flags = {flag for parameter in found.params for flag in (*parameter.opts, *parameter.secondary_opts)}
            assert {word for word in arguments if re.match(r"--?\w", word)} <= flags, command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], anchor


@pytest.mark.parametrize("name", [folder.name for folder in environments_in(ROOT / "envs")])
def test_a_shipped_lock_holds(name, lockgen):
    assert lockgen("lock", name, "--check", "--json").json["findings"] == []
