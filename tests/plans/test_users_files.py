"""Plans as people really save and type them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from lockgen.model.errors import BadInput
from lockgen.plans.check import check
from lockgen.plans.plan import PlanOptions
from lockgen.report.findings import render
from tests.plans.conftest import HINTS


def notebook(*cells, indent=1):
    listed = [{"cell_type": "markdown", "source": ["!pip install aside\n"]}]
    listed += [{"cell_type": "code", "outputs": [], "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"cells": listed, "nbformat": 4}, indent=indent)


@pytest.mark.parametrize(
    ("body", "line", "fix"),
    [
        ("dependencies:\n- python\n- numpy: 1.26\n", 3, "write `- numpy=1.26`"),
        ("dependencies:\n- numpy: '>=1.26'\n", 2, "write `- numpy>=1.26`"),
        ("dependencies:\n- Pip:\n  - six\n", 2, "write `- pip:`"),
        ("dependencies:\n- python\npip:\n- six\n", 3, "make it an entry"),
        ("dependencies:\n- python\n- - six\n", 3, "one dash"),
        ("dependencies:\n- python\ndependencies:\n- six\n", 3, "one list"),
        ("Channels:\n- corp\ndependencies:\n- python\n", 1, "`channels:`"),
    ],
)
def test_what_conda_would_pass_over_is_named_with_its_line(checked, body, line, fix):
    with pytest.raises(BadInput) as caught:
        checked(body, "environment.yml")
    (finding,) = caught.value.findings
    assert finding.line == line and fix in finding.fix


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("reqs.pip", "six\nidna\n"),
        ("deps", "# pinned\nsix\nidna  # why\n"),
        ("environment.yml.txt", "name: x\ndependencies:\n- sel(win): pywin32\n- pip:\n  - six\n  - idna\n"),
        ("steps.txt", "Pip install six idna\n"),
        ("setup", "set -e\nmake\npip install six idna\n"),
        *(("setup.sh", f"{pip} install six idna\n") for pip in ("!pip", "%pip", "PIP3", "pip.exe", "!python -m pip")),
    ],
)
def test_a_file_is_read_as_what_it_is(steps, name, text):
    assert steps(text, name) == ["six idna"]


def test_a_misspelt_verb_is_not_passed_over(checked):
    report = checked("pip Install six\npip instal idna\npip index versions six\npip inspect\n")
    assert report.status == 3 and [each.line for each in report.problems] == [1, 2]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-32", "latin-1", "gbk"])
@pytest.mark.parametrize(("name", "body"), [("requirements.txt", "six\r\nidna"), ("a.sh", "pip install six idna")])
def test_any_usual_encoding_is_read(session, requests, encoding, name, body):
    Path(name).write_bytes(f"# {'安装' if encoding == 'gbk' else 'café'}\n{body}\n".encode(encoding))
    assert check(session, Path(name), PlanOptions(HINTS)).status == 0
    assert [item.word.text for item in requests[0][1].items] == ["six", "idna"]


def test_bytes_that_are_no_text_are_refused(checked):
    with pytest.raises(BadInput, match="is not text"):
        checked("\x7fELF\2\1\1\0\0\0", "setup")


@pytest.mark.parametrize("indent", [1, None])
def test_a_notebook_s_cells_are_steps(steps, indent):
    cells = [
        "%%capture\nimport sys\n!pip install -q a \\\n    b\n%pip install c\n"
        "# !pip install no\n'''\npip install no\n'''",
        "pip install d",
        "!{sys.executable} -m pip install e\n%env V=1\nos.environ['W'] = '2'\n!export V=9\n!pip install f==$V.$W",
        "%%writefile r.txt\ng\nh",
        "!cd elsewhere # for this line alone\n!pip install -r r.txt",
        "%%bash\nfor x in i j; do\n  pip install $x\ndone",
        "version = '1.0'  # @param\n!pip install l=={version} m==$version",
        "os.system(f'pip install \"n>={version}\"')",
        "%%html\npip install no",
        "try:\n    import k\nexcept ImportError:\n    !pip install k\nif x:\n    !ls {x}\nprint({a: 1})",
    ]
    assert steps(notebook(*cells, indent=indent), "a.ipynb") == [
        "a b",
        "c",
        "d",
        "e",
        "f==1.2",
        "g h",
        "i",
        "j",
        "l==1.0 m==1.0",
        "n>=1.0",
        "k",
    ]


@pytest.mark.parametrize(
    "cell", ["v = '1'\nif x: v = '2'\n!pip install torch=={v}", "subprocess.run(['pip', 'install', name])"]
)
def test_what_only_a_notebook_s_python_knows_is_undecided(checked, requests, cell):
    assert checked(notebook(cell), "a.ipynb").status == 3


def test_a_notebook_s_fault_is_at_its_line_and_its_branches_are_both_replayed(checked, stack):
    first = "!pip install trainer\n!pip install flash-attn --no-build-isolation"
    report = checked(text := notebook(first, "%pip install server"), "a.ipynb", import_check=False)
    (error,) = [each for each in report.problems if each.severity == "error"]
    assert error.code == "torch-changed" and "install server" in text.split("\n")[error.line - 1]
    assert report.data["patch"] is None and "+pip install flash-attn" in render(error, "plan").fix

    branches = "if colab:\n    !pip install server\nelse:\n    !pip install einops\n!ls"
    assert checked(notebook(first, branches), "a.ipynb", import_check=False).status == 3


@pytest.mark.parametrize("text", ['{"cells": [', '{"cells": 3}', "[]"])
def test_a_damaged_notebook_is_named(checked, text):
    with pytest.raises(BadInput, match="not a notebook"):
        checked(text, "a.ipynb")


def test_repeats_count_once_and_too_many_requirements_are_refused(checked, steps):
    assert steps("six\n" * 5_000, "requirements.txt") == ["six"]
    with pytest.raises(BadInput, match="limit of 2,000 different requirements"):
        checked("".join(f"p{number}\n" for number in range(2_001)), "requirements.txt")


def test_an_interrupt_while_lockgen_loads_exits_quietly():
    code = """
import os, runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, args: event == "import" and args[0] == "click" and signal.raise_signal(signal.SIGINT))
runpy.run_module("lockgen", run_name="__main__")
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")
