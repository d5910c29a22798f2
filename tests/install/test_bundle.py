import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from lockgen.runtime.self_wheel import own_wheel
from tests.support.wheels import LINUX


@pytest.fixture
def bundle(world, tmp_path):
    world.add_extension()
    world.index.add("deepspeed", "0.15.4")
    filename, content = world.add_elsewhere("far", "1.0", f"{world.server.root}/far/", label="x", tag=LINUX)
    world.server.put(f"/far/{filename}", content)
    world.lock("torch==2.5.1", "ext==1.0", "far==1.0", "alpha==1.0", "deepspeed==0.15.4", more="[build.ext]\n")
    root = tmp_path / "my bundle"
    world.call("bundle", "toy", root, "--mirror", f"{world.server.root}={world.server.root}", "--without", "alpha")
    return root


def test_a_bundle_installs_with_no_network_and_checks_every_hash(world, bundle, tmp_path, monkeypatch):
    shutil.rmtree(world.folder.parent)
    monkeypatch.setenv("LOCKGEN_CACHE_DIR", str(tmp_path / "empty"))
    world.index.requests.clear()
    world.server.requests.clear()
    create = ("create", "--from", bundle, "--prefix", world.prefix, "--json")
    for pattern in ("torch-*.whl", "ext-*.whl", "python-*.tar.bz2", "cuda-nvcc-*"):
        (file,) = bundle.glob(f"files/{pattern}")
        intact = file.read_bytes()
        file.unlink()
        file.write_bytes(intact + b"\0")
        result = world.call(*create, status=None)
        assert result.status and result.errors[0]["code"] == "hash-mismatch", pattern
        file.write_bytes(intact)
        shutil.rmtree(world.prefix)

    offline = ["unshare", "-rn"]
    if subprocess.run([*offline, "true"], capture_output=True).returncode:
        offline = []
    command = [*offline, *world.command("create")[:3], *map(str, create)]
    subprocess.run(command, check=True, env=os.environ | {"LOCKGEN_CACHE_DIR": str(tmp_path / "empty too")})
    assert world.python("import ext, far; print(ext.BUILT_FOR)") == "2.5.1"
    findings = world.call("verify", bundle / "envs/toy", "--prefix", world.prefix, "--deep", "--json").json["findings"]
    assert [finding["package"] for finding in findings] == ["alpha"]
    assert not world.index.requests and not world.server.requests

    (bundle / "lockgen.tar").write_text("cut short")
    assert "is damaged" in subprocess.run([bundle / "lockgen"], capture_output=True, text=True).stderr


def test_only_an_empty_folder_or_a_bundle_is_written_to(world, tmp_path):
    world.lock("alpha==1.0")
    assert world.call("bundle", "toy", tmp_path, "--json", status=1).errors[0]["code"] == "prefix-taken"
    assert "not a bundle" in world.call("create", "--from", tmp_path, status=2).stderr
    for text in ("[]", '{"format": 1, "name": "..", "lock": "x", "without": [], "build": [], "built": {}}'):
        (tmp_path / "bundle.json").write_text(text)
        assert "malformed" in world.call("create", "--from", tmp_path, status=2).stderr


def test_lockgens_own_wheel_is_whole_and_reproducible(tmp_path):
    from uv import find_uv_bin

    first, second = own_wheel(tmp_path / "first"), own_wheel(tmp_path / "second")
    assert first.read_bytes() == second.read_bytes()
    names = zipfile.ZipFile(first).namelist()
    assert "lockgen/envs/r1v/lockgen.lock" in names and any(
        name.startswith("lockgen/catalogue/data/") for name in names
    )
    install = [
        find_uv_bin(),
        "pip",
        "install",
        "-q",
        "--no-cache",
        "--no-deps",
        "--no-index",
        "--target",
        "site",
        first,
    ]
    subprocess.run([*install, "--python", sys.executable], check=True)
    assert (tmp_path / "site/bin/lockgen").exists()
