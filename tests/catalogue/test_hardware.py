import pytest
from packaging.version import Version

from lockgen.catalogue.hardware import meets_floor
from lockgen.model.errors import BadInput
from lockgen.report.findings import render
from tests.support.stacks import CATALOGUE


@pytest.mark.parametrize(
    ("text", "name", "arch"),
    [
        ("h100", "H100", 90),
        ("NVIDIA A100-SXM4-80GB", "A100", 80),
        ("NVIDIA H100 80GB HBM3", "H100", 90),
        ("Tesla V100-PCIE-32GB", "V100", 70),
        ("NVIDIA GeForce RTX 2080 Ti", "RTX 2080 Ti", 75),
        ("rtx4090", "RTX 4090", 89),
        (" 5090 ", "RTX 5090", 120),
        ("A10G", "A10G", 86),
        ("A6000", "RTX A6000", 86),
        ("NVIDIA RTX 6000 Ada Generation", "RTX 6000 Ada", 89),
        ("Quadro RTX 6000", "Quadro RTX 6000", 75),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTX PRO 6000 Blackwell", 120),
        ("sm_90a", "sm_90", 90),
        ("SM120", "sm_120", 120),
        ("8.6", "sm_86", 86),
    ],
)
def test_a_gpu_is_known_as_people_and_nvidia_smi_write_it(text, name, arch):
    gpu = CATALOGUE.hardware.gpu(text)
    assert (gpu.name, gpu.arch) == (name, arch)


@pytest.mark.parametrize("text", ["RTX 6000", "A1000", "H2000", "", "A100 H200", "A100,T4"])
def test_an_unknown_or_ambiguous_gpu_is_never_guessed(text):
    with pytest.raises(BadInput):
        CATALOGUE.hardware.gpu(text)


def test_a_misspelt_gpu_gets_a_suggestion():
    with pytest.raises(BadInput) as error:
        CATALOGUE.hardware.gpu("RTX 40900")
    assert "RTX 4090" in render(error.value.problems[0]).fix


@pytest.mark.parametrize(
    ("code", "device", "cuda", "runs"),
    [
        (80, 89, None, True),
        (86, 80, None, False),
        (90, 100, None, False),
        (100, 103, None, True),
        (100, 120, None, False),
        (80, 87, "12.6", False),
        (80, 87, "13.2", True),
        (101, 110, None, True),
    ],
)
def test_machine_code_runs_on_later_minors_of_its_major(code, device, cuda, runs):
    assert CATALOGUE.hardware.runs(code, device, cuda and Version(cuda)) is runs


@pytest.mark.parametrize(
    ("driver", "meets"), [("525", True), ("525.60", True), ("525.60.12", False), ("525.105.17", True), ("520", False)]
)
def test_a_driver_branch_meets_any_floor_within_it(driver, meets):
    assert meets_floor(Version(driver), CATALOGUE.hardware.driver_floor(Version("12.4"))) is meets


def test_what_each_cuda_takes():
    assert CATALOGUE.hardware.driver_floor(Version("14.0")) == Version("580")
    assert CATALOGUE.hardware.driver_floor(Version("10.2")) is None
    newest = [CATALOGUE.hardware.max_gcc(Version(cuda)) for cuda in ("12.3", "12.4", "12.7", "11.6")]
    assert newest == [12, 13, 13, None]
    assert CATALOGUE.hardware.newest_cuda(Version("550")) == Version("12.4")
    asked = [("12.6", 120), ("12.8", 120), ("13.0", 70), ("12.9", 70)]
    assert [CATALOGUE.hardware.compiles(Version(cuda), arch) for cuda, arch in asked] == [False, True, False, True]
