"""The PyTorch index's variants, base images, and wheels named by address."""

import io
import tarfile

import pytest

from lockgen import api
from lockgen.model.origin import PYTORCH_INDEX_URL
from tests.support.wheels import LINUX, make_wheel

H100 = api.Target(python="3.11", glibc="2.35", gpus=["H100"], driver="550")
IMAGES = """
[[image]]
reference = "vendor/torch:1"
python = "3.11"
glibc = "2.35"
torch = "2.5.0a0+abc1234"
cuda = "12.4"
cxx11_abi = true
has_nvcc = true
packages = { models = "4.0" }

[[image]]
reference = "vendor/torch:2"
python = "3.11"
glibc = "2.35"
torch = "2.6.0"
vendor = false
cuda = "12.4"
cxx11_abi = false
"""


@pytest.fixture
def variants(server, catalogue_rows, request):
    """The setting that mirrors the PyTorch index."""
    catalogue_rows(
        '[[variant]]\ntorch = "2.8"\nname = "cu126"\ncxx11_abi = true\ngpu_archs = [80, 90]\n'
        '[[variant]]\ntorch = "2.8"\nname = "cpu"\ncxx11_abi = true\n'
    )
    request.getfixturevalue("world")  # Rows added earlier are stronger, and the world forgets the real torches.
    for variant in ("cu126", "cpu"):
        filename, content = make_wheel("torch", f"2.8.0+{variant}", tag=LINUX)
        link = f'<a href="{server.put(f"/whl/{filename}", content)}">{filename}</a>'
        server.put(f"/whl/{variant}/torch/", link.encode(), {"Content-Type": "text/html"})
    return f"{PYTORCH_INDEX_URL}={server.root}/whl"


def test_a_variant_serves_where_the_default_torch_needs_a_newer_driver(variants, monkeypatch):
    assert api.solve(["torch==2.8.0"], H100).findings[0].code == "driver"
    monkeypatch.setenv("LOCKGEN_MIRROR", variants)
    result = api.solve(["torch==2.8.0"], H100)
    assert result.ok, result
    torch = result.packages["torch"]
    assert (torch.version, torch.cuda, torch.source) == ("2.8.0+cu126", "12.6", "pytorch")
    assert api.solve(["torch"], H100).packages["torch"].version == "2.7.0"


def test_a_target_with_no_gpu_takes_the_cpu_build_if_it_can_be_reached(variants, monkeypatch):
    target = api.Target(python="3.11", gpus=[])
    unmirrored = api.solve(["torch"], target)
    assert unmirrored.packages["torch"].version == "2.8.0"
    assert [finding.code for finding in unmirrored.findings] == ["out-of-reach"]
    monkeypatch.setenv("LOCKGEN_MIRROR", variants)
    assert api.solve(["torch"], target).packages["torch"].version == "2.8.0+cpu"


@pytest.mark.usefixtures("lockable")
def test_an_images_torch_is_built_against_and_never_replaced(world, catalogue_rows):
    catalogue_rows(IMAGES)
    target = api.Target(base="vendor/torch:1", gpus=["H100"], driver="550")
    packages = api.solve(["kernels", "models"], target).packages
    assert (packages["torch"].source, packages["models"].source) == ("image", "image")
    assert (packages["kernels"].compiled, packages["kernels"].built_for) == (True, "2.5.0a0+abc1234")
    assert api.solve(["models>=5"], target).packages["models"].source == "index"

    refused = api.solve(["server==2.0"], target)
    assert refused.status == 1
    assert "never replaced" in refused.findings[0].message
    assert "use the image vendor/torch:2" in refused.findings[0].fix


def test_an_extension_that_can_be_compiled_on_an_image_is_offered(world, catalogue_rows, index):
    catalogue_rows(f'{IMAGES}\n[[package]]\nname = "vision"\nlinks_torch = true\n')
    index.add("vision", "1.0", ["torch==2.5.1"], tag=LINUX)
    index.add_sdist("vision", "1.0", ["torch"])
    refused = api.solve(["vision"], api.Target(base="vendor/torch:1"))
    assert refused.findings[0].fix.startswith('require "vision==1.0", and pass --build vision')


def test_a_wheel_named_by_address_holds_torch(world, server, monkeypatch):
    monkeypatch.setenv("LOCKGEN_MIRROR", f"{server.root}={server.root}/")
    wheel = f"kernels @ {server.root}/kernels/kernels-1.0%2Bcu12torch2.5cxx11abiFALSE-cp311-cp311-linux_x86_64.whl"
    assert api.solve([wheel, "server"], H100).packages["server"].version == "1.0"
    assert api.solve([wheel, "server==2.0"], H100).findings[0].code == "torch-mismatch"
    assert "Python 3.12" in api.solve([wheel], api.Target(python="3.12")).findings[0].message


def test_solving_runs_no_code_of_an_sdist(index, tmp_path):
    trace = tmp_path / "ran"
    index.add("leaf", "1.0")
    index.add("app", "1.0", ["honest"])
    setup = f"open({str(trace)!r}, 'w')\nfrom setuptools import setup\nsetup(install_requires=__import__('x').y)\n"
    index.add_sdist("honest", "1.0", ["leaf"], files={"setup.py": setup})
    index.add_sdist("secretive", "1.0", files={"setup.py": setup, "PKG-INFO": None})
    index.add_real("setuptools")
    assert set(api.solve(["app"], H100).packages) == {"app", "honest", "leaf"}
    assert api.solve(["secretive"], H100).status == 3
    assert not trace.exists()


@pytest.mark.usefixtures("lockable")
def test_an_sdist_with_no_top_folder_is_read(index):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        text = b'[project]\nname = "stub"\nversion = "1.0"\ndependencies = ["leaf"]\n'
        entry = tarfile.TarInfo("pyproject.toml")
        entry.size = len(text)
        archive.addfile(entry, io.BytesIO(text))
    index.add_file("stub", "stub-1.0.tar.gz", content.getvalue())
    index.add("leaf", "1.0")
    assert set(api.solve(["stub"], H100).packages) == {"stub", "leaf"}
