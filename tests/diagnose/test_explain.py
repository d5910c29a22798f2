import re
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lockgen.catalogue.catalogue import load_catalogue
from lockgen.diagnose.logs.explain import explain
from lockgen.model.causes import rules
from lockgen.model.errors import BadInput
from lockgen.report.findings import findings_of
from lockgen.runtime.settings import Settings
from lockgen.session import Session

SITE = "/opt/env/lib/python3.11/site-packages"
FLASH = f"ImportError: {SITE}/flash_attn_2_cuda.cpython-311-x86_64-linux-gnu.so: undefined symbol: "
SINCE_26 = "_ZNK3c1011StorageImpl27throw_data_ptr_access_errorEv"
ONLY_21_22 = "_ZN3c104cuda9SetDeviceEi"
OLD_ABI = "_ZN3c105ErrorC2ENS_14SourceLocationESs"
NEW_ABI = "_ZN3c105ErrorC2ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
TRACEBACK = f"""Traceback (most recent call last):
  File "{SITE}/flash_attn/flash_attn_interface.py", line 15, in <module>
    import flash_attn_2_cuda as flash_attn_gpu
{FLASH}{SINCE_26}
"""


def frame(path):
    return f'Traceback (most recent call last):\n  File "{SITE}/{path}", line 3, in <module>\n    load()\n'


@pytest.fixture(scope="module")
def causes(tmp_path_factory):
    """Against an index that has nothing."""
    session = Session(Settings(tmp_path_factory.mktemp("cache"), registries_only=True))
    session.once("index URL", lambda: tmp_path_factory.mktemp("index").as_uri())
    session.once("catalogue", load_catalogue)

    def run(text):
        report = explain(session, text)
        return [] if report.undecided else list(findings_of(report))

    return run


