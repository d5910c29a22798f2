"""Each known site, as a loopback copy of its layout behind a mirror."""

import re
import shlex
import shutil

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.catalogue.catalogue import load_catalogue
from lockgen.model.origin import Url
from lockgen.model.spec import Spec
from lockgen.model.target import Target
from lockgen.session import Session
from lockgen.solver.options import Options
from lockgen.solver.solve import solve as solve_spec
from tests.support.builds import add_build_tools
from tests.support.pages import TARGET, add_torches, built, notes, put_page
from tests.support.wheels import LINUX, make_wheel

SITES = {site.name: site for site in load_catalogue().sites}
CP311 = {"tag": "cp311-cp311-linux_x86_64"}


@pytest.fixture
def mirror(world, corp, monkeypatch):
    """`corp` stands for every site, each in a folder named after its host."""
    hosts = {site.url.split("/")[2] for site in SITES.values()} | {"github.com"}
    monkeypatch.setenv("LOCKGEN_MIRROR", " ".join(f"https://{host}={corp.root}/{host}" for host in hosts))
    add_torches(world.index, "2.4.0", "2.5.1", "2.6.0", "2.9.1")
    return corp


def solve(world, *words, status=0):
    return world.call("solve", *words, *TARGET, status=status)


def pyg(world, mirror):
    world.index.add_sdist("torch-scatter", "2.1.2")
    for torch, label in (("2.4.0+cu121", "pt24cu121"), ("2.5.1+cu124", "pt25cu124")):
        wheel = built("torch-scatter", f"2.1.2+{label}", requires=(), **CP311)
        put_page(mirror, f"/data.pyg.org/whl/torch-{torch}.html", [wheel], folder=f"torch-{torch}/")
    return "torch-scatter", "https://data.pyg.org/whl/torch-2.5.1%2Bcu124/", "2.5.1"


def openmmlab(world, mirror):
    world.index.add_sdist("mmcv", "2.2.0")
    world.index.add("detector", "1.0", ["mmcv"])
    wheel = built("mmcv", "2.2.0", requires=(), tag="cp311-cp311-manylinux1_x86_64")
    put_page(mirror, "/download.openmmlab.com/mmcv/dist/cu121/torch2.4.0/index.html", [wheel])
    return "detector", "https://download.openmmlab.com/mmcv/dist/cu121/torch2.4.0/mmcv-2.2.0-", "2.4.0"


def kaolin(world, mirror):
    world.index.add("kaolin", "0.1")
    host, wheel = "nvidia-kaolin.s3.us-east-2.amazonaws.com", built("kaolin", "0.18.0", requires=(), **CP311)
    for torch in ("2.5.0", "2.5.1"):
        put_page(mirror, f"/{host}/torch-{torch}_cu124.html", [wheel], folder=f"torch-{torch}_cu124/")
    mirror.fail("torch-2.6.0_cu124", 403)
    return "kaolin", f"https://{host}/torch-2.5.1_cu124/", "2.5.1"


def dgl(world, mirror):
    for version, torch in (("2.4.0", "2.4/cu121"), ("2.5.0", "2.5/cu124")):
        wheel = built("dgl", f"{version}+{torch[4:]}", requires=[f"torch<={version}"], **CP311)
        put_page(mirror, f"/data.dgl.ai/wheels/torch-{torch}/repo.html", [wheel])
    mirror.fail("dgl-2.5.0", 403)
    return "dgl", "https://data.dgl.ai/wheels/torch-2.4/cu121/dgl-2.4.0%2Bcu121-", "2.4.0"


def on_github(mirror, page, wheel):
    mirror.put(f"/github.com/releases/{wheel[0]}", wheel[1])
    mirror.put(page, f'<a href="https://github.com/releases/{wheel[0]}">{wheel[0]}</a>'.encode())


def flashinfer(world, mirror):
    world.index.add("flashinfer-cubin", "0.5.0")
    on_github(mirror, "/flashinfer.ai/whl/flashinfer-cubin/", make_wheel("flashinfer-cubin", "0.6.0"))
    return "flashinfer-cubin", "https://github.com/releases/flashinfer_cubin-0.6.0-", None


