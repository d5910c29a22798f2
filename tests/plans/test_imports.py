"""`check` reads what a plan's packages import, when they load and when they are built."""

import subprocess
from pathlib import Path

import pytest

from lockgen.model.errors import Unreachable
from lockgen.report.findings import render
from tests.support.imports import publish, publish_hub

FETCH, STREAM = "from hub import fetch\n", "from hub import stream\n"
VENV = "python -m venv v && . v/bin/activate\n"
UV = "uv venv\n"
PROJECT = {"pyproject.toml": '[project]\nname = "mine"\nversion = "1"\ndependencies = ["hub"]\n'}
SETUP = "{}\nfrom setuptools import setup\nsetup(name='{}', version='1.0')\n"


@pytest.fixture(autouse=True)
def packages(index):
    publish_hub(index)
    publish(index, "painter", {"1.0": FETCH, "2.0": FETCH, "3.0": "import hub\n"}, ["hub"])
    publish(index, "tuner", {"1.0": "", "2.0": "import hub\n", "3.0": STREAM}, ["hub"])
    publish(index, "six", {"1.0": ""})
    publish(index, "sloppy", {"1.0": "import six\n"})
    publish(index, "aged", {"1.0": "import pkg_resources\n"})
    publish(index, "needy", {"1.0": "import pkg_resources\n"}, ["setuptools"])
    publish(index, "hollow", {"1.0": "raise ImportError('get the real one')\n"})
    publish(index, "wheel", {"1.0": ""})
    for version, files in (
        ("80", {"pkg_resources/__init__.py": ""}),
        ("81", {"pkg_resources/__init__.py": ""}),
        ("82", {}),
    ):
        index.add("setuptools", version, files={"setuptools/__init__.py": "def setup(): ...\n", **files})
    for name, code in {
        "old": "import pkg_resources",
        "careful": "try:\n    import pkg_resources\nexcept ImportError:\n    pass",
        "greedy": "import six",
        "fetching": "import setuptools\nsetuptools.Distribution().fetch_build_eggs(['six'])\nimport six",
    }.items():
        index.add_sdist(name, "1.0", files={"setup.py": SETUP.format(code, name)})


def found(report):
    return [(each.severity, each.code, each.package, each.line) for each in report.problems]


REJECTED = {
    "a free provider": ("pip install hub\npip install painter==1.0\n", "painter", 1, "pip install 'hub<6.0'\n"),
    "a dependency": ("pip install six\npip install painter==1.0\n", "painter", 2, "painter==1.0 'hub<6.0'"),
    "a free importer": ("pip install tuner\npip install hub==7.0\n", "tuner", 1, "'tuner<3.0'"),
    "two pins": ("pip install painter==1.0\npip install hub==9.0\n", "painter", 2, "'hub<6.0'"),
    "an upgrade": ("pip install painter==1.0 hub==5.0\npip install -U hub\n", "painter", 2, "hub<6.0"),
    "undeclared": (f"{VENV}pip install sloppy\n", "sloppy", 2, "sloppy six"),
    "no setuptools": (f"{UV}uv pip install aged\n", "aged", 2, "setuptools<82"),
    "a new setuptools": (f"{VENV}pip install -U setuptools\npip install aged\n", "aged", 2, "setuptools<82"),
    "an isolated build": (f"{UV}uv pip install old\n", "old", 2, "--no-build-isolation --no-deps old==1.0"),
    "an undeclared build need": (f"{UV}uv pip install six\nuv pip install greedy\n", "greedy", 3, "install six 'setup"),
    "a build in place": ("pip install -U setuptools\npip install --no-build-isolation old\n", "old", 2, "<82"),
}


@pytest.mark.parametrize(("text", "package", "line", "change"), REJECTED.values(), ids=REJECTED)
def test_a_missing_name_has_its_line_and_a_patch_that_ends_it(checked, text, package, line, change):
    report = checked(text)
    assert found(report) == [("error", "missing-name", package, line)]
    assert package in render(report.problems[0]).message
    subprocess.run(["patch", "-p0"], input=report.data["patch"].encode(), check=True)
    patched = Path("setup.sh").read_text()
    assert change in patched
    assert found(checked(patched)) == []
    assert found(checked(text, import_check=False)) == []


