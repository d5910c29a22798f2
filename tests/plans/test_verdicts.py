"""Verdicts, their lines and their fixes, on a loopback index."""

import subprocess
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

import pytest
from packaging.version import Version

from lockgen.report.findings import render
from lockgen.scan.machine import TargetHints
from tests.plans.conftest import HINTS
from tests.support.elves import SINCE_26, extension
from tests.support.wheels import LINUX

FEBRUARY = datetime(2025, 2, 20, tzinfo=timezone.utc)
BUILD = "pip install flash-attn --no-build-isolation"
BROKEN = f"pip install trainer\n{BUILD}\npip install server\n"
RELEASES = "https://github.com/Dao-AILab/flash-attention/releases/download/v2.7.4.post1"
WHEEL = "flash_attn-2.7.4.post1+cu12torch2.5cxx11abiFALSE-cp311-cp311-linux_x86_64.whl"
IMAGE = "FROM nvidia/cuda:12.4.1-devel-ubuntu22.04\n"
MOVED = "torch-changed"
REJECTED = {
    "script": ("setup.sh", BROKEN, MOVED, 3),
    "chain": ("Dockerfile", f"{IMAGE}RUN pip install trainer && \\\n  {BUILD} && \\\n  pip install server\n", MOVED, 4),
    "runs": ("Dockerfile", IMAGE + "".join(f"RUN {line}\n" for line in BROKEN.splitlines()), MOVED, 4),
    "make": ("Makefile", "P=pip\ninstall:\n" + BROKEN.replace("pip", "\t$(P)"), MOVED, 5),
    "readme": ("README.md", f"```\n{BROKEN}```\n", MOVED, 4),
    "wrapper": ("setup.sh", 'run() { "$@"; }\n' + BROKEN.replace("pip", "run pip"), MOVED, 4),
    "one step": ("setup.sh", f"pip install trainer\n{BUILD} server\n", MOVED, 2),
    "prebuilt": ("setup.sh", "pip install torchvision\npip install server\n", MOVED, 2),
    "upgrade": ("setup.sh", f"pip install server\n{BUILD}\npip install -U torch", MOVED, 3),
    "cache": ("setup.sh", f"{BROKEN}pip uninstall -y flash-attn\n{BUILD}\n", "stale-build", 5),
    "uv isolates": (
        "setup.sh",
        "uv venv\nuv pip install torch\nuv pip install flash-attn\n",
        "torch-missing-at-build",
        3,
    ),
    "no torch yet": ("setup.sh", f"{BUILD} server\n", "torch-missing-at-build", 1),
    "wrong wheel": ("setup.sh", f"pip install torch\npip install {RELEASES}/{WHEEL}\n", "torch-mismatch", 2),
    "dependency": ("setup.sh", "pip install torch==2.5.1 attentive\n", "torch-missing-at-build", 1),
    "image's own": (
        "Dockerfile",
        "FROM nvcr.io/nvidia/pytorch:24.05-py3\nRUN pip install server torchvision\n",
        MOVED,
        2,
    ),
    "conda": (
        "environment.yml",
        "channels: [pytorch]\ndependencies:\n- pytorch=2.4.1\n- torchvision\n- pip:\n  - trainer\n  - torch>=2.6\n",
        MOVED,
        7,
    ),
}
BUILT = f"pip install trainer\n{BUILD}\n"
OPS = "from setuptools import setup\nfrom torch.utils.cpp_extension import CUDAExtension\n"
PROJECT = "import os\nfrom setuptools import setup\n{}\nsetup(name='p', version='1', install_requires={})\n"
CONDA = "conda install pytorch=2.4.1 pytorch-cuda=12.1 -c pytorch\n"
NOT_MISSED = {
    "colours": (BUILT + "\x1b[1mpip install server\x1b[0m\n", {}, MOVED, 3),
    "alias": (f"alias add='pip install'\n{BUILT}add server\n", {}, MOVED, 4),
    "launcher": (BUILT + "srun bash -c 'pip install server'\n", {}, MOVED, 3),
    "exported": (f"f() {{ pip install server; }}\nexport -f f\n{BUILT}bash -c f\n", {}, MOVED, 1),
    "on the path": (BUILT + "PATH=$PWD/bin:$PATH\nmore\n", {"bin/more": "#!/bin/sh\npip install server\n"}, MOVED, 2),
    "trap": ("trap 'pip install server' EXIT\n" + BUILT, {}, "unreadable-step", 1),
    "torch removed": (BUILT + "pip uninstall -y torch\n", {}, "torch-missing", 3),
    "downloaded": (BUILT + "pip download server -d w\npip install w/*.whl\n", {}, MOVED, 4),
    "repository": (
        "pip install trainer\npip install --no-build-isolation git+https://git.example/a/ops\npip install server\n",
        {},
        MOVED,
        3,
    ),
    "in place": (
        BROKEN.replace(BUILD, "python setup.py build_ext --inplace"),
        {"setup.py": OPS + "setup(name='p', ext_modules=[CUDAExtension('a', [])])\n"},
        MOVED,
        3,
    ),
    "variable": (
        BUILT + "OLD=1 pip install .\n",
        {"setup.py": PROJECT.format("", "['server'] if os.getenv('OLD') else []")},
        MOVED,
        3,
    ),
    "setup.py's pip": (
        BUILT + "pip install .\n",
        {"setup.py": PROJECT.format("os.system('pip install server')", [])},
        "unreadable-step",
        3,
    ),
    "uv run": (
        "uv venv\n" + BUILT.replace("pip", "uv pip") + "uv run x.py\n",
        {"pyproject.toml": '[project]\nname = "app"\ndependencies = ["server"]\n'},
        MOVED,
        4,
    ),
    "conda update": (f"{CONDA}{BUILD}\nconda update pytorch\n", {}, MOVED, 3),
    "conda's CUDA": (f"{CONDA}{BUILD}\nconda install pytorch-cuda=11.8\n", {}, MOVED, 3),
    "deactivated": (f"conda activate a\n{BUILT}conda activate b\nconda deactivate\npip install server\n", {}, MOVED, 6),
}
PASSING = {
    "fallback": f"pip install server\npip install flash-attn --use-pep517 || {BUILD}\n",
    "made anew": f"python -m venv v\n. v/bin/activate\n{BUILT}rm -r v\npython -m venv v\npip install server\n",
    "asked": f"pip install server\n{BUILD}\npip list | grep -q torch || pip install -U torch\n"
    "pip install -U torchvision torch==$(pip show torch | grep Version | cut -d' ' -f2)\n",
    "conda moves both": f"{CONDA}conda install torchvision\nconda install pytorch-cuda=11.8\n{BUILD}\n",
    "cache removed": f"{BROKEN}pip uninstall -y flash_attn\nrm -rf ~/.cache/pip/*\n{BUILD}\n",
    "other cache": f"{BROKEN}pip uninstall -y flash_attn\n{BUILD} --cache-dir fresh\n",
    "frozen": f"pip install server\n{BUILD}\npip freeze | grep torch > c.txt\npip install -U -c c.txt torchvision\n",
    "synced": BUILT + "echo server | uv pip sync --system -\n",
    "in order": f"pip install server trainer\n{BUILD}\n",
    "kept": f"pip install torch==2.5.1\n{BUILD}\npip install -U trainer\npip install server\n",
    "no deps": BROKEN.replace("server", "server --no-deps"),
    "rebuilt": f"{BROKEN}{BUILD} --force-reinstall --no-deps --no-cache-dir\n",
    "cache purged": f"{BROKEN}pip uninstall -y flash_attn\npip cache purge\n{BUILD}\n",
    "through a bad state": f"wget {RELEASES}/{WHEEL}\npip install flash_attn*.whl\npip install server\n",
    "two environments": BROKEN.replace("pip install server", "python -m venv v\nv/bin/pip install server"),
    "either way": f"if lspci; then pip install server; else pip install trainer; fi\n{BUILD}\n",
}


