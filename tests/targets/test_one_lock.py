"""A spec with several targets, from `lock` to `create`, with the real uv."""

import platform
import re
import subprocess
import sys
from dataclasses import replace

import pytest
import tomli
import yaml
from packaging.version import Version
from uv import find_uv_bin

from lockgen.formats.lock_format import read_lock
from lockgen.install import choosing
from lockgen.model.errors import Refusal
from lockgen.scan.machine import TargetHints
from tests.support.wheels import LINUX
from tests.support.world import MINOR

MAC, ARM = "py3-none-macosx_14_0_arm64", "py3-none-manylinux_2_17_aarch64"
TARGETS = """
[targets.laptop]
platform = "osx-arm64"
without = ["paired", "beta"]
[targets.runner]
platform = "linux-aarch64"
gpus = []
without = ["paired"]
"""

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the toy Python is a linux-64 package")


@pytest.fixture
def team(world):
    """Only linux-64 has torch 2.6.0. `app` needs `beta`, and a Mac needs `metal` too."""
    for subdir, tag in (("osx-arm64", MAC), ("linux-aarch64", ARM)):
        world.index.add("torch", "2.5.1", tag=tag)
        for name, version in (("python", platform.python_version()), ("python", f"{MINOR}.99"), ("pip", "1.0")):
            world.channel.add(name, version, subdir=subdir)
    world.index.add("app", "1.0", ["beta", "metal ; sys_platform == 'darwin'"])
    world.index.add("metal", "1.0", tag=MAC)
    world.write_spec("torch", "paired", "app", "alpha", more=TARGETS)
    return world


def lock(world, *words, status=0):
    return world.call("lock", "toy", "--no-import-check", "--json", *words, status=status)


def edit(world, old, new, name="env.toml"):
    file = world.folder / name
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def said(result, code):
    return [finding["message"] for finding in result.json["findings"] if finding["code"] == code]


def test_one_lock_serves_three_platforms_and_the_other_tools(team):
    result = lock(team)
    targets = {name: each["packages"] for name, each in result.json["targets"].items()}
    assert result.json["packages"] == targets["default"]
    assert [each["torch"]["filename"] for each in targets.values()] == [
        f"torch-2.5.1-{tag}.whl" for tag in (LINUX, MAC, ARM)
    ]
    assert [sorted(each.keys() - {"torch", "app", "alpha"}) for each in targets.values()] == [
        ["beta", "paired"],
        ["metal"],
        ["beta"],
    ]
    assert "torch 2.5.1 is locked for default in place of 2.6.0, to share it with laptop and runner" in said(
        result, "held-back"
    )
    assert not said(result, "not-shared") and not said(result, "not-portable")
    assert "target laptop" in team.call("why", "toy", "torch").stdout
    assert re.search(r"2\.5\.1 +laptop: osx-arm64\n.* runner: linux-aarch64, no GPU\n", team.call("list").stdout)

    conda = yaml.safe_load((team.folder / "conda-lock.yml").read_text())
    pythons = {one["platform"]: one["version"] for one in conda["package"] if one["name"] == "python"}
    assert pythons == dict.fromkeys(("linux-64", "osx-arm64", "linux-aarch64"), platform.python_version())
    sync = [find_uv_bin(), "sync", "--locked", "--dry-run", "--no-cache", "--python-platform", "aarch64-apple-darwin"]
    done = subprocess.run(
        sync,
        cwd=team.folder,
        capture_output=True,
        text=True,
        env={"MACOSX_DEPLOYMENT_TARGET": "14.0", "UV_PYTHON": sys.executable},
    )
    assert sorted(re.findall(r"\+ (\w+)==", done.stderr)) == sorted(targets["laptop"]), done.stderr

    assert MAC in team.call("export", "toy", "--format", "pylock", "--target", "laptop").stdout
    assert "--target runner" in team.call("export", "toy", "--format", "dockerfile", "--target", "runner").stdout
    assert "did you mean laptop" in team.call("export", "toy", "--format", "pylock", "--target", "lapto", status=2).text
    lock(team, "--check")
    for file in ("uv.lock", "conda-lock.yml", "pyproject.toml"):
        kept = (team.folder / file).read_text()
        edit(team, "metal", "medal", file)
        assert any("target laptop" in message for message in said(lock(team, "--check", status=1), "drift")), file
        (team.folder / file).write_text(kept)


def test_a_change_to_one_target_leaves_the_others_alone(team):
    team.index.add("torch", "2.6.0", tag=ARM)
    edit(team, TARGETS, "")
    lock(team)
    alone = read_lock(team.folder).pick()
    assert tomli.loads((team.folder / "lockgen.lock").read_text())["format"] == 1
    team.create()

    team.index.add("alpha", "3.0")
    with (team.folder / "env.toml").open("a") as spec:
        spec.write(TARGETS)
    assert "now has the target laptop" in lock(team, "--check", status=1).text
    result = lock(team)
    assert read_lock(team.folder).pick() == alone
    assert {each["packages"]["alpha"]["version"] for each in result.json["targets"].values()} == {"2.0"}
    assert said(result, "not-shared") == [
        "the targets differ: torch is 2.6.0 for default and runner, but 2.5.1 for laptop; "
        "what was locked for default is left alone"
    ]
    lock(team, "--check")
    assert team.verify().json["findings"] == [] and not team.create().json["changed"]

    edit(team, '["paired", "beta"]', '["beta"]')
    (error,) = lock(team, status=1).errors
    assert "target laptop" in error["message"] and 'without = ["beta", "paired"] under [targets.laptop]' in error["fix"]


