"""A lock with one of everything, made without a solver."""

import hashlib
from dataclasses import replace
from pathlib import Path

from packaging.version import Version as V

from lockgen.catalogue.catalogue import load_catalogue
from lockgen.formats.drift import inputs_of
from lockgen.formats.spec_file import parse_spec
from lockgen.model.accelerator import Cuda
from lockgen.model.build import Artifact, Build, BuiltFor, TorchBuild
from lockgen.model.lock import CondaPackage, Lock, Recipe, Resolution
from lockgen.model.origin import FROM_DEFAULT_INDEX, Git, Url
from lockgen.model.spec import BuildSettings
from lockgen.model.stack import Stack

SPEC = """\
as-of = 2025-02-27
requires = ["flash-attn", "helper>=1,<2", "tool @ git+https://git.example/tool.git@main"]

[target]
python = "3.11"
driver = "550.54"
gpus = ["A100", "H200"]

[conda]
requires = ["ffmpeg >=6"]

[build.flash-attn]
disable = ["dropout"]
"""
FLASH_ATTN = "flash_attn-2.7.4.post1+cu12torch2.5cxx11abiFALSE-cp311-cp311-linux_x86_64.whl"


def artifact(filename, origin=FROM_DEFAULT_INDEX):
    """Its hash is that of its name: no such file exists."""
    return Artifact(origin, filename, hashlib.sha256(filename.encode()).hexdigest(), 1000)


def conda_package(name, version, *depends):
    filename = f"{name}-{version}-0.conda"
    hashes = hashlib.sha256(filename.encode()).hexdigest(), hashlib.md5(filename.encode()).hexdigest()
    return CondaPackage(name, version, "0", 0, "linux-64", filename, *hashes, 1000, depends)


def sample_spec(text=SPEC):
    return parse_spec(text, Path("envs/sample"), load_catalogue())


def sample_lock():
    spec = sample_spec()
    torch = Build(
        "torch",
        V("2.5.1"),
        artifact("torch-2.5.1-cp311-cp311-manylinux1_x86_64.whl"),
        TorchBuild(V("2.5.1"), Cuda(V("12.4")), cxx11_abi=False),
        gpu_archs=(80, 90),
        glibc=V("2.17"),
        requires=("helper>=1.1",),
    )
    flash_attn = Build(
        "flash-attn",
        V("2.7.4.post1"),
        artifact(FLASH_ATTN, Url(f"https://releases.example/{FLASH_ATTN.replace('+', '%2B')}")),
        built_for=BuiltFor(V("2.5"), cxx11_abi=False, accelerator=Cuda(V("12")), works_on=(V("2.5.0a0+e000cf0"),)),
        requires=("torch",),
    )
    checkout = Artifact(Git("https://git.example/tool.git", "ab" * 20, "python"))
    setuptools = Build("setuptools", V("75.8.2"), artifact("setuptools-75.8.2-py3-none-any.whl"))
    compiling = Recipe(
        artifact("flash_attn-2.7.4.post1.tar.gz"),
        (setuptools,),
        "cuda12.4-gcc12",
        BuildSettings(("dropout",)),
        {"FLASH_ATTN_CUDA_ARCHS": "80;90"},
    )
    resolution = Resolution(
        target=spec.target,
        stack=Stack(
            [
                torch,
                flash_attn,
                Build("helper", V("1.2"), artifact("helper-1.2-py3-none-any.whl")),
                Build("tool", V("0.1"), checkout),
            ]
        ),
        roots=("flash-attn", "helper", "tool"),
        dependencies={"flash-attn": ("torch",), "helper": (), "tool": (), "torch": ("helper",)},
        conda=(conda_package("ffmpeg", "7.1", "__glibc >=2.17"), conda_package("python", "3.11.11")),
        recipes={"flash-attn": replace(compiling, uses_torch=True), "tool": Recipe(checkout, (setuptools,))},
        toolchains={"cuda12.4-gcc12": (conda_package("cuda-nvcc", "12.4.131"),)},
        runtime_toolchain="cuda12.4-gcc12",
    )
    return Lock(inputs_of(spec), {"default": resolution})


def changed(lock, **changes):
    """With those fields of its default resolution replaced."""
    return replace(lock, resolutions={**lock.resolutions, "default": replace(lock.pick(), **changes)})