@pytest.mark.parametrize(("name", "text", "code", "line"), REJECTED.values(), ids=REJECTED)
def test_a_broken_plan_is_rejected_and_its_patch_passes(name, text, code, line, checked, stack):
    report = checked(text, name, as_of=FEBRUARY)
    assert report.status == 1
    assert [(each.code, each.line) for each in report.problems if each.severity == "error"] == [(code, line)]
    assert all(len(each) <= 78 for each in report.problems[0].detail)
    subprocess.run(["git", "apply", "-p0"], input=report.data["patch"], text=True, check=True)
    assert checked(Path(name).read_text(), name, as_of=FEBRUARY).status == 0


@pytest.mark.parametrize("text", PASSING.values(), ids=PASSING)
def test_a_plan_that_ends_well_passes(text, checked, stack):
    report = checked(text, as_of=FEBRUARY)
    assert (report.status, report.problems) == (0, ())
    assert "flash-attn" in report.stack or "server" in report.stack


@pytest.mark.parametrize(("text", "files", "code", "line"), NOT_MISSED.values(), ids=NOT_MISSED)
def test_a_step_in_an_unusual_form_is_not_missed(text, files, code, line, checked, stack):
    report = checked(text, files=files, as_of=FEBRUARY)
    assert [(each.code, each.line) for each in report.problems if each.severity == "error"] == [(code, line)]