@pytest.mark.parametrize(
    ("log", "code", "package", "says"),
    [
        (TRACEBACK, "torch-mismatch", "flash-attn", "throw_data_ptr_access_error() const, which torch 2.6 to"),
        (f"{FLASH}{ONLY_21_22}\ntorch: 2.3.0\nflash-attn: 2.5.7", "torch-mismatch", "flash-attn", "torch2.3cxx11abiF"),
        (f"{FLASH}{SINCE_26}\ntorch 2.7.1", "torch-mismatch", "flash-attn", "another torch was imported"),
        (f"{FLASH}{SINCE_26[:-9]}...", "torch-mismatch", "flash-attn", "torch 2.6 to"),
        (f"{FLASH}_ZN3c107NoSuch5thingEv", "torch-mismatch", "flash-attn", "no torch release"),
        (f"{FLASH}{SINCE_26}\nFROM nvcr.io/nvidia/pytorch:24.05-py3", "torch-mismatch", "flash-attn", "24.05"),
        (f"{FLASH}{SINCE_26}\ntorch 2.5.0a0+872d972e41.nv24.8", "torch-mismatch", "flash-attn", "24.08"),
        (f"{FLASH}{ONLY_21_22}\ntorch 2.1.0+cpu", "cuda-runtime", "flash-attn", "CPU-only"),
        (f"{FLASH}{OLD_ABI}", "cxx11-abi", "flash-attn", "compiled with the old C++ ABI"),
        (f"{FLASH}{NEW_ABI}\ntorch==2.6.0\nflash_attn==2.8.3", "cxx11-abi", "flash-attn", "2.7.4.post1"),
        (
            f"{FLASH}{OLD_ABI}\nPyTorch version: 2.6.0\nCUDA used to build PyTorch: 12.6",
            "cxx11-abi",
            "flash-attn",
            "cxx11abiTRUE",
        ),
        (
            f"OSError: {SITE}/torchtext/lib/libtorchtext.so: undefined symbol: _ZN5torch3jit17parseSchemaOrNameERKSs\n"
            "Name: torch\nVersion: 2.5.1",
            "torch-mismatch",
            "torchtext",
            "The text has torch 2.5.1",
        ),
        (f"ImportError: /src/srv/vllm/_C.abi3.so: undefined symbol: {SINCE_26}", "torch-mismatch", "vllm", "2.6"),
        (f"ImportError: /src/my_ops/_C.so: undefined symbol: {SINCE_26}", "torch-mismatch", "my-ops", "2.6"),
        (f"{SITE}/selective_scan_cuda.so: undefined symbol: {ONLY_21_22}", "torch-mismatch", "mamba-ssm", "2.1 to 2.2"),
        (f"{SITE}/torch/lib/libtorch_python.so: undefined symbol: {SINCE_26}", "library-shadowed", "torch", "two"),
        (f"{SITE}/torch/lib/libtorch_cuda.so: undefined symbol: ncclCommRegister", "library-shadowed", "torch", "nccl"),
        (
            f"OSError: {SITE}/nvidia/cublas/lib/libcublas.so.11: symbol cublasLtGetStatusString version "
            "libcublasLt.so.11 not defined in file libcublasLt.so.11 with link time reference",
            "library-shadowed",
            "torch",
            "libcublasLt",
        ),
        (f"{SITE}/vllm/_C.abi3.so: undefined symbol: cuTensorMapEncodeTiled", "driver", "vllm", "too old"),
        (f"{SITE}/torch/lib/libtorch_cpu.so: undefined symbol: iJIT_NotifyEvent", "known-conflict", "mkl", "2024.1"),
        (
            frame("vllm/platforms/cuda.py") + "ImportError: libcudart.so.13: cannot open shared object file: No such "
            "file or directory\ntorch  2.11.0+cu126",
            "cuda-runtime",
            "vllm",
            "2.11.0+cu126 (CUDA 12.6)",
        ),
        (
            frame("torchaudio/_extension/utils.py") + f'  File "{SITE}/torch/_ops.py", line 9, in load_library\n'
            "OSError: libtorch_cuda.so: cannot open shared object file",
            "cuda-runtime",
            "torchaudio",
            "another variant",
        ),
        (frame("torch/__init__.py") + "libcudnn.so.9: cannot open shared object file", "cuda-runtime", "torch", "twin"),
        (
            frame("mmcv/ops.py") + "libtorch_cuda_cu.so: cannot open shared object file",
            "torch-mismatch",
            "mmcv",
            "1.13",
        ),
        (frame("vllm/x.py") + "libcuda.so.1: cannot open shared object file", "driver", "vllm", "no NVIDIA driver"),
        (
            f"/lib/libc.so.6: version `GLIBC_2.32' not found (required by {SITE}/flash_attn_2_cuda.so)\nUbuntu 20.04",
            "glibc",
            "flash-attn",
            "2.7.4.post1",
        ),
        (f"libstdc++.so.6: version `GLIBCXX_3.4.32' not found (required by {SITE}/x/_C.so)", "glibc", "x", "3.4.32"),
        ("The NVIDIA driver on your system is too old (found version 11040).", "driver", "torch", "11.4"),
        ("CUDA driver version is insufficient for CUDA runtime version\ntorch 2.11.0", "driver", "torch", "580"),
        ("B200 with CUDA capability sm_100 is not compatible with the current PyTorch", "gpu-arch", "torch", "sm_100"),
        (
            frame("mamba_ssm/ops.py") + "CUDA error: no kernel image is available for execution\nGPU 0: Tesla P100",
            "gpu-arch",
            "mamba-ssm",
            "sm_60",
        ),
        ("RuntimeError: FlashAttention only supports Ampere GPUs or newer.", "gpu-arch", "flash-attn", "sm_80"),
        (
            "RuntimeError: operator torchvision::nms does not exist\n[pip3] torch==2.5.1\n[pip3] torchvision==0.21.0",
            "torch-mismatch",
            "torchvision",
            "torchvision==0.20.1",
        ),
        (
            "xFormers can't load C++/CUDA extensions. xFormers was built for:\n"
            "    PyTorch 2.6.0+cu124 with CUDA 1204 (you have 2.5.1+cu124)",
            "torch-mismatch",
            "xformers",
            "but torch 2.5.1+cu124",
        ),
        (
            "Detected that PyTorch and torchvision were compiled with different CUDA major versions. PyTorch has "
            "CUDA Version=12.1 and torchvision has CUDA Version=11.8.",
            "cuda-runtime",
            "torchvision",
            "11.8",
        ),
        (
            "  x Failed to build `mamba-ssm==2.2.4`\n      ModuleNotFoundError: No module named 'torch'",
            "torch-missing-at-build",
            "mamba-ssm",
            "--no-build-isolation mamba-ssm",
        ),
        (
            "Building wheel for causal_conv1d (setup.py)\nRuntimeError:\nThe detected CUDA version (11.8) mismatches "
            "the version that was used to compile\nPyTorch (12.1).",
            "toolkit-mismatch",
            "causal-conv1d",
            "CUDA 12.1 toolkit",
        ),
        (
            "Collecting flash-attn\nOSError: CUDA_HOME environment variable is not set",
            "toolkit-mismatch",
            "flash-attn",
            "",
        ),
        (
            f"{FLASH}{ONLY_21_22}\n>>> torch.__version__\n'2.5.1+cu124'",
            "torch-mismatch",
            "flash-attn",
            "has torch 2.5.1",
        ),
        (f"{FLASH}{SINCE_26}\nvllm took torch 2.6.0 to 2.5.1", "torch-mismatch", "flash-attn", "has torch 2.5.1"),
        (f"{FLASH}{SINCE_26}\nin /envs/torch2.1/bin\nngc 23.12 should do", "torch-mismatch", "flash-attn", "an older"),
        (f"{FLASH}c10::cuda::SetDevice(int)", "torch-mismatch", "flash-attn", "torch 2.1 to 2.2 exports"),
        (f"{FLASH}c10::Error::Error(c10::SourceLocation, std::string)", "cxx11-abi", "flash-attn", "old C++ ABI"),
        (f"I get `{FLASH}` again", "torch-mismatch", "flash-attn", "leaves out"),
        (f"{FLASH}_ZSt28__throw_bad_array_new_lengthv", "glibc", "flash-attn", "libstdc++"),
        (f"{FLASH}_PyThreadState_UncheckedGet", "python-mismatch", "flash-attn", "another Python"),
        (f"{SITE}/my_ops-1.0-py3.11.egg/fast.so: undefined symbol: {SINCE_26}", "torch-mismatch", "my-ops", "2.6"),
        (f"/u/torch_extensions/py311/adam/adam.so: undefined symbol: {SINCE_26}", "stale-build", "adam", "rm -r /u/"),
        (
            f"{SITE}/vllm/_C.abi3.so: undefined symbol: {SINCE_26}\nvllm==0.8.5\ntorch==2.5.1\n"
            "AttributeError: '_OpNamespace' '_C' object has no attribute 'rms_norm'",
            "torch-mismatch",
            "vllm",
            'pip install "torch==2.6.*"',
        ),
        ("ModuleNotFoundError: No module named 'flash_attn_2_cuda'", "missing-binary", "flash-attn", "without its"),
        (
            "Could not find the bitsandbytes CUDA binary at /x/libbitsandbytes_cuda128.so",
            "cuda-runtime",
            "bitsandbytes",
            "",
        ),
        ("Unable to load any of {libcudnn_cnn.so.9.1.0, libcudnn_cnn.so}", "cuda-runtime", None, "cuDNN 9"),
        ("Requires Flash-Attention version >=2.7.1,<=2.7.4 but got 2.8.2.", "known-conflict", "xformers", "<=2.7.4'"),
        (
            "ERROR: mamba_ssm-2.2.4+cu12-cp310-cp310-linux_x86_64.whl is not a supported wheel on this platform.",
            "python-mismatch",
            "mamba-ssm",
            "cp310",
        ),
        (
            frame("torchao/dtypes.py") + f'  File "{SITE}/torch/__init__.py", line 9, in __getattr__\n'
            "AttributeError: module 'torch' has no attribute 'int1'",
            "known-conflict",
            "torchao",
            "torch.int1",
        ),
        ("_ARRAY_API not found\ncompiled using NumPy 1.x cannot be run in", "known-conflict", "numpy", "numpy<2"),
        ("ModuleNotFoundError: No module named 'pkg_resources'", "known-conflict", "setuptools", "<82"),
        (
            frame("peft/model.py") + "ImportError: cannot import name 'HybridCache' from 'transformers'",
            "known-conflict",
            "peft",
            "<5",
        ),
        (
            "TypeError: argument of type 'NoneType' is not iterable\ntransformers==4.52.4\ntorch==2.4.1",
            "known-conflict",
            "transformers",
            "torch>=2.5",
        ),
    ],
    ids=lambda value: re.sub(r"\W+", "-", str(value))[-30:],
)
def test_each_log_has_its_one_cause(causes, log, code, package, says):
    (finding,) = causes(log)
    assert (finding.code, finding.package, finding.severity) == (code, package, "error")
    assert finding.fix
    assert says in f"{finding.message} {finding.fix}"


