"""linux-aarch64 and macOS, as far as they can be had on this machine."""

import os
import platform
import signal
import subprocess
import sys

from lockgen.model.origin import PYTORCH_INDEX_URL
from tests.support.elves import ALWAYS, extension, torch_files
from tests.support.index import LoopbackIndex
from tests.support.wheels import LINUX
from tests.support.world import BASE_PYTHON, MINOR, SITE

ARM = "py3-none-manylinux_2_17_aarch64"


def solve(world, *words, status=0):
    return world.call("solve", *words, "--python", "3.11", "--no-import-check", "--json", status=status)


def test_aarch64_builds_are_judged_by_their_own_files(world):
    """The x86-64 torch 2.5.1 exports ALWAYS and has CUDA. This one does neither."""
    world.index.add("torch", "2.5.1", tag=ARM, files=torch_files("2.5.1", "_ZN3c105otherEv", cuda=None))
    world.index.add("loose", "1.0", ["torch"], tag=ARM, files={"loose/_C.so": extension(ALWAYS)})
    needing_cuda = extension(ALWAYS, needed=("libc10.so", "libcudart.so.12"))
    world.index.add("pinned", "1.0", ["torch==2.5.1"], tag=ARM, files={"pinned/_C.so": needing_cuda})
    arm = ("--platform", "linux-aarch64")
    assert solve(world, "torch", *arm).json["packages"]["torch"]["filename"] == f"torch-2.5.1-{ARM}.whl"
    assert [error["code"] for error in solve(world, "loose", *arm, status=1).errors] == ["torch-mismatch"]
    assert [error["code"] for error in solve(world, "pinned", *arm, status=1).errors] == ["cuda-runtime"]
    assert "CPU-only" in solve(world, "torch", "--gpu", "GH200", status=1).errors[0]["message"]


def test_a_gh200_on_x86_64_is_warned_of(world):
    world.write_spec("torch")
    spec = world.folder / "env.toml"
    spec.write_text(spec.read_text().replace('["A100"]', '["GH200"]\nplatform = "linux-64"'))
    assert "a GH200 is always linux-aarch64" in world.call("lock", "toy", "--no-import-check").stdout


def test_an_old_cluster_shares_the_release_of_a_new_one_as_built_for_its_cuda(world):
    other = LoopbackIndex()
    try:
        world.index.add("torch", "2.11.0", tag=LINUX)
        other.add("torch", "2.11.0+cu128", tag=LINUX)
        mirrors = [f"--mirror={PYTORCH_INDEX_URL}{each}" for each in (f"/cu128={other.url}", f"={other.root}/none")]
        world.write_spec("torch", more='[targets.old]\ndriver = "570"')
        spec = world.folder / "env.toml"
        spec.write_text(spec.read_text().replace('"550"', '"580"'))
        result = world.call("lock", "toy", "--no-import-check", "--json", *mirrors).json
    finally:
        other.close()
    assert [each["packages"]["torch"]["version"] for each in result["targets"].values()] == ["2.11.0", "2.11.0+cu128"]
    assert not [finding for finding in result["findings"] if finding["code"] == "not-shared"]


def test_an_environment_assumes_nothing_of_linux_on_a_mac(world, monkeypatch, tmp_path):
    python = {
        "bin/python": f'#!/bin/bash\nexec -a "$0" {BASE_PYTHON} "$@"\n',
        "pyvenv.cfg": f"home = {BASE_PYTHON.parent}\n",
        f"{SITE}/README.txt": "Packages go here.\n",
    }
    world.channel.add("python", platform.python_version(), ["__osx >=11"], files=python, subdir="osx-arm64")
    world.channel.add("pip", "1.0", subdir="noarch")
    world.index.add("torch", "2.4.0", files={"torch/_C.so": b"\xcf\xfa\xed\xfe Mach-O"})
    for name, answer in (("system", "Darwin"), ("machine", "arm64"), ("mac_ver", ("15.1", (), "arm64"))):
        monkeypatch.setattr(platform, name, lambda answer=answer: answer)
    monkeypatch.delattr(os, "sched_getaffinity")
    monkeypatch.setattr(os, "confstr", lambda name: None)

    world.call("init", "toy", "torch", "alpha", "--python", MINOR)
    assert 'platform = "osx-arm64"\nmacos = "15"' in (world.folder / "env.toml").read_text()
    assert world.create("--compile-bytecode").json["installed"] == ["alpha", "torch"]
    assert "format = 2" in (world.folder / "lockgen.lock").read_text()
    assert world.verify("--deep").json["findings"] == []

    started = []
    with monkeypatch.context() as patched:
        patched.setattr(signal, "signal", lambda *_: None)
        patched.setattr(os, "execve", lambda _, words, env: sys.exit(started.append((words, env))))
        command = ("python", "-c", "import alpha; print(alpha.__file__)")
        world.call("run", "toy", "--prefix", world.prefix, "--", *command, status=None)
    ((words, env),) = started
    assert subprocess.check_output(words, env=env, text=True).startswith(str(world.site))

    # Packing the libraries is slow, and the same on any system.
    monkeypatch.setattr("lockgen.install.bundle_tool._libraries", list)
    world.call("bundle", "toy", bundle := tmp_path / "bundle")
    assert "shasum -a 256" in (bundle / "lockgen").read_text()
    made = world.call("create", "--from", bundle, "--prefix", tmp_path / "copy", "--json").json
    assert made["installed"] == ["alpha", "torch"]

    monkeypatch.setattr(platform, "mac_ver", lambda: ("13.6", (), "arm64"))
    assert "for macOS 15 or later" in world.create(status=1).text