def flashinfer_cuda(world, mirror):
    for variant in ("cu129", "cu130"):
        wheel = make_wheel("flashinfer-jit-cache", f"0.6.0+{variant}", tag=LINUX)
        on_github(mirror, f"/flashinfer.ai/whl/{variant}/flashinfer-jit-cache/", wheel)
    return "flashinfer-jit-cache", "https://github.com/releases/flashinfer_jit_cache-0.6.0+cu129-", "2.9.1"


def flashinfer_torch(world, mirror):
    world.index.add_sdist("flashinfer-python", "0.2.5", ["torch"])
    wheel = built("flashinfer-python", "0.2.5+cu124torch2.5")
    on_github(mirror, "/flashinfer.ai/whl/cu124/torch2.5/flashinfer-python/", wheel)
    return "flashinfer-python", "https://github.com/releases/flashinfer_python-0.2.5+cu124torch2.5-", "2.5.1"


def nvidia(world, mirror):
    world.index.add("engine", "1.0", ["tensorrt-cu12-libs==10.1"])
    world.index.add_sdist("tensorrt-cu12-libs", "10.1")
    wheels = [make_wheel("tensorrt-cu12-libs", version, tag=LINUX) for version in ("10.1", "10.2")]
    put_page(mirror, "/pypi.nvidia.com/tensorrt-cu12-libs/", wheels, hashes=True)
    return "engine", "https://pypi.nvidia.com/tensorrt-cu12-libs/tensorrt_cu12_libs-10.1-", None


def pytorch(world, mirror):
    world.index.add("flash-attn-3", "0.0.0", yanked=True)
    wheel = built("flash-attn-3", "3.0.0", tag="cp39-abi3-manylinux_2_28_x86_64")
    for variant in ("cu128", "cu130"):
        put_page(mirror, f"/download.pytorch.org/whl/{variant}/flash-attn-3/", [wheel], folder="files/", hashes=True)
    return "flash-attn-3", "https://download.pytorch.org/whl/cu128/flash-attn-3/files/", "2.9.1"


def astral(mirror):
    labels = {"2.8": "cu.12.8.torch.2.8", "2.9": "cu12.8torch2.9.1cxx11abitrue"}
    wheels = [built("flash-attn", f"9.0+{labels[m]}", requires=[f"torch=={m}.*"], **CP311) for m in labels]
    for wheel in wheels:
        mirror.add_file("flash-attn", *wheel)
    page, headers = mirror._find("/simple/flash-attn/", "json")
    mirror.put("/wheels.astral.sh/simple/cu128/flash-attn/", page, headers)
    return "9.0+cu12.8torch2.9.1cxx11abitrue"


def mjun0812(mirror):
    rows = ""
    for minor in ("2.8", "2.9"):
        filename, content = built("flash-attn", "9.0", label=f"cu128torch{minor}", **CP311)
        mirror.put(f"/github.com/download/v0.4.1/{filename}", content)
        rows += f"| 9.0 | 3.11 | {minor} | [Download1(v0.4.1)](https://github.com/download/v0.4.1/{filename}) |\n"
    mirror.put(SITES["mjun0812"].url.removeprefix("https:/"), rows.encode())
    return "9.0"


MAKERS = (pyg, openmmlab, kaolin, dgl, flashinfer, flashinfer_cuda, flashinfer_torch, nvidia, pytorch)
OTHERS = (astral, mjun0812)


def test_every_site_has_its_copy_here():
    assert {each.__name__.replace("_", "-") for each in MAKERS} == {name for name in SITES if SITES[name].makers}
    assert {each.__name__ for each in OTHERS} == {name for name in SITES if not SITES[name].makers}