@pytest.mark.parametrize(
    "log",
    [
        "KeyError: 'learning_rate'",
        "  File \"train.py\", line 1, in <module>\nAttributeError: module 'torch' has no attribute 'tensr'",
        "ModuleNotFoundError: No module named 'flash_attn'",
        "torch.OutOfMemoryError: CUDA out of memory.\ntorch 2.5.1\nflash-attn 2.8.3",
        "TypeError: argument of type 'NoneType' is not iterable",
        "  File \"train.py\", line 1, in <module>\nModuleNotFoundError: No module named 'torch'",
        f"ImportError: {SITE}/lxml/etree.so: undefined symbol: xmlFree",
        "ImportError: libGL.so.1: cannot open shared object file",
        "ImportError: libcurl.so.4: cannot open shared object file",
        f"ImportError: {SITE}/pycurl.so: undefined symbol: curl_easy_init",
    ],
)
def test_what_it_does_not_know_stays_unknown(causes, log):
    assert causes(log) == []


def hard_wrapped(width):
    return "\n".join(line[at : at + width] for line in TRACEBACK.splitlines() for at in range(0, len(line), width))


@pytest.mark.parametrize(
    "pasted",
    [
        TRACEBACK.replace("\n", "\r\n"),
        "".join(f"[rank{rank}]: {line}\n" for line in TRACEBACK.splitlines() for rank in range(8)),
        "".join(f"\x1b[36m(Worker pid={rank})\x1b[0m {line}\n" for rank in range(2) for line in TRACEBACK.splitlines()),
        TRACEBACK.replace(SINCE_26, f"\x1b[1;31m{SINCE_26}\x1b[0m").replace("symbol:", "^[[0msymbol:"),
        "".join(f"> #7 12.34 {line}\n" for line in TRACEBACK.splitlines()),
        repr(TRACEBACK),
        "\n".join(textwrap.fill(line, 50, break_long_words=False) for line in TRACEBACK.splitlines()),
        TRACEBACK.replace("27throw_data", "27throw\n_data"),
        *map(hard_wrapped, range(60, 125, 7)),
        f"# undefined symbol: {SINCE_26[:30]}\n\nHello!\n```\n{TRACEBACK}```\nSame: `undefined symbol: {SINCE_26}`",
    ],
    ids=lambda _: "",
)
def test_a_paste_reads_as_the_clean_log(causes, pasted):
    (clean,), (finding,) = causes(TRACEBACK), causes(pasted)
    assert (finding.message, finding.package, finding.detail) == (clean.message, clean.package, clean.detail)


