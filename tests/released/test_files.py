"""Specs, locks, environments and bundles that the release wrote."""

import json
import shutil
from pathlib import Path

import pytest

from tests.released import environments
from tests.released.snapshots import DATA
from tests.released.world import BACKEND, NAMES, needs_the_locked_python

SHIPPED = ("axolotl", "demo", "ngc-sft", "r1v")


def contents(folder):
    return {name: (folder / name).read_bytes().decode() for name in ("env.toml", "lockgen.lock")}


def codes(result):
    return [(finding["code"], finding["package"]) for finding in result.json["findings"]]


@pytest.mark.parametrize("name", NAMES)
def test_a_lock_passes_the_check_and_is_left_alone(world, name):
    folder = world.copy(name)
    released = contents(folder)
    assert not world.run("lock", name, "--check", "--json").errors
    assert not world.index.requests and not world.server.requests
    world.run("lock", name)
    assert contents(folder) == released


def test_the_seals_still_show_an_edit(world):
    lock = world.copy("variant") / "lockgen.lock"
    lock.write_text(lock.read_text().replace("gpu-archs = [80, 90]", "gpu-archs = [75, 80, 90]"))
    assert ("drift", "torch") in codes(world.run("lock", "variant", "--check", "--json", status=1))


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_lock_passes_the_check(lockgen, name):
    assert not lockgen("lock", name, "--check", "--json").errors


@needs_the_locked_python
@pytest.mark.parametrize(
    ("name", "notes", "torch"), [("compiled", [], "2.6.0"), ("layer", [("left-out", "kernels")], "2.5.0a0+abc1234")]
)
def test_an_environment_is_recognised_and_nothing_is_installed_again(world, name, notes, torch):
    world.copy(name)
    environments.restore(world, name)
    here = (name, "--prefix", world.prefix)
    assert codes(world.run("verify", *here, "--deep", "--json")) == notes

    code = "import sys, torch; print(sys.prefix, torch.__version__)"
    ran = world.run("run", *here, "--", "python", "-Bc", code)
    assert ran.stdout.split() == [str(world.prefix), torch] and "[drift]" not in ran.stderr

    listed = {each["name"]: each["state"] for each in world.run("list", "--json").json["environments"]}
    assert listed[name] == "current"

    created = world.run("create", *here, *environments.CREATE_FLAGS[name], "--json").json
    assert (created["installed"], created["removed"], created["changed"]) == ([], [], False)
    assert not world.index.requests and not world.server.requests


@needs_the_locked_python
def test_a_bundle_installs_offline(world):
    bundle = world.root / "bundle"
    shutil.copytree(DATA / "envs/compiled", bundle / "envs/compiled")
    manifest = json.loads(Path(shutil.copy(DATA / "bundle.json", bundle)).read_text())
    (bundle / "files").mkdir()
    for path, (content, _) in (world.index.files | world.server.files).items():
        if path.startswith(("/files/", "/conda-forge/")) and path.endswith((".whl", ".tar.bz2")):
            (bundle / "files" / Path(path).name).write_bytes(content)
    exec(BACKEND, backend := {})
    assert backend["build_wheel"](bundle / "files") == manifest["built"]["kernels"]["filename"]

    created = world.run("create", "--from", bundle, "--prefix", world.prefix, "--json").json
    assert created["installed"] == ["kernels", "models", "server", "torch"]
    assert not world.index.requests and not world.server.requests