@pytest.mark.parametrize("layout", MAKERS)
def test_the_makers_site_is_used_unnamed(world, mirror, layout):
    name, start, torch = layout(world, mirror)
    target = Target(Version("3.11"), glibc=Version("2.35"), driver=Version("580"))
    stack = solve_spec(Session.open(), Spec(target, (Requirement(name),)), Options(import_check=False)).stack
    (url,) = (each.origin.url for each in stack.values() if isinstance(each.origin, Url))
    assert url.startswith(start)
    assert (stack.torch and str(stack.torch.version)) == torch


def test_a_site_out_of_reach_is_noted_and_the_lock_keeps_its_wheel(world, mirror, monkeypatch, cache_dir):
    add_torches(world.index, "2.5.1")
    world.index.add_sdist("torch-scatter", "2.1.2")
    put_page(mirror, "/data.pyg.org/whl/torch-2.5.1+cu124.html", [built("torch-scatter", "2.1.2+pt25cu124")])
    add_build_tools(world.index)
    world.write_spec("torch-scatter")
    world.call("lock", "toy", "--no-import-check")
    text = (world.folder / "lockgen.lock").read_text()
    assert "format = 1" in text
    assert mirror.root not in text
    world.create()

    monkeypatch.setenv("LOCKGEN_RETRIES", "0")
    shutil.rmtree(cache_dir / "listings")
    mirror.fail("data.pyg.org", 503)
    mirror.requests.clear()
    assert "503" in notes(solve(world, "torch-scatter"), "out-of-reach")[0]["message"]
    assert len(mirror.requests) == 1

    monkeypatch.delenv("LOCKGEN_MIRROR")
    result = solve(world, "torch-scatter")
    assert result.versions["torch-scatter"] == "2.1.2"
    assert "--mirror https://data.pyg.org=" in notes(result, "out-of-reach")[0]["fix"]
    assert solve(world, "pyg-lib", status=3).errors[0]["code"] == "out-of-reach"
    world.write_spec("torch-scatter", "alpha")
    assert world.call("lock", "toy", "--no-import-check", "--json").versions["torch-scatter"] == "2.1.2+pt25cu124"


@pytest.mark.parametrize("layout", OTHERS)
def test_a_third_partys_site_is_only_offered_and_the_offer_works(world, mirror, layout):
    world.index.add_sdist("flash-attn", "2.8.3", ["torch"])
    for name in ("einops", "setuptools", "wheel", "packaging", "psutil", "ninja"):
        world.index.add(name, "1.0")
    version = layout(mirror)
    offer = notes(solve(world, "flash-attn>2.8.2,!=2.8.3.post1", "torch==2.9.1", "--python", "3.11"), "other-source")
    assert not [path for _, path, _ in mirror.requests if layout.__name__ in path]
    flag = next(line for line in offer[0]["detail"] if layout.__name__ in line)
    result = solve(world, "flash-attn", *shlex.split(flag))
    assert result.versions == {"flash-attn": version, "torch": "2.9.1"}
    assert not notes(result, "other-source")


def test_the_held_back_note_has_the_line_for_the_spec(world, mirror, catalogue_rows):
    filename, content = built("kernels", "1.0", label="cu12torch2.5")
    mirror.put(f"/github.com/{filename}", content)
    page = put_page(mirror, "/links.html", [built("kernels", "1.0+cu128torch2.9")])
    catalogue_rows(
        f'[[site]]\nname = "friend"\nurl = "{page}"\nflat = true\npackages = ["kernels"]\n'
        '[[package]]\nname = "kernels"\nlinks_torch = true\n'
        f'[[wheel]]\npackage = "kernels"\nurl = "https://github.com"\nfiles = ["{filename}"]\n'
    )
    world.write_spec("kernels")
    result = world.call("lock", "toy", "--no-import-check")
    assert not [path for _, path, _ in mirror.requests if path == "/links.html"]
    line = re.search(r"held-back.*?(indexes\.friend = [^\n]*)", result.text, re.S)[1]
    spec = world.folder / "env.toml"
    spec.write_text(f"{line}\n{spec.read_text()}")
    result = world.call("lock", "toy", "--no-import-check", "--json")
    assert result.versions == {"kernels": "1.0+cu128torch2.9", "torch": "2.9.1"}