def test_what_is_advised_or_removed_is_not_what_is_installed(causes):
    thread = (
        "Found existing installation: torch 2.6.0\nvllm 0.8.0 requires torch==2.6.0\n"
        f"Successfully installed pytorch-lightning-2.4.0 torch-2.5.1 vllm-0.7.2\n{TRACEBACK}"
        "Did you try torch 2.4.0? It works for me."
    )
    (finding,) = causes(thread)
    assert "The text has torch 2.5.1." in finding.message


@pytest.mark.parametrize(
    ("log", "cause", "fix"),
    [
        ("operator torchvision::nms does not exist\ntorch==2.5.1\ntorchvision==0.21.0", rules.OtherTorch, "0.20.1"),
        (
            "operator torchvision::nms does not exist\ntorch==2.7.0+cpu\ntorchvision==0.22.0",
            rules.OtherAccelerator,
            "+cpu",
        ),
        ("The driver on your system is too old\ntorch==2.11.0\nDriver Version: 550.54", rules.OldDriver, "+cu128"),
        ("no kernel image is available\nRTX 5090\ntorch==2.6.0", rules.NoKernels, "torch==2.7"),
        ("cannot import name 'BUFSIZE' from 'numpy'\ndeepspeed==0.14.0\nnumpy==2.0.0", rules.BrokenBound, "numpy<2"),
        (
            "Installed CUDA version 11.8 does not match the version torch was compiled with 12.1",
            rules.OtherNvcc,
            "CUDA 12.1 toolkit",
        ),
        (
            "version `GLIBC_2.32' not found (required by /flash_attn_2_cuda.so)\nflash-attn==2.8.0\nUbuntu 20.04",
            rules.OldGlibc,
            "2.7.4.post1",
        ),
    ],
)
def test_the_rules_give_the_cause_where_the_text_gives_the_versions(session, log, cause, fix):
    report = explain(session, log)
    assert [(type(each.cause), each.severity) for each in report.problems] == [(cause, "error")]
    assert fix in findings_of(report)[0].fix