def test_an_uncatalogued_wheel_is_checked_by_its_symbols(checked, stack):
    binary = extension(SINCE_26)
    stack.add("kernels", "1.0", ["torch"], tag=LINUX, files={"kernels/_C.so": binary})
    assert checked("pip install kernels\n").problems == ()
    assert checked("pip install server kernels\n").problems[0].code == "torch-mismatch"
    assert [(each.code, each.line) for each in checked("pip install kernels\npip install server\n").problems] == [
        (MOVED, 2)
    ]


def test_the_wheel_cache_is_kept_by_python(checked, stack):
    stack.add("torch", "2.4.1")
    plan = "conda create -n a python=3.11\nconda activate a\npip install torch==2.4.1\n" + BUILD
    plan += "\nconda create -n b python={}\nconda activate b\npip install torch==2.6.0\n" + BUILD
    assert checked(plan.format("3.11"), hints=TargetHints(), as_of=FEBRUARY).problems[0].code == "stale-build"
    assert checked(plan.replace("3.11", "3.10").format("3.11"), hints=TargetHints(), as_of=FEBRUARY).status == 0


@pytest.mark.parametrize(("variable", "status"), [("", 0), ("DS_BUILD_OPS=1", 1)])
def test_a_source_that_compiles_on_request_is_bound_only_then(variable, status, checked, stack):
    stack.add_sdist("deepspeed", "0.15.4", ["torch"])
    assert checked(BROKEN.replace(BUILD, f"{variable} pip install deepspeed --no-build-isolation")).status == status


def test_a_failure_in_a_stage_that_is_drawn_on_ends_the_build(checked, stack):
    plan = f"{IMAGE}RUN {BUILD}\n{IMAGE}RUN pip install server\n"
    assert checked(plan, "Dockerfile").status == 0
    assert [each.line for each in checked(plan + "COPY --from=0 /a /a\n", "Dockerfile").problems] == [2]


def test_a_package_copied_from_another_stage_remembers_its_torch(checked, stack):
    folder = "/usr/lib/python3/dist-packages/"
    plan = f"{IMAGE}RUN pip install trainer && {BUILD}\n{IMAGE}RUN pip install server\n"
    (finding,) = checked(f"{plan}COPY --from=0 {folder}flash_attn* {folder}\n", "Dockerfile").problems
    assert (finding.code, finding.package, finding.line) == ("torch-mismatch", "flash-attn", 2)


def test_inline_code_is_the_plan_only_where_no_block_is(checked, stack):
    assert checked("".join(f"Run `{line}`.\n" for line in BROKEN.splitlines()), "README.md").problems[0].line == 3
    report = checked(f"```\n{BUILT}```\nNever `pip install server`.\n", "README.md")
    assert report.status == 0
    assert any("(line 5)" in text for text in report.assumptions)


def test_a_wheel_that_the_plan_builds_remembers_its_torch(checked, stack):
    build = "pip install torch\npip wheel flash-attn --no-build-isolation --no-deps -w w\n"
    assert checked(build + "pip install w/*.whl\n").status == 0
    (finding,) = checked(build + "pip install server flash-attn --find-links w\n").problems
    assert (finding.code, finding.package, finding.line) == (MOVED, "flash-attn", 3)


def test_an_unknown_images_torch_is_trusted_until_a_step_asks_for_another(checked, stack):
    plan = "FROM team/base:1\nRUN pip install flash-attn\nRUN pip install trainer\n"
    assert checked(plan, "Dockerfile").status == 0
    assert [(each.code, each.line) for each in checked(plan + "RUN pip install server\n", "Dockerfile").problems] == [
        ("unreadable-step", 4)
    ]