def test_a_requirements_file_is_fixed_in_place(checked):
    report = checked("painter==1.0\nhub>=2  # models\n", "requirements.txt")
    assert "+hub<6.0  # models" in report.data["patch"]


DOUBTED = {
    "a Python that the plan does not show": "pip install sloppy\n",
    "a venv that sees the system": "python -m venv --system-site-packages v\nv/bin/pip install sloppy\n",
    "an environment that was there": "conda activate theirs\npip install painter==1.0\n",
    "the venv's own setuptools": f"{VENV}pip install needy\n",
    "patched code": "pip install painter==1.0\nsed -i s/fetch/x/ /usr/lib/site-packages/painter/__init__.py\n",
    "another index": "pip install hollow -f https://wheels.example.org/all.html\n",
}


@pytest.mark.parametrize("text", DOUBTED.values(), ids=DOUBTED)
def test_what_the_replay_cannot_see_makes_it_a_warning(checked, text):
    report = checked(text)
    assert report.status == 0
    assert {"missing-name", "wrong-package"} & {render(each).code for each in report.problems}


SOUND = {
    "repaired later": "pip install painter==1.0\npip install hub==5.0\n",
    "a venv has setuptools": f"{VENV}pip install aged\n",
    "conda brings more": "conda create -n e python=3.11 pandas\nconda activate e\npip install sloppy\n",
    "only constrained": "echo hollow > c.txt\npip install six -c c.txt\n",
    "a guarded import": f"{UV}uv pip install careful\n",
    "a build that fetches": f"{UV}uv pip install fetching\n",
    "a build constraint": f"{UV}echo 'setuptools<82' > b.txt\nuv pip install old --build-constraint b.txt\n",
    "pip's variable": "echo 'setuptools<82' > b.txt\nPIP_CONSTRAINT=b.txt pip install --use-pep517 old\n",
}


@pytest.mark.parametrize("text", SOUND.values(), ids=SOUND)
def test_no_false_alarm(checked, text):
    assert found(checked(text)) == []


def test_a_placeholder_is_rejected(checked):
    assert found(checked("pip install hollow\n")) == [("error", "wrong-package", "hollow", 1)]


def test_each_environment_is_read(checked):
    report = checked(f"pip install painter==1.0\n{VENV}pip install painter\n")
    assert found(report) == [("error", "missing-name", "painter", 1)]


@pytest.mark.parametrize(
    ("file", "severity"), [("mine/__init__.py", "error"), ("mine/unused.py", "warning"), ("old_script.py", "warning")]
)
def test_a_local_project_fails_only_by_what_its_import_runs(checked, file, severity):
    report = checked("pip install -e .\n", files={**PROJECT, "mine/__init__.py": "", file: FETCH})
    assert found(report) == [(severity, "missing-name", "mine", 1)]


def test_a_script_that_is_not_installed_is_not_read(checked):
    assert found(checked("pip install hub\n", files={"train.py": FETCH})) == []


def test_an_unreachable_repository_is_named_as_unread(checked, server):
    report = checked(f"pip install git+{server.root}/org/painter.git@v1.0\n")
    assert report.status == 0
    assert "The code of painter was not read. It is taken to import." in report.assumptions


def test_an_outage_of_the_index_is_no_pass(checked, index):
    assert checked("pip install painter==1.0\n", import_check=False).status == 0
    index.fail(".whl", 503)
    with pytest.raises(Unreachable):
        checked("pip install painter==1.0\n")


def test_the_flag(lockgen):
    Path("setup.sh").write_text("pip install painter==1.0\n")
    lockgen("check", "setup.sh", status=1)
    lockgen("check", "setup.sh", "--no-import-check")
