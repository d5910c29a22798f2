"""lockgen's lines go into a user's file, and out again, with every other byte kept."""

from pathlib import Path

import pytest
import tomli

from lockgen.formats.marked_toml import MarkedToml, without_marked
from lockgen.model.errors import BadInput

FILE = Path("pyproject.toml")
LAYOUTS = [
    "",
    '[project]\nname = "x"  # no line end',
    '[tool.uv]\nc = ["a"]  # mine\n\n[other]\n',
    "[tool.uv]\nc = []\n",
    '[tool.uv]\nc = [\n  "a",  # ] why\n]\n',
    '[tool.uv]\nc = [\n  "a"  # no comma\n]\n',
    "[tool.uv]\nc = ['a',\n  'b'  # no comma\n]\n",
    '[tool]\nuv.package = false\nuv.sources.x = { path = "x" }\n',
    '[ "tool" . uv . sources ]\nx = { path = "x" }\n[[tool.uv.index]]\nurl = "u"\n',
    '[tool.uv]\nindex = [{ url = "u" }]\nnote = """\n[tool.uv.sources]\nc = [  # lockgen-managed\n"""\n',
]


def add(text):
    file = MarkedToml(text, FILE)
    file.extend(("tool", "uv", "c"), [("torch==2.5.1", "a\nreason"), ('x ; os_name == "posix"', "")])
    file.extend(("tool", "uv", "sources", "torch"), [({"index": "i"}, "")])
    file.append_table(("tool", "uv", "index"), {"name": "i", "url": "v"})
    return file.text


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_insertions_are_made_and_a_second_run_makes_the_same(layout, saved):
    text = saved(layout)
    added = add(text)
    remaining = iter(added)
    assert all(letter in remaining for letter in text)
    assert added.count("\r\n") in (0, added.count("\n"))
    uv = tomli.loads(added.removeprefix("\ufeff"))["tool"]["uv"]
    assert "torch==2.5.1" in uv["c"]
    assert (uv["sources"]["torch"], uv["index"][-1]["name"]) == ([{"index": "i"}], "i")
    assert tomli.loads(without_marked(added, FILE).removeprefix("\ufeff")) == tomli.loads(layout)
    assert add(without_marked(added, FILE)) == added


def test_what_a_teammate_put_among_the_lines_stays():
    text = (
        add("").replace('    "torch', '    "mine<2",\n    "torch').replace("torch = [", 'x = { path = "x" }\ntorch = [')
    )
    assert tomli.loads(without_marked(text, FILE))["tool"]["uv"] == {"c": ["mine<2"], "sources": {"x": {"path": "x"}}}


def test_an_inline_table_is_refused():
    with pytest.raises(BadInput, match=r"tool\.uv\.sources"):
        add('[tool.uv]\nsources = { x = { path = "x" } }\n')
