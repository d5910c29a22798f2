"""An adopted project, as its owner and a teammate who has only uv use it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import tomli
from uv import find_uv_bin

from tests.support.builds import add_build_tools
from tests.support.channel import ToyChannel
from tests.support.imports import publish, publish_hub
from tests.support.repositories import write_files
from tests.support.universe import TARGET, WORLD

PROJECT = """\
# Ours.
[project]
name = "lab"
version = "1.0"
requires-python = ">=3.10"
dependencies = ["server==1.0", "kernels", "painter==1.0"]  # what we train with

[dependency-groups]
dev = ["tester"]

[tool.uv]
constraint-dependencies = ["tester<2"]  # 2 is slow
"""


@pytest.fixture(autouse=True)
def packages(universe, index, server, monkeypatch, tmp_path_factory):
    universe.load(WORLD)
    publish_hub(index)
    publish(index, "painter", {"1.0": "from hub import fetch\nimport packaging\n", "3.0": "import hub\n"}, ["hub"])
    for name, version in (("packaging", "1.0"), ("tester", "1.0"), ("tester", "2.0"), ("plain", "1.0")):
        index.add(name, version)
    add_build_tools(index)
    monkeypatch.setenv("LOCKGEN_MIRROR", f"{server.root}={server.root}/")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path_factory.mktemp("uv")))


def uv(*words, cwd=".", ok=True):
    done = subprocess.run([find_uv_bin(), *words], cwd=cwd, capture_output=True, text=True)
    assert (done.returncode == 0) == ok, done.stderr
    return done.stderr


def contents():
    return {file.name: file.read_bytes() for file in Path().iterdir() if file.is_file()}


def locked():
    return {each["name"]: each["version"] for each in tomli.loads(Path("uv.lock").read_text())["package"]}


def project(text, **others):
    write_files(Path("lab"), {"pyproject.toml": text, **others})
    os.chdir("lab")


def test_stock_uv_installs_what_loads_and_the_commands_need_no_name(lockgen, index, server):
    index.add_sdist("kernels", "3.0", ["torch>9"], files={"setup.py": "import torch\n"})
    project("")
    Path("pyproject.toml").write_bytes(PROJECT.replace("\n", "\r\n").encode())
    lockgen("adopt", *TARGET)
    assert not [path for _, path, headers in server.requests if "uv/" in str(headers)]
    adopted = contents()
    text = adopted["pyproject.toml"].decode()
    assert text.startswith(PROJECT.replace("\n", "\r\n").partition("]  # 2")[0])
    assert text.count("\n") == text.count("\r\n")
    shutil.copytree(".", "../clone")
    uv("sync", "--locked", cwd="../clone")
    code = "import painter, hub, models, tester, kernels; print(models.__version__, tester.__version__)"
    assert subprocess.check_output(["../clone/.venv/bin/python", "-c", code], text=True).split() == ["4.0", "1.0"]
    assert "torch2.5cxx11abiFALSE" in adopted["uv.lock"].decode()

    lockgen("adopt", *TARGET)
    lockgen("lock", "--upgrade")
    assert contents() == adopted
    lockgen("add", "torch==2.6.0", status=1)
    assert contents() == adopted
    assert "painter 1.0 imports hub.fetch" in lockgen("why", "hub").stdout

    lockgen("verify", status=1)
    assert "tester" in lockgen("create", "--json").json["installed"]
    lockgen("verify", "--deep")
    assert lockgen("run", "python", "-c", "import sys; print(sys.prefix)").stdout.strip().endswith("lab/.venv")
    lockgen("add", "plain", "--group", "docs")
    assert "plain" in locked()
    lockgen("remove", "painter", "plain")
    assert not {"hub", "packaging", "plain"} & locked().keys()
    assert b"hub" not in contents()["pyproject.toml"]
    assert b"# what we train with\r\n" in contents()["pyproject.toml"]
    assert "painter is installed" in lockgen("verify", status=1).stdout


def test_a_teammate_cannot_move_torch_under_an_extension(lockgen):
    project(PROJECT.replace("server==1.0", "torch").replace(', "painter==1.0"', ""))
    lockgen("adopt", *TARGET, "--no-import-check")
    torch = locked()["torch"]
    uv("lock", "--upgrade")
    assert locked()["torch"] == torch
    assert "No solution" in uv("add", "--no-sync", "server==3.0", ok=False)
    uv("add", "--no-sync", "plain")
    lockgen("lock", "--check")
    file = Path("pyproject.toml")
    file.write_text("".join(line for line in file.read_text().splitlines(True) if '"torch==' not in line))
    assert "no longer matches" in lockgen("lock", "--check", status=1).stdout
    uv("add", "--no-sync", "torch==2.7.0")
    (found,) = lockgen("lock", "--check", "--json", status=1).errors
    assert found["code"] == "torch-mismatch"
    file.write_text(f'{file.read_text()}\n[tool.lockgen.allow]\n{found["package"]} = ["torch-mismatch"]\n')
    allowed = lockgen("check", "uv.lock", "--no-import-check").text
    assert "[allow] lets pass" in allowed and "target is that of [tool.lockgen]" in allowed


def test_what_changes_beside_the_project_is_noticed(lockgen):
    sibling = '[project]\nname = "sibling"\nversion = "3"\n'
    text = (
        PROJECT.partition("dependencies")[0] + 'dependencies = ["sibling"]\n[tool.uv.sources]\nsibling.path = "near"\n'
    )
    project(text, **{"near/pyproject.toml": sibling, "poetry.lock": ""})
    assert "nor poetry.lock" in lockgen("adopt", *TARGET, "--no-import-check").stdout
    Path(".python-version").write_text("3.13\n")
    for flags in (["--check"], []):
        assert "uv would use Python 3.13" in lockgen("lock", *flags, "--no-import-check", status=1).text
    Path(".python-version").write_text("3.11\n")
    lockgen("lock", "--check", "--no-import-check")
    Path("near/pyproject.toml").write_text(f'{sibling}dependencies = ["plain"]\n')
    assert "no longer matches" in lockgen("lock", "--check", "--no-import-check", status=1).stdout


def test_a_failure_leaves_every_file_as_it_was(lockgen):
    project(PROJECT.replace('"kernels"', '"torch==2.6.0"'))
    before = contents()
    lockgen("adopt", *TARGET, status=1)
    assert contents() == before
    # Only uv, which locks for every platform, meets this one.
    Path("pyproject.toml").write_text(PROJECT.replace('"kernels"', "\"absent ; sys_platform == 'win32'\""))
    before = contents()
    assert "every Python and platform" in lockgen("adopt", *TARGET, "--no-import-check", status=1).stderr
    assert contents() == before


WORKSPACE = """\
[project]
name = "lab"
version = "1.0"
requires-python = "==3.11.*"
dependencies = ["core", "tight"]
[tool.uv]
override-dependencies = ["models==5.0"]
[tool.uv.workspace]
members = ["libs/*"]
[tool.uv.sources]
core = { workspace = true }
"""
MEMBER = """\
[project]
name = "core"
version = "0.1"
dependencies = ["tester", "hub", "sibling"]
[tool.uv.sources]
sibling = { path = "../../../sibling" }
"""


def test_the_projects_own_settings_and_versions_count(lockgen, index, server, monkeypatch, cache_dir):
    (cache_dir / "conda").unlink()
    channel = ToyChannel(server)
    channel.add("python", "3.11.9")
    channel.add("pip", "1.0")
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.root)
    index.add("tight", "1.0", ["models==4.0"])
    index.add("tight", "2.0", uploaded="2025-06-01")
    write_files(Path("sibling"), {"pyproject.toml": '[project]\nname = "sibling"\nversion = "3"\n'})
    config = 'exclude-newer = "2025-01-01T00:00:00Z"\nconstraint-dependencies = ["tester<2"]\nprerelease = "allow"\n'
    project(WORKSPACE, **{"libs/core/pyproject.toml": MEMBER, "uv.toml": config})
    uv("lock", "--upgrade-package", "hub==7.0")
    expected = {"models": "5.0", "tight": "1.0", "tester": "1.0", "hub": "7.0", "core": "0.1", "sibling": "3"}

    assert "does not follow prerelease" in lockgen("init", "cluster", "-e", ".", *TARGET).stdout
    assert expected.items() <= lockgen("lock", "cluster", "--dry-run", "--no-import-check", "--json").versions.items()
    assert expected.items() <= lockgen("import", "pyproject.toml", "imported", *TARGET, "--json").versions.items()

    assert "member of the workspace" in lockgen("adopt", "libs/core", status=2).stderr
    assert "does not follow prerelease" in lockgen("adopt", *TARGET).stdout
    assert expected.items() <= locked().items()
    uv("lock", "--check")


def test_targets_indexes_and_conflicting_extras_reach_uv(lockgen, server):
    server.add("private", "1.0")
    text = f"""\
[project]
name = "lab"
version = "1.0"
requires-python = "==3.11.*"
dependencies = ["private", "server==1.0"]
optional-dependencies = {{ old = ["tester<2"], new = ["tester>=2"] }}
[tool.uv]
conflicts = [[{{ extra = "old" }}, {{ extra = "new" }}]]
[tool.lockgen]
constraints = ["hub<3"]
target = {{ python = "3.11", glibc = "2.35" }}
targets.laptop = {{ platform = "osx-arm64", without = ["server"] }}
indexes.ours = {{ url = "{server.url}", packages = ["private"] }}
"""
    project(text)
    lockgen("lock", "--no-import-check")
    assert {"private", "server", "torch"} <= locked().keys()
    mac = ("sync", "--locked", "--dry-run", "--extra", "old", "--python-platform", "aarch64-apple-darwin")
    assert [line.split()[1] for line in uv(*mac).splitlines() if line.startswith(" + ")] == [
        "private==1.0",
        "tester==1.0",
    ]
    Path("pyproject.toml").write_text(Path("pyproject.toml").read_text().replace('["hub<3"]', '["hub<4"]'))
    assert "[tool.lockgen] has changed" in lockgen("lock", "--check", status=1).stdout
