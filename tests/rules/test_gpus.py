"""PTX, forward compatibility, triton, images and packages in lockstep, on the shipped catalogue."""

import pytest
from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.fixes import Require
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.rules.audit import audit
from tests.rules.test_audit import findings, torch, verdict
from tests.support.stacks import CATALOGUE, build, ngc, target

TOO_OLD = [("driver", "torch")]


@pytest.mark.parametrize(
    ("gpu", "driver", "version", "expected"),
    [
        ("H100", "535", "0.11.0", ["driver"]),
        ("H100", "570", "0.11.0", []),
        ("H100", None, "0.11.0", []),
        ("A100", "535", "0.11.0", []),
        ("L40S", "535", "0.11.0", []),
        ("H100", "570", "0.19.1", ["driver"]),
        ("H100", "535", "0.8.5.post1", []),
    ],
)
def test_ptx_is_a_warning_only_where_it_is_reached(gpu, driver, version, expected):
    vllm = build("vllm", version)
    assert verdict(torch(f"{vllm.built_for.torch}.0"), vllm, on=target(gpu, driver=driver)) == expected


@pytest.mark.parametrize(("driver", "newest"), [("535", "13.4"), ("550", "13.1")])
def test_each_fix_for_ptx_ends_the_warning(driver, newest):
    stack = torch("2.8.0"), build("vllm", "0.11.0")
    [finding] = findings(*stack, on=target("H100", driver=driver))
    assert f'"cuda-compat>=12.8,<13.{Version(newest).minor + 1}"' in finding.fix and "driver to 570" in finding.fix
    for compat in ("12.8.1", newest):
        assert verdict(*stack, on=target("H100", driver=driver, cuda_compat=Version(compat))) == []
    assert verdict(*stack, on=target("H100", driver=driver, cuda_compat=Version("12.6"))) == ["driver"]


@pytest.mark.parametrize(
    ("gpus", "driver", "works"),
    [
        (["H100"], "535", True),
        (["A100", "T4"], "570.86.15", True),
        (["sm_90"], "550", True),
        (["H100"], "560", False),
        (["H100"], "470", False),
        (["RTX 4090"], "535", False),
        (["H100", "RTX 4090"], "535", False),
    ],
)
def test_compat_works_on_data_centre_gpus_and_listed_branches(gpus, driver, works):
    image = ngc("25.10")
    expected = ["driver"] if works else TOO_OLD
    in_image = findings(image.stack.torch, on=target(*gpus, driver=driver, base=image.reference))
    assert [each.severity for each in in_image] == ["note" if works else "error"]
    assert verdict(torch("2.11.0"), on=target(*gpus, driver=driver, cuda_compat=Version("13.0.2"))) == expected
    assert ("cuda-compat" in findings(torch("2.11.0"), on=target(*gpus, driver=driver))[0].fix) == works


def test_an_image_that_is_not_ngcs_turns_nothing_on():
    image = CATALOGUE.images.find("pytorch/pytorch:2.9.0-cuda13.0-cudnn9-devel")
    assert verdict(image.stack.torch, on=target("H100", driver="535", base=image.reference)) == TOO_OLD


@pytest.mark.parametrize(
    ("gpu", "version", "triton", "variable"),
    [
        ("B300", "2.8.0", "3.4.0", True),
        ("B300", "2.9.0", "3.5.0", False),
        ("B300", "2.9.1", "3.5.1", True),
        ("GB10", "2.9.0", "3.5.0", True),
    ],
)
def test_tritons_ptxas(gpu, version, triton, variable):
    stack, machine = (torch(version), build("triton", triton)), target(gpu, driver="580")
    # A GB10 stands for its architecture here, whatever its processor.
    [finding] = (each for each in findings(*stack, on=machine) if each.code != "platform")
    assert (finding.severity, finding.code, finding.package) == ("warning", "gpu-arch", "triton")
    assert '"torch>=2.10.0"' in finding.fix and ("TRITON_PTXAS_PATH" in finding.fix) == variable
    assert {*verdict(torch("2.10.0"), build("triton", "3.6.0"), on=machine)} <= {"platform"}
    assert verdict(*stack, on=target("B200", driver="580")) == []


@pytest.mark.parametrize(("tag", "numpy_1"), [("23.12", True), ("24.10", True), ("25.08", True), ("25.09", False)])
def test_ngcs_torch_needs_numpy_1(tag, numpy_1):
    own, anywhere = ngc(tag).stack.torch, target()
    assert verdict(own, build("numpy", "2.2.6"), on=anywhere) == [("known-conflict", "torch")] * numpy_1
    assert verdict(own, build("numpy", "1.26.4"), on=anywhere) == []


def test_another_snapshot_of_torch_is_not_taken_for_ngcs():
    assert "numpy" not in {each.dependency for each in CATALOGUE.bounds_of("torch", Version("2.5.0a0+git1234567"))}
    assert "numpy" in {each.dependency for each in CATALOGUE.bounds_of("torch", Version("2.5.0a0+e000cf0ad9.nv24.10"))}


def test_an_images_torch_keeps_to_the_triton_of_its_time():
    own = ngc("24.10").stack.torch
    [finding] = findings(own, build("triton", "3.8.0"))
    assert (finding.severity, finding.fix) == ("warning", 'pip install "triton<3.2"')
    assert verdict(own, build("triton", "3.1.0")) == []
    assert str(CATALOGUE.images.find("pytorch/pytorch:2.5.1-cuda12.4-cudnn9-devel").stack["triton"].version) == "3.1.0"


@pytest.mark.parametrize("follower", ["flashinfer-cubin", "flashinfer-jit-cache"])
def test_flashinfers_packages_have_one_version(follower):
    leaders = torch("2.8.0"), build("flashinfer-python", "0.6.8.post1")
    assert verdict(*leaders) == verdict(*leaders, build(follower, "0.6.8.post1+cu129")) == []
    [finding] = findings(*leaders, build(follower, "0.6.8"))
    assert finding.severity == "error"
    assert finding.fix.split("\n# or\n") == [f'pip install "{follower}==0.6.8.post1"', f"pip uninstall -y {follower}"]


def test_mamba_is_always_told_to_compile_its_kernels():
    assert CATALOGUE.build_env("mamba-ssm", Version("2.3.2.post1"), [90], ())["MAMBA_KEEP_CUDA_BUILD"] == "TRUE"


@pytest.mark.parametrize(
    ("version", "label"), [("2.5.1", "2.2.4+cu12torch2.5cxx11abiFALSE-cp311"), ("2.6.0", None), ("2.0.1", None)]
)
def test_mambas_wheel_stands_in_for_its_sdist_unless_it_was_built_on_a_nightly(version, label):
    wheel = CATALOGUE.wheel_in_place_of_sdist("mamba-ssm", Version("2.2.4"), torch(version), target("H100"))
    assert label in wheel.filename if label else wheel is None


@pytest.mark.parametrize(("gpu", "is_offered"), [("T4", False), ("A100", True)])
def test_no_fix_asks_for_a_release_that_the_gpu_cannot_run(session, gpu, is_offered):
    stack = Stack([Build("transformers", Version("5.4.0")), Build("flash-attn", Version("1.0.9"))])
    target = Target(Version("3.12"), gpus=(session.catalogue.hardware.gpu(gpu),))
    [warning] = audit(stack, target, session.catalogue)
    assert (Require.of("flash-attn>=2.3.3") in warning.fixes) is is_offered
