import pytest
from packaging.version import Version

from lockgen.catalogue.catalogue import load_catalogue
from lockgen.diagnose.doctor import doctor
from lockgen.formats.hints import parse_hints
from lockgen.formats.new_spec import described_machine
from lockgen.formats.spec_file import parse_spec
from lockgen.model.errors import BadInput
from lockgen.report.findings import findings_of
from lockgen.scan.machine import TargetHints, complete_target
from tests.support.elves import ALWAYS, LittleEnvironment, extension, torch_files
from tests.support.rocm import stub_tools

CATALOGUE = load_catalogue()
NOTHING = dict.fromkeys(("nvidia_smi", "rocminfo", "amd_smi", "rocm_agent_enumerator", "nvcc"), "")


def rocminfo(*gpus):
    agents = [("AMD Instinct MI300A Accelerator", "AMD Instinct MI300A Accelerator", "CPU")]
    agents += [(arch, name, "GPU") for arch, name in gpus]
    return "ROCk module is loaded\n" + "".join(
        f"*******\nAgent {number}    \n*******\n  Name:      {name}   \n  Marketing Name:     {market}  \n"
        f"  Vendor Name:    AMD\n  Device Type:     {kind}   \n"
        f"  ISA Info:\n    ISA 1\n      Name:    amdgcn-amd-amdhsa--gfx11-generic\n"
        for number, (name, market, kind) in enumerate(agents, 1)
    )


def amd_smi(name, arch=None):
    return f"GPU: 0\n    ASIC:\n        MARKET_NAME: {name}\n" + (
        f"        TARGET_GRAPHICS_VERSION: {arch}\n" * bool(arch)
    )


@pytest.fixture
def tools(tmp_path, monkeypatch):
    for name in ("HSA_OVERRIDE_GFX_VERSION", "ROCM_PATH", "ROCM_HOME", "LD_LIBRARY_PATH"):
        monkeypatch.delenv(name, raising=False)
    return lambda **outputs: stub_tools(tmp_path / "tools", monkeypatch, **NOTHING | outputs)


def detected(**hints):
    target, _ = complete_target(TargetHints(Version("3.11"), **hints), CATALOGUE)
    return [*map(str, target.gpus or ())]


@pytest.mark.parametrize(
    ("text", "arch"),
    [
        ("mi300x", "gfx942"),
        ("AMD Instinct MI250X / MI250", None),
        ("AMD Instinct MI300X VF", "gfx942"),
        ("AMD Radeon RX 7900 XTX", "gfx1100"),
        ("7900xtx", "gfx1100"),
        ("Radeon(TM) PRO W7800 48GB", "gfx1100"),
        ("GFX90A:sramecc+:xnack-", "gfx90a"),
        ("RX 6800M", None),
        ("gfx94", None),
    ],
)
def test_names(text, arch):
    if arch:
        assert CATALOGUE.hardware.gpu(text).arch == arch
    else:
        with pytest.raises(BadInput) as error:
            CATALOGUE.hardware.gpu(text)
        assert "nvidia" not in str(error.value.problems[0].fixes)


def test_a_target_has_one_maker(tmp_path):
    with pytest.raises(BadInput, match="no torch serves both"):
        parse_hints(CATALOGUE, gpus=["MI300X,H100"])
    with pytest.raises(BadInput, match="does not apply to the MI300X"):
        parse_spec('requires = []\n[target]\ngpus = ["MI300X"]\ndriver = "550"\n', tmp_path, CATALOGUE)


@pytest.mark.parametrize(
    ("outputs", "gpus"),
    [
        ({"rocminfo": rocminfo(*[("gfx90a", "AMD Instinct MI210")] * 2)}, ["MI210 (gfx90a)"]),
        ({"rocminfo": rocminfo(("gfx1201", ""), ("gfx1036", "AMD Radeon Graphics"))}, ["gfx1201"]),
        ({"rocminfo": rocminfo(("gfx1151", "AMD Radeon Graphics"))}, ["gfx1151"]),
        ({"rocminfo": rocminfo(("gfx1036", "AMD Radeon Graphics"))}, []),
        ({"rocminfo": rocminfo()}, []),
        ({"rocminfo": "Unable to open /dev/kfd", "amd_smi": amd_smi("MI300A", "gfx942")}, ["MI300A (gfx942)"]),
        ({"amd_smi": amd_smi("AMD Instinct MI300X OAM: 750W SKU")}, ["MI300X (gfx942)"]),
        ({"rocm_agent_enumerator": "gfx000\ngfx90a\ngfx908"}, ["gfx90a", "gfx908"]),
        ({"rocm_agent_enumerator": "gfx1100", "nvidia_smi": "NVIDIA H100, 570.86.15, 9.0"}, ["H100 (sm_90)"]),
    ],
)
def test_detection(tools, outputs, gpus):
    tools(**outputs)
    assert detected() == gpus


def test_an_override_counts_and_a_driver_means_nvidia(tools, monkeypatch):
    tools(amd_smi=amd_smi("Radeon RX 6700 XT", "gfx1031"))
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.0")
    assert detected() == ["gfx1030"]
    assert detected(driver=Version("550")) == []


def test_saved_output_describes_a_node():
    text = "".join(f"3: {line}\r\n" for line in rocminfo(("gfx942", "AMD Instinct MI300X")).splitlines())
    assert [str(gpu) for gpu in described_machine(text, "node.txt", CATALOGUE).gpus] == ["MI300X (gfx942)"]


def diagnosed(session, folder, torch, *needed):
    env = LittleEnvironment(folder)
    files = torch_files(torch, ALWAYS)
    if "rocm" in torch:
        files["torch/version.py"] = f"__version__ = '{torch}'\ncuda = None\nhip = '{torch.partition('rocm')[2]}.1'\n"
    env.add("torch", torch, files)
    if needed:
        env.add("fast", "1.0", {"fast/_C.so": extension(ALWAYS, needed=("libc10.so", *needed))})
    return [each for each in findings_of(doctor(session, env.prefix, import_check=False)) if each.severity == "error"]


def test_doctor(session, tools, tmp_path):
    tools(rocminfo=rocminfo(("gfx1201", "AMD Radeon RX 9070 XT")))
    assert diagnosed(session, tmp_path / "a", "2.7.1+rocm6.3", "libamdhip64.so") == []
    for name, torch in (("b", "2.5.1"), ("c", "2.5.1+rocm6.2")):
        (error,) = diagnosed(session, tmp_path / name, torch)
        assert error.code == "gpu-arch" and "torch==2.7.0+rocm6.3" in error.fix and error.fix.endswith("/rocm6.3")
    (error,) = diagnosed(session, tmp_path / "d", "2.7.1+rocm6.3", "libtorch_cuda.so")
    assert error.code == "cuda-runtime" and "built for CUDA" in error.message and "CUDA" not in error.fix
    tools()
    (error,) = diagnosed(session, tmp_path / "e", "2.5.1", "libc10_hip.so")
    assert error.code == "cuda-runtime" and "built for ROCm" in error.message