def test_a_projects_limited_need_is_settled_first_as_by_pip(checked, stack):
    stack.add("adder", "1.0", ["torch"])
    stack.add("adder", "2.0", ["torch>=2.6"])
    stack.add("server", "0.1")
    project = {"pyproject.toml": '[project]\nname = "p"\nversion = "1"\ndependencies = ["adder", "server<=1"]\n'}
    versions = {name: str(build.version) for name, build in checked("pip install .\n", files=project).stack.items()}
    assert versions == {"adder": "1.0", "p": "1", "server": "1.0", "torch": "2.5.1"}


def test_a_plan_that_names_no_python_gets_one_that_fits(checked, index):
    index.add("old", "1.0", tag="cp38-cp38-manylinux_2_17_x86_64")
    report = checked("pip install old\n", hints=TargetHints())
    assert report.status == 0
    assert any(text.startswith("Python 3.8, since") for text in report.assumptions)


def test_a_clones_requirements_are_read_where_it_is_reachable(checked, stack, tmp_path):
    Path("other").mkdir()
    Path("other/r.txt").write_text("server\n")
    for command in ("init -q", "add .", "-c user.name=a -c user.email=a@b commit -qm a"):
        subprocess.run(["git", "-C", "other", *command.split()], check=True)
    plan = "pip install torchvision\ngit clone {} c\npip install -r c/r.txt\n"
    assert checked(plan.format((tmp_path / "other").as_uri())).problems[0].code == MOVED
    assert checked(plan.format("https://git.example/other")).status == 3


@pytest.mark.parametrize(
    ("step", "status"),
    [
        ("kernels -i https://kernels.example/whl/cu124/torch2.5", 0),
        ("kernels -i https://kernels.example/whl/cu124/torch2.4", 1),
        ("kernels -f https://files.example/kernels/py311_cu124_pyt241/download.html", 1),
        ("xformers==0.0.28 --extra-index-url https://download.pytorch.org/whl/cu124", 0),
    ],
)
def test_another_index_is_checked_by_the_label_in_its_path(step, status, checked, stack):
    stack.add("kernels", "0.1", tag="cp37-cp37m-manylinux_2_17_x86_64")
    report = checked(f"pip install server\npip install {step}\n")
    assert report.status == status, report.problems


def test_a_fix_does_not_undo_the_authors_pins(checked, stack):
    report = checked("pip install torch==2.6.0\npip install kernels -i https://kernels.example/torch2.5\n")
    assert (report.status, report.data["patch"]) == (1, None)
    assert "lockgen import" in render(report.problems[0]).fix


def test_an_sdist_that_hides_its_requirements_is_an_assumption(checked, stack):
    setup = "import subprocess, setuptools\nsetuptools.setup(install_requires=subprocess.check_output('x').split())\n"
    stack.add_sdist("shy", "1.0", files={"setup.py": setup, "PKG-INFO": None})
    report = checked("pip install shy\n")
    assert (report.status, list(report.stack)) == (0, ["shy"])
    assert any("shy 1.0" in text for text in report.assumptions)


def test_the_day_decides(checked, stack):
    assert checked(BROKEN.replace(BUILD, "pip install torchvision"), as_of=FEBRUARY.replace(month=1)).status == 0
    assert checked(BROKEN.replace(BUILD, "pip install torchvision"), as_of=FEBRUARY).status == 1


def test_pip_isolates_from_25_3(checked, stack):
    stack.add("pip", "25.3", uploaded="2025-10-24")
    plan = "pip install server\npip install flash-attn\n"
    assert checked(plan, as_of=FEBRUARY).status == 0
    assert checked("pip install -U pip\n" + plan).problems[0].code == "torch-missing-at-build"


@pytest.mark.parametrize("name", ["Flash_Attn", "attentive"])
def test_a_requirements_file_is_fixed_by_a_second_step(name, checked, stack):
    (finding,) = checked(f"torch==2.5.1\n{name}\n", "requirements.txt").problems
    assert (finding.code, finding.line) == ("torch-missing-at-build", 2)
    assert "no problems found" in render(finding).fix
    assert render(finding).fix.endswith(f"pip install {name} --no-build-isolation")


def test_a_verdict_that_hangs_on_a_condition_is_undecided(checked, stack):
    report = checked(BROKEN.replace("pip install server", "if lspci; then\npip install server\nfi"))
    assert report.status == 3
    assert [(each.code, each.line) for each in report.problems] == [(MOVED, 4), ("unreadable-step", 3)]


