import re

import pytest
from packaging.version import Version

from lockgen.catalogue.catalogue import load_catalogue
from lockgen.diagnose.logs.explain import explain
from lockgen.model.build import Build
from lockgen.model.problem import errors_in
from lockgen.model.report import Report
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.report.findings import findings_of
from lockgen.rules.audit import audit
from lockgen.scan.binary.picks import with_picks

CATALOGUE = load_catalogue()
FRAME = 'Traceback (most recent call last):\n  File "/env/lib/python3.11/site-packages/{}/__init__.py", line 3, in f\n'


def target(gpu):
    return Target(Version("3.11"), gpus=gpu and (CATALOGUE.hardware.gpu(gpu),))


def found(gpu, *builds):
    stack = Stack(CATALOGUE.describe(e.split()[0], Version(e.split()[1])) if isinstance(e, str) else e for e in builds)
    return findings_of(Report(tuple(audit(stack, target(gpu), CATALOGUE)), style="pip"))


@pytest.mark.parametrize("gpu", ["MI300X", None])
@pytest.mark.parametrize("vision", ["0.24.1", "0.23.0", "0.23.0+rocm6.4"])
def test_a_companion_is_mended_from_the_rocm_index(gpu, vision):
    (error,) = found(gpu, "torch 2.9.1+rocm6.4", f"torchvision {vision}")
    assert re.fullmatch(r'pip install "torchvision==0.24.1\+rocm6.4" --index-url \S+/rocm6.4', error.fix)


def test_a_cuda_stack_on_amd_is_one_fault():
    (error,) = found("MI300X", "torch 2.9.1", "torchvision 0.24.1")
    assert error.package == "torch" and "torch==2.9.1+rocm6.4" in error.fix


def test_a_cuda_extension_never_brings_a_cuda_torch():
    (error,) = found(None, "torch 2.3.1+rocm6.0", "xformers 0.0.27")
    assert (error.code, error.fix) == ("cuda-runtime", "use a build of xformers for ROCm 6.0, or leave it out")


def test_what_the_sources_disagree_on_is_a_warning():
    assert [(e.code, e.severity) for e in found("gfx1151", "torch 2.10.0+rocm7.1")] == [("gpu-arch", "warning")]
    assert "2.11.0+rocm7.2" in found("gfx1151", "torch 2.9.1+rocm6.4")[0].fix


def test_a_package_that_picks_its_library_needs_one_for_this_rocm():
    row, build = CATALOGUE.package("bitsandbytes", Version("0.49.0")), Build("bitsandbytes", Version("0.49.0"))
    picking = with_picks(build, row.picks, ["b/libbitsandbytes_cuda128.so", "b/libbitsandbytes_rocm64.so"])
    assert not found("MI300X", "torch 2.9.1+rocm6.4", picking)
    (error,) = found("MI300X", "torch 2.10.0+rocm7.0", picking)
    assert "ROCm 7.0" in error.message and error.fix == 'pip install "bitsandbytes>0.49.0"'


@pytest.mark.parametrize(
    ("version", "gpu", "errors", "warnings"),
    [
        ("2.8.3", "MI300X", [], []),
        ("2.8.3", "RX 7900 XTX", [], ["gpu-arch"]),
        ("2.6.3", "RX 7900 XTX", ["gpu-arch"], []),
        ("2.5.9.post1", "MI300X", ["unbuildable"], []),
    ],
)
def test_what_a_source_compiles_for(version, gpu, errors, warnings):
    torch = CATALOGUE.describe("torch", Version("2.5.1+rocm6.2"))
    compiled = CATALOGUE.describe_compiled("flash-attn", Version(version), torch, target(gpu))
    problems = audit(Stack([torch, compiled]), target(gpu), CATALOGUE)
    assert [each.code for each in errors_in(problems)] == errors
    assert [each.code for each in problems if each.severity == "warning"] == warnings


def test_a_recipe_gets_the_architectures_as_it_spells_them():
    env = CATALOGUE.build_env("mamba-ssm", Version("2.2.5"), ["gfx942", "gfx90a"], ())
    assert (env["PYTORCH_ROCM_ARCH"], env["HIP_ARCHITECTURES"]) == ("gfx90a;gfx942", "gfx90a,gfx942")


@pytest.mark.parametrize(
    ("log", "package", "fix"),
    [
        ("RX 9070 XT, torch 2.5.1+rocm6.2\nRuntimeError: HIP error: invalid device function", "torch", "+rocm6.3"),
        ("On my MI250X:\nRuntimeError: Found no NVIDIA driver on your system.", "torch", "--gpu gfx90a"),
        ("RX 7800 XT\nAssertionError: Torch not compiled with CUDA enabled", "torch", "--gpu gfx1101"),
        ("RX 7600XT\nRuntimeError: HIP error: invalid device function", "torch", "--gpu gfx1102"),
        ("7900XTX, torch 2.6.0+rocm6.2.4\nHIP error: invalid device function", "torch", "HIP_VISIBLE_DEVICES"),
        ("from .../whl/rocm6.1\nOSError: libtorch_cuda.so: cannot open shared object file", None, "ROCm build"),
        (f"{FRAME.format('torch')}ImportError: libMIOpen.so.1: cannot open shared object file", "torch", "ROCm"),
        ("RuntimeError: No HIP GPUs are available", "torch", "/dev/kfd"),
        (
            f"torch 2.6.0+rocm6.1\n{FRAME.format('vllm')}ImportError: libcudart.so.12: cannot open shared object file",
            "vllm",
            "ROCm build",
        ),
        (
            "torch 2.6.0+rocm6.1\ntorchvision 0.21.0\nRuntimeError: operator torchvision::nms does not exist",
            "torchvision",
            "/rocm6.1",
        ),
        (
            "xFormers can't load C++/CUDA extensions. xFormers was built for:\n"
            "    PyTorch 2.3.1+cu121 with CUDA 1201 (you have 2.3.1+rocm6.0)",
            "xformers",
            "torch==2.3.1+rocm6.0 xformers",
        ),
    ],
)
def test_explain_keeps_an_amd_user_on_rocm(session, log, package, fix):
    (finding,) = findings_of(explain(session, log))
    assert finding.package == package and fix in finding.fix
    assert not re.search(r"cuda|nvidia|\bcu1|driver", finding.fix, re.IGNORECASE)


def test_a_radeon_beside_an_nvidia_card_changes_nothing(session):
    (finding,) = findings_of(explain(session, "RTX 4060 and Radeon 780M\nFound no NVIDIA driver on your system"))
    assert finding.code == "driver"
