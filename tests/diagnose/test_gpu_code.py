"""`doctor` on real fatbins, with an nvidia-smi that describes some machine."""

import subprocess

import pytest

from lockgen.diagnose.doctor import doctor
from lockgen.model.errors import Undecided
from lockgen.report.findings import findings_of
from lockgen.scan import machine
from tests.diagnose.test_doctor import add_torch, env, tool  # noqa: F401
from tests.support.elves import kernel_library, library


@pytest.fixture
def on(session, env, tmp_path, catalogue_rows):  # noqa: F811
    catalogue_rows('[[torch]]\nversion = "2.5.1"\ngpu_archs = [75, 80, 90, 100, 120]')
    add_torch(env)

    def diagnose(gpu, driver, **libraries):
        if libraries:
            env.add("kernels", "1.0", {f"kernels/{name}.so": kernel_library(*held) for name, held in libraries.items()})
        tool(tmp_path / "tools/nvidia-smi", f"NVIDIA {gpu}, {driver}.54.15")
        return findings_of(doctor(session, env.prefix))

    diagnose.env = env
    return diagnose


def verdict(findings):
    return [(each.severity, each.code) for each in findings]


@pytest.mark.parametrize(
    ("gpu", "driver", "held", "expected"),
    [
        ("A100", 535, ["ampere"], []),
        ("L40S", 535, ["ampere"], []),
        ("T4", 535, ["ampere"], [("error", "gpu-arch")]),
        ("H100", 575, ["ampere"], []),
        ("H100", 570, ["ampere"], [("error", "driver")]),
        ("H100", 570, ["ampere", "hopper"], [("warning", "driver")]),
        ("A100", 535, ["ampere", "hopper"], []),
        ("B200", 580, ["hopper"], [("warning", "gpu-arch")]),
        ("B300", 580, ["blackwell"], []),
        ("RTX 5090", 580, ["blackwell"], []),
        ("GB10", 580, ["blackwell"], [("error", "driver")]),
        ("GB10", 595, ["blackwell"], []),
        ("H100", 595, ["blackwell"], [("error", "gpu-arch")]),
    ],
)
def test_the_code_in_the_binary_decides(on, gpu, driver, held, expected):
    # A GB10 stands for its architecture here, whatever its processor.
    assert verdict(each for each in on(gpu, driver, _C=held) if each.code != "platform") == expected


def test_a_library_for_some_gpus_on_purpose_is_no_fault(on):
    assert verdict(on("A100", 535, _C=["ampere"], _flash=["hopper"], _mla=["blackwell"])) == []


def test_of_one_library_for_each_architecture_one_is_enough(on):
    assert verdict(on("H100", 535, ops_sm80=["ampere"], ops_sm90=["hopper"])) == []


def test_a_wheel_of_libraries_alone_is_left_to_its_callers(on):
    on.env.add("nvidia-sparse", "1.0", {"nvidia/sparse/lib/libsparse.so.0": kernel_library("ampere", imports=())})
    on.env.add("arrays", "1.0", {"arrays/_core.abi3.so": kernel_library("ampere", imports=())})
    [finding] = on("T4", 535)
    assert (finding.severity, finding.package) == ("warning", "arrays")
    assert "hold code for compute_80, sm_80" in finding.message


def test_the_binary_goes_before_the_catalogue(on, catalogue_rows):
    catalogue_rows('[[package]]\nname = "kernels"\nlinks_torch = true\ntorch = "2.5"\ngpu_archs = [80]')
    assert verdict(on("H100", 575, _C=["ampere"])) == []
    assert verdict(on("T4", 575)) == [("error", "gpu-arch")]


def compat(on, driver):
    folder = on.env.prefix / "cuda-compat"
    folder.mkdir()
    (folder / f"libcuda.so.{driver}").write_bytes(library(soname="libcuda.so.1"))
    (folder / "libcuda.so.1").symlink_to(f"libcuda.so.{driver}")
    return folder


def test_compat_is_offered_then_found_and_its_fix_ends_the_problem(on, monkeypatch):
    [finding] = on("H100", 535, _C=["ampere"])
    assert 'conda install -c conda-forge "cuda-compat>=12.9,<13.5"' in finding.fix
    assert finding.detail == ("kernels/_C.so",)
    compat(on, "575.57.08")
    script = f'{on("H100", 535)[0].fix.splitlines()[0]}\nprintf %s "$LD_LIBRARY_PATH"'
    monkeypatch.setenv("LD_LIBRARY_PATH", subprocess.check_output(["sh", "-c", script], text=True))
    assert verdict(on("H100", 535)) == []


@pytest.mark.parametrize(
    ("gpu", "driver", "severity", "says"),
    [("H100", 580, "error", "803"), ("RTX 4090", 535, "warning", "804"), ("H100", 555, "warning", "804")],
)
def test_compat_on_the_library_path_where_it_cannot_work(on, monkeypatch, gpu, driver, severity, says):
    folder = compat(on, "575.57.08")
    assert verdict(on(gpu, driver)) == []
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    [finding] = on(gpu, driver)
    assert (finding.severity, finding.fix) == (severity, f"take {folder} off the library path")
    assert says in finding.message


def test_another_ptxas_is_honoured(on, tmp_path, monkeypatch):
    on.env.add("triton", "3.5.1")
    monkeypatch.setenv("TRITON_PTXAS_PATH", str(tmp_path / "ptxas"))
    for release, expected in (("12.8", [("warning", "gpu-arch")]), ("13.0", [])):
        tool(tmp_path / "ptxas", f"Cuda compilation tools, release {release}, V{release}.1")
        assert verdict(on("B300", 580)) == expected


def test_a_silent_nvidia_smi_is_not_taken_for_no_gpu(session, env, tmp_path, monkeypatch):  # noqa: F811
    assert machine.SMI_SECONDS >= 60
    monkeypatch.setattr(machine, "SMI_SECONDS", 0.1)
    (tmp_path / "tools/nvidia-smi").write_text("#!/bin/sh\nexec sleep 60\n")
    with pytest.raises(Undecided, match="nvidia-smi did not answer"):
        machine.complete_target(machine.TargetHints(), session.catalogue)
    assert "nvidia-smi did not answer" in doctor(session, env.prefix).assumptions[0]


def test_kernels_in_a_vendored_library_count_unless_it_is_nvidias(on):
    files = {"fast/_ext.abi3.so": library(), "fast.libs/libfast-6404aef8.so.4": kernel_library("ampere", imports=())}
    on.env.add("fast", "1.0", files | {"fast.libs/libcudnn-74a4c495.so.9": kernel_library("default", imports=())})
    assert verdict(on("H100", 550)) == [("warning", "driver")]
    assert verdict(on("T4", 550)) == [("warning", "gpu-arch")]


def test_a_bundled_library_does_not_stand_in_for_an_extensions_kernels(on):
    files = {"kernels/_C.so": kernel_library("ampere"), "lib/talk.so": kernel_library("default", imports=())}
    on.env.add("kernels", "1.0", files)
    assert verdict(on("T4", 580)) == [("error", "gpu-arch")]


def test_a_package_that_runs_without_its_binary_may_leave_a_gpu_out(on, catalogue_rows):
    catalogue_rows('[[package]]\nname = "kernels"\nlinks_torch = true\nbinary_optional = true')
    assert verdict(on("T4", 535, _C=["ampere"])) == []