def test_an_unreadable_step_may_fix_a_move_but_not_a_failed_install(checked, stack):
    assert checked(BROKEN + "bash more_setup.sh\n").status == 3
    assert checked(f"{BUILD}\nbash more_setup.sh\n").status == 1


def test_a_local_project_is_read_and_a_repository_has_a_substitute(checked, stack):
    setup = "from setuptools import setup\nsetup(name='p', version='1', extras_require={'dev': ['server']})\n"
    plan = "pip install git+https://git.example/org/trainer.git\ncd p && pip install -e '.[dev]'\n"
    report = checked(plan, files={"p/setup.py": setup})
    assert {name: str(build.version) for name, build in report.stack.items()} == {
        "p": "1",
        "server": "1.0",
        "torch": "2.5.1",
        "trainer": "1.0",
    }
    assert any("trainer 1.0 from the index was checked in place of" in text for text in report.assumptions)


def test_a_step_that_changes_nothing_asks_uv_nothing(checked, stack, session, monkeypatch):
    checked("pip install server\n")
    monkeypatch.setattr(session.uv, "run", None)
    assert checked("pip install server\npip install torch\npip install server==1.0 'torch<3'\n").status == 0


@pytest.mark.parametrize("spec", ["pytorch 2.4|2.5", "pytorch=2.4|2.5", "pytorch[version='>=2.4,<2.6']"])
def test_a_conda_spec_is_read_as_conda_reads_it(spec, checked, stack):
    report = checked(f'conda install "{spec}" -c conda-forge\n')
    assert (report.status, report.stack["torch"].version.release[:2]) == (0, (2, 5))


@pytest.mark.parametrize(("variant", "errors"), [("rocm6.2", [("flash-attn", 2)]), ("cu124", [])])
def test_a_cuda_wheel_needs_a_cuda_torch(variant, errors, checked, stack):
    torch = f"pip install torch==2.5.1 --index-url https://download.pytorch.org/whl/{variant}"
    report = checked(f"{torch}\npip install {RELEASES}/{WHEEL}\n")
    assert report.status == len(errors)
    assert [(each.package, each.line) for each in report.problems if each.severity == "error"] == errors


@pytest.mark.parametrize("extension", ["flash-attn", "flash-attn=2.7.4=py311h6fe8c21_0"])
def test_conda_forges_extension_fits_conda_forges_torch(extension, checked, stack):
    report = checked(f"conda install -c conda-forge pytorch=2.5.1=cuda126_py311hd4abd4e_303 {extension}\n")
    assert (report.status, report.problems) == (0, ())
    assert {report.stack[name].origin.channel for name in ("torch", "flash-attn")} == {"conda-forge"}


@pytest.mark.parametrize(
    ("image", "codes"),
    [("12.1.1-devel", []), ("11.8.0-devel", ["toolkit-mismatch"]), ("12.4.1-runtime", ["toolkit-mismatch"])],
)
def test_a_build_needs_an_nvcc_for_its_torch(image, codes, checked, stack):
    plan = f"FROM nvidia/cuda:{image}-ubuntu22.04\nRUN pip install server\nRUN FLASH_ATTENTION_FORCE_BUILD=TRUE {BUILD}"
    assert [each.code for each in checked(plan, "Dockerfile").problems] == codes


@pytest.mark.parametrize(
    ("name", "text", "status"),
    [
        ("setup.sh", "pip install torch==2.11.0", 1),
        ("setup.sh", 'conda install -y "cuda-compat>=13.0,<13.2"\npip install torch==2.11.0', 0),
        ("setup.sh", "conda install -y cuda-compat=12.9\npip install torch==2.11.0", 1),
        (
            "Dockerfile",
            "FROM nvcr.io/nvidia/pytorch:25.10-py3\nRUN python -m venv /v\n"
            "RUN PIP_CONSTRAINT= /v/bin/pip install torch==2.11.0",
            0,
        ),
    ],
)
def test_a_plan_may_bring_the_forward_compatibility_package(checked, index, session, name, text, status):
    index.add("torch", "2.11.0", tag="py3-none-manylinux_2_28_x86_64")
    hints = replace(HINTS, driver=Version("550"), gpus=(session.catalogue.hardware.gpu("H100"),))
    report = checked(text, name, hints=hints)
    assert (report.status, {problem.code for problem in report.problems}) == (status, {"driver"})