def test_a_users_own_pattern_is_used(session, tmp_path):
    (file := tmp_path / "own.toml").write_text(
        '[[log]]\nname = "own"\npatterns = "kernels of (?P<package>[a-z]+) failed"\ncode = "missing-binary"\n'
        'message = "{package} has no kernels."\nfix = "make -C {package}"\n'
    )
    session.once("catalogue", lambda: load_catalogue([file]))
    (finding,) = findings_of(explain(session, "kernels of ops failed"))
    assert (finding.message, finding.fix) == ("ops has no kernels.", "make -C ops")


def test_separate_causes_are_each_reported_in_order(causes):
    findings = causes(f"The NVIDIA driver on your system is too old (found version 12020)\n{TRACEBACK * 3}")
    assert [(finding.code, finding.line) for finding in findings] == [("driver", 1), ("torch-mismatch", 5)]


def test_a_summary_of_the_loaders_error_is_no_second_cause(causes):
    log = f"{SITE}/xformers/_C.so: undefined symbol: {SINCE_26}\nxFormers can't load C++/CUDA extensions."
    assert [finding.detail for finding in causes(log)] == [(f"undefined symbol: {SINCE_26}",)]


def test_every_pattern_uses_only_words_that_it_can_fill():
    for row in load_catalogue().log_patterns:
        used = set(re.findall(r"{(\w+)}", f"{row.message} {row.fix} {row.alternative}"))
        used -= {"package", "subject", "stack", "file", "gpu", "here", "pin"}
        assert all(used <= re.compile(pattern).groupindex.keys() for pattern in row.patterns), row


PIECES = [
    *(FLASH, SINCE_26, OLD_ABI, "_Z", "_ZN3c10", "undefined symbol: ", "torch ", "2.", "99", "0", "+cu", "a0", ".dev1"),
    *("\n", " ", "/", ".so", "libcudart.so.", ": cannot open shared object file", "flash-attn==", "pytorch:23.11"),
    *("version `GLIBC_2.0' not found", " (required by ", "driver on your system is too old (found version 0000)"),
    *("with CUDA capability sm_00 is not compatible with the current PyTorch", "no kernel image is available", ".whl"),
    *("which is of cuda capability 0.0", "Could not load this library: ", "site-packages/", "İ", "{0}", "&#0;"),
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_any_text_gives_findings_with_fixes_or_none(causes, pieces):
    assert all(finding.message and finding.fix for finding in causes("x" + "".join(pieces)))


def test_no_text_is_bad_input(causes):
    with pytest.raises(BadInput):
        causes(" \n")


def test_the_command_reads_a_file_or_stdin(lockgen, tmp_path):
    (tmp_path / "my job.log").write_bytes(b"\xef\xbb\xbf\xff\n" + TRACEBACK.encode())
    (error,) = lockgen("explain", "my job.log", "--json", status=1).errors
    assert (error["file"], error["line"]) == ("my job.log", 5)
    assert "does not know" in lockgen("explain", stdin="KeyError: 1", status=3).stdout
    assert "gone.log" in lockgen("explain", "gone.log", status=2).stderr