def test_what_comes_with_a_shared_release_still_gets_a_wheel(team):
    team.index.add("tool", "1.0", ["vision"])
    team.index.add("tool", "2.0", tag=MAC)
    for version, tag in (("1.0", MAC), ("1.0", LINUX), ("2.0", LINUX)):
        team.index.add("vision", version, tag=tag)
    team.index.add_sdist("vision", "2.0")
    team.write_spec("tool", more='[targets.laptop]\nplatform = "osx-arm64"')
    laptop = lock(team).json["targets"]["laptop"]["packages"]
    assert (laptop["tool"]["version"], laptop["vision"]["filename"]) == ("1.0", f"vision-1.0-{MAC}.whl")


def test_one_refusal_says_all_that_each_target_must_leave_out(team):
    team.index.add("fused", "1.0", tag=LINUX)
    machines = re.sub(r"without.*\n", "", TARGETS)
    team.write_spec("torch", "paired", "fused", "alpha", more=machines)
    assert [error["fix"].splitlines()[0] for error in lock(team, status=1).errors] == [
        f'set without = ["fused", "paired"] under [targets.{name}]' for name in ("laptop", "runner")
    ]
    mac_first = f'requires = ["fused", "alpha"]\n[target]\npython = "{MINOR}"\nplatform = "osx-arm64"\n'
    (team.folder / "env.toml").write_text(mac_first + '[targets.cluster]\nplatform = "linux-64"\n')
    assert "add `; sys_platform != 'darwin'` to the requirement for fused" in lock(team, status=1).errors[0]["fix"]
    edit(team, '"fused"', '"fused>1"')
    assert "darwin" not in lock(team, status=1).text


def test_what_is_left_out_and_needed_is_said_so(world):
    world.index.add("client", "1.0")
    world.index.add("client", "2.0", ["numpy"], files={"client/__init__.py": "import numpy"})
    world.index.add("numpy", "1.0")
    world.write_spec("client", "alpha", more='[targets.ci]\nwithout = ["numpy"]')
    (error,) = world.call("lock", "toy", "--json", status=1).errors
    assert "client 2.0 imports numpy" in error["message"] and "does not declare" not in error["message"]
    assert 'without = ["client", "numpy"]' in error["fix"]

    world.index.add("torch", "2.4.1", ["nvidia-cudnn-cu12"], tag=LINUX)
    world.index.add("nvidia-cudnn-cu12", "9.1.0.70", tag=LINUX)
    world.write_spec("torch==2.4.1", more='[targets.ci]\nwithout = ["nvidia-cudnn-cu12"]')
    (message,) = said(lock(world), "cuda-runtime")
    assert "target ci" in message and "only if the system has" in message


def test_create_takes_the_target_that_fits(world, session, monkeypatch, tmp_path):
    more = '[targets.new]\ngpus = ["H100"]\ndriver = "580"\nwithout = ["beta"]\n'
    more += '[targets.ci]\ngpus = []\nwithout = ["alpha"]'
    world.write_spec("alpha", "beta", more=more)
    assert "uv.lock leaves out the target new" in "".join(said(lock(world), "not-portable"))
    locked, gpu = read_lock(world.folder), session.catalogue.hardware.gpu

    def chosen(name=None, driver=None, scheduler=None):
        here = TargetHints(gpus=name and (gpu(name),), driver=driver and Version(driver))
        monkeypatch.setattr(choosing, "local_gpus", lambda catalogue: here)
        monkeypatch.setattr(choosing.shutil, "which", lambda program: scheduler == program)
        return choosing.target_here(session, locked)

    assert [chosen("A100", "580.1"), chosen("H200", "590.1")] == ["default", "new"]
    with pytest.raises(Refusal, match="shows no GPU, and it could be for default, ci or new"):
        chosen(scheduler="sbatch")
    # A machine that is too old for its own target does not get the runner's in its place.
    newer = {
        name: replace(each, target=replace(each.target, glibc=Version("9.9")))
        for name, each in locked.resolutions.items()
    }
    locked = replace(locked, resolutions=newer | {"ci": locked.pick("ci")})
    with pytest.raises(Refusal) as refusal:
        chosen("H200", "590.1")
    assert "under [targets.new]" in refusal.value.problems[0].fixes[0].text
    assert chosen() == "ci"

    made = world.create()
    assert (made.json["target"], made.json["installed"]) == ("ci", ["beta"]) and "the target ci" in made.stderr
    assert world.create("--target", "new").json["installed"] == ["alpha"]
    assert world.create().json["target"] == world.verify().json["target"] == "new"
    assert "made for the target new" in world.verify("--target", "ci", status=1).text
    # With no prefix, each target has a place of its own.
    assert world.call("create", "toy", "--target", "new", "--json").json["prefix"].endswith("/toy-new")
    assert world.call("verify", "toy", "--json").json["target"] == "new"
