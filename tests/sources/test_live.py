"""Releases that are newer than the catalogue, on loopback stand-ins for GitHub and the PyTorch index."""

import hashlib
import json
import sys

import pytest

from tests.support.wheels import LINUX, make_wheel
from tests.support.world import MINOR, World

API = "/api/repos/makers/kernels/releases?per_page=30"
TAG = f"cp3{sys.version_info.minor}-cp3{sys.version_info.minor}-linux_x86_64"
TARGET = ("--python", MINOR, "--glibc", "2.35", "--gpu", "A100", "--driver", "550", "--json", "--no-import-check")
OLD = f"kernels-1.0+cu12torch2.5cxx11abiFALSE-{TAG}.whl"
ROWS = f"""
[[package]]
name = "kernels"
links_torch = true
requires = ["torch"]
releases.github = "makers/kernels"

[[wheel]]
package = "kernels"
url = "https://github.com/makers/kernels/releases/download/v1.0"
files = [{{ name = "{OLD}", sha256 = "{"a" * 64}" }}]
"""


@pytest.fixture
def world(tmp_path, index, server, catalogue_rows, monkeypatch):
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.root)
    monkeypatch.setenv("LOCKGEN_RETRIES", "0")
    monkeypatch.setenv("LOCKGEN_MIRROR", f"https://github.com={server.root} https://api.github.com={server.root}/api")
    catalogue_rows(ROWS)
    index.add_sdist("kernels", "1.0", ["torch"])
    return World(tmp_path, index, server)


def publish(server, version, label):
    filename, content = make_wheel("kernels", version, ["torch"], tag=TAG, label=label)
    server.put(f"/makers/kernels/releases/download/v{version}/{filename}", content)
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    asset = {"name": filename, "size": len(content), "digest": digest, "created_at": "2025-06-01T00:00:00Z"}
    server.put(API, json.dumps([{"tag_name": f"v{version}", "assets": [asset]}]).encode())
    return filename


def asked(server):
    return sum(path == API for _, path, _ in server.requests)


def test_a_new_release_s_wheel_is_locked_installed_and_kept_where_github_is_out_of_reach(world, server, monkeypatch):
    world.index.add_sdist("kernels", "2.0", ["torch"])
    filename = publish(server, "2.0", "cu12torch2.5cxx11abiFALSE")
    assert world.call("solve", "kernels==1.0", "torch==2.5.1", *TARGET).versions["kernels"] == "1.0"
    assert not asked(server)

    world.write_spec("kernels")
    assert world.call("lock", "toy", "--json").versions == {"kernels": "2.0", "torch": "2.5.1"}
    assert world.call("solve", "kernels", *TARGET).versions["kernels"] == "2.0"
    assert asked(server) == 1
    world.create()
    assert world.python("import kernels; print(kernels.__version__)") == "2.0"

    monkeypatch.setenv("LOCKGEN_MIRROR", f"https://github.com={server.root}")
    world.call("lock", "toy", "--check")
    world.call("add", "toy", "alpha")
    assert filename in (world.folder / "lockgen.lock").read_text()


def test_a_wheel_for_a_new_torch_is_found_under_an_old_release(world, server):
    publish(server, "1.0", "cu12torch2.6cxx11abiFALSE")
    assert world.call("solve", "kernels", *TARGET).versions == {"kernels": "1.0", "torch": "2.6.0"}


@pytest.mark.parametrize("fault", [503, (403, b"", {"X-RateLimit-Remaining": "0"}), (200, b"<html>", {})])
def test_a_failure_is_a_note_and_the_catalogue_serves(fault, world, server):
    server.fail("/api/", fault)
    result = world.call("solve", "kernels", *TARGET)
    assert result.versions == {"kernels": "1.0", "torch": "2.5.1"}
    (note,) = [each for each in result.json["findings"] if each["code"] == "out-of-reach"]
    assert "torch 2.6.0 is newer than the catalogue" in note["message"]


def test_a_new_torch_s_variants_are_found_on_the_pytorch_index(world, index, server, monkeypatch):
    index.add("torch", "2.40.0", ["nvidia-cuda-runtime==13.2.1"], tag=LINUX)
    index.add("nvidia-cuda-runtime", "13.2.1")
    filename, content = make_wheel("torch", "2.40.0+cu129", tag=LINUX)
    page = f'<a href="{server.put(f"/whl/cu129/{filename}", content)}">{filename}</a>'
    server.put("/whl/cu129/torch/", page.encode(), {"Content-Type": "text/html"})
    server.put("/whl/", b'<a href="cu102/">cu102</a><a href="cu129/">cu129</a>')
    world.call("solve", "torch==2.40.0", *TARGET, status=1)

    monkeypatch.setenv("LOCKGEN_MIRROR", f"https://download.pytorch.org={server.root}")
    assert world.call("solve", "torch==2.40.0", *TARGET).versions == {"torch": "2.40.0+cu129"}
    assert not any("cu102" in path for _, path, _ in server.requests)
