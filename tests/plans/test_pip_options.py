"""What pip and uv refuse, by tool, release and system."""

import subprocess
from datetime import datetime, timezone

import pytest
from pip._internal.commands import create_command
from uv import find_uv_bin

from lockgen.plans.read import pip_options
from lockgen.scan.machine import TargetHints

APT = "RUN apt-get install -y python3-pip\n"


@pytest.fixture
def errors(checked, stack):
    for version in ("22.3", "25.2", "26.3"):
        stack.add("pip", version)

    def run(*args, **options):
        report = checked(*args, import_check=False, **options)
        assert report.status != 3, report.problems
        return " ".join(str(each.cause) for each in report.problems if each.severity == "error")

    return run


def test_the_table_agrees_with_the_real_tools():
    tables = pip_options._TABLES
    known = {*tables["with-value"], *tables["flags"], *tables["synonyms"]} - {"version", *tables["pip-until"]}
    for verb in ("install", "uninstall"):
        real = {option[2:] for option in create_command(verb).parser._long_opt}
        names = known if verb == "install" else known - tables["synonyms"].keys()
        assert {name for name in names if pip_options.takes("pip", verb, name)} == real & names
    for name in tables["only-pip"]:
        done = subprocess.run([find_uv_bin(), "pip", "install", f"--{name}"], capture_output=True, text=True)
        assert f"unexpected argument '--{name}'" in done.stderr


@pytest.mark.parametrize(
    ("plan", "said"),
    [
        ("pip install -y einops", "no option --yes"),
        ("pip install --system einops", "no option --system"),
        ("pip install --reinstall einops", "no option --reinstall"),
        ("pip uninstall -y --no-deps einops", "no option --no-deps"),
        ("uv pip install --system --ignore-installed einops", "no option --ignore-installed"),
        ("uv pip install --system --default-timeout 9 einops", "no option --default-timeout"),
        ("pip install --install-option=x einops", "which 23.1 dropped"),
        ("pip install -U pip\npip install --global-option=x einops", "pip 26.3 has no option --global-option"),
        ("pip install pip==22.3\npip install --only-deps trainer", "came with 26.2"),
        ("pip install --only-deps --no-deps trainer", "together with --no-deps"),
        ("pip install --require-hashes einops", "einops has no hash"),
        ("pip install -r hashed.txt einops", "another requirement"),
        ("pip install --require-hashes -r hashed.txt", ""),
        ("echo einops > made.txt\npip install --require-hashes -r made.txt", ""),
        ("pip install pip==25.2\npip install --no-use-pep517 --global-option=x einops", ""),
        ("pip install --no-cache --force --no-dep --no-build --upgrade --pre einops", ""),
        ("mim install -y einops", ""),
        ("pip install --system einops || pip install einops", ""),
        ("uv pip install --system --no-cache-dir --force-reinstall einops\nuv pip uninstall -y einops", ""),
    ],
)
def test_an_option_is_judged_by_its_tool_and_release(errors, plan, said):
    found = errors(plan, files={"hashed.txt": "ninja==1.0 \\\n  --hash=sha256:0\n"})
    assert said in found and bool(said) == bool(found)


@pytest.mark.parametrize(
    ("dockerfile", "said"),
    [
        (f"FROM ubuntu:24.04\n{APT}RUN pip install einops && ls", "externally managed"),
        ("FROM nvidia/cuda:12.8.0-base-ubuntu24.04\nRUN uv pip install --system einops", "externally managed"),
        (f"FROM ubuntu:22.04\n{APT}RUN pip install --break-system-packages einops", "pip 22.0.2 has no option"),
        (f"FROM ubuntu:22.04\n{APT}RUN pip install -U pip && pip install --break-system-packages einops", ""),
        (f"FROM ubuntu:24.04\n{APT}RUN pip install --break-system-packages einops", ""),
        (f"FROM ubuntu:24.04\nENV PIP_BREAK_SYSTEM_PACKAGES=1\n{APT}RUN pip install einops", ""),
        ("FROM ubuntu:24.04\nRUN pip config set global.break-system-packages true && pip install einops", ""),
        ("FROM debian:bookworm\nRUN rm /usr/lib/python3*/EXTERNALLY-MANAGED && pip install einops", ""),
        ("FROM ubuntu:24.04\nRUN python3 -m venv /v\nENV PATH=/v/bin:$PATH\nRUN pip install einops", ""),
        ("FROM ubuntu:24.04\nENV PATH=/opt/python/bin:$PATH\nRUN pip install einops", ""),
        ("FROM python:3.11-bookworm\nRUN pip install einops", ""),
    ],
)
def test_a_distribution_s_own_pip(errors, dockerfile, said):
    found = errors(dockerfile, "Dockerfile", hints=TargetHints())
    assert said in found and bool(said) == bool(found)


def test_the_options_of_pip_26(checked, stack):
    stack.add("einops", "2.0rc1")
    stack.add("ninja", "2.0rc1")
    script = '# /// script\n# dependencies = [\n#   "ninja",\n# ]\n# ///\nimport ninja\n'
    plan = """
        pip install --only-deps server
        pip install --all-releases einops --only-final ninja einops --requirements-from-script run.py
    """
    report = checked(plan, files={"run.py": script}, import_check=False)
    assert report.status == 0
    versions = {name: str(build.version) for name, build in report.stack.items()}
    assert versions == {"torch": "2.5.1", "einops": "2.0rc1", "ninja": "1.0"}


@pytest.mark.parametrize(
    ("step", "year", "binds"),
    [
        ("pip install ./ext", 2027, False),
        ("pip install -c c.txt ./ext", 2025, False),
        ("pip install --build-constraint c.txt ./ext", 2027, True),
        ("UV_BUILD_CONSTRAINT=c.txt uv pip install --system ./ext", 2027, True),
        ("PIP_CONSTRAINT=c.txt pip install ./ext", 2025, True),
        ("PIP_CONSTRAINT=c.txt pip install ./ext", 2027, True),
        ("pip install pip==26.1\nPIP_CONSTRAINT=c.txt pip install ./ext", 2027, True),
        ("pip install -U pip\nPIP_CONSTRAINT=c.txt pip install ./ext", 2027, False),
    ],
)
def test_build_constraints_bind_the_torch_of_an_isolated_build(checked, stack, step, year, binds):
    for version in ("26.1", "26.2"):
        stack.add("pip", version)
    files = {
        "c.txt": "torch==2.5.1\n",
        "ext/pyproject.toml": '[build-system]\nrequires = ["setuptools", "torch"]\n',
        "ext/setup.py": """
            from setuptools import setup
            from torch.utils.cpp_extension import CUDAExtension
            setup(name="ext", version="1", ext_modules=[CUDAExtension("ext._C", ["a.cu"])])
        """,
    }
    as_of = datetime(year, 6, 1, tzinfo=timezone.utc)
    report = checked(f"pip install torch==2.5.1\n{step}", files=files, as_of=as_of, import_check=False)
    assert report.status == (0 if binds else 1)
    is_assumed = step.startswith("PIP_CONSTRAINT") and year == 2027
    assert any("pip is older than 26.2" in each for each in report.assumptions) == is_assumed
    assert checked("pip install --build-constraint absent.txt einops").status == 3
