"""`check` on other tools' lock files and projects."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version
from uv import find_uv_bin

from lockgen.cli.annotations import annotation
from lockgen.lockfiles.contents import Parts
from lockgen.lockfiles.reading import LockFile
from lockgen.model.errors import BadInput
from lockgen.model.markers import applies
from lockgen.model.target import Target
from lockgen.plans.check import check
from lockgen.plans.plan import PlanOptions
from lockgen.report.findings import findings_of
from lockgen.scan.libraries.contents import Contents
from lockgen.scan.machine import TargetHints
from tests.support.wheels import LINUX, make_wheel

HINTS = TargetHints(python=Version("3.11"), glibc=Version("2.35"))
CUDNN = "nvidia-cudnn-cu12==9.1.0.70; platform_system == 'Linux'"
WORKSPACE = """
    [project]
    name = "app"
    version = "1"
    requires-python = ">=3.10"
    dependencies = [
        "forked<2; python_version < '3.12'", "forked>=2; python_version >= '3.12'", "member[more]",
        "elsewhere @ {url}", "win; sys_platform == 'win32'",
    ]
    [project.optional-dependencies]
    old = ["torch==2.5.1", "trainer"]
    new = ["torch==2.6.0", "trainer"]
    [dependency-groups]
    dev = ["einops"]
    docs = ["ninja"]
    [tool.uv]
    conflicts = [[{{ extra = "old" }}, {{ extra = "new" }}]]
    workspace.members = ["member"]
    sources.member.workspace = true
"""
MEMBER = (
    '[project]\nname = "member"\nversion = "1"\ndependencies = ["psutil"]\noptional-dependencies.more = ["wheel"]\n'
)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text).lstrip("\n"))


def project(*requires, more=""):
    return (
        f'[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = {list(requires)}\n{more}'
    )


def shell(script):
    """With the real uv, which installs nothing."""
    env = {"UV_PYTHON": sys.executable, "UV_PYTHON_DOWNLOADS": "never", "UV_NO_SYNC": "1", "UV_NO_CACHE": "1"}
    env["PATH"] = f"{Path(find_uv_bin()).parent}:{os.environ['PATH']}"
    done = subprocess.run(["bash", "-ec", script], env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def line_at(finding):
    return Path(finding.file).read_text().split("\n")[finding.line - 1]


@pytest.fixture
def errors(session):
    def run(name, import_check=False, **parts):
        report = check(session, Path(name), PlanOptions(HINTS, import_check=import_check, parts=Parts(**parts)))
        assert report.status != 3, findings_of(report)
        return [each for each in findings_of(report) if each.severity == "error"]

    return run


@pytest.fixture
def audio(stack):
    """As on the real index, torchcodec does not say which torch it is for."""
    stack.add("torchcodec", "0.1.1", tag=LINUX)
    stack.add("torchcodec", "0.2.1", tag=LINUX)
    return stack


def file_of(index, name, version):
    return next(each for each in index.projects[name].values() if f"-{version}" in each["filename"])


def test_a_uv_lock_gives_what_uv_exports(stack, session):
    for name, version in (("forked", "1.0"), ("forked", "2.0"), ("win", "1.0")):
        stack.add(name, version)
    filename, wheel = make_wheel("elsewhere", "1.0", ["packaging"])
    write(
        {
            "pyproject.toml": WORKSPACE.format(url=stack.put(f"/other/{filename}", wheel)),
            "member/pyproject.toml": MEMBER,
        }
    )
    shell("uv lock")
    lock = LockFile.at(Path("uv.lock"))
    for flags, parts in {
        "": Parts(),
        "--extra old --group docs": Parts(("old",), ("docs",)),
        "--extra new --no-dev": Parts(("new",), without_groups=("dev",)),
        "--only-group docs": Parts(groups=("docs",), main=False, default_groups=False),
        "--package member": Parts(members=("member",)),
    }.items():
        exported = shell(f"uv export --frozen --no-hashes --no-header --no-annotate --no-emit-workspace {flags}")
        for target in (Target(Version("3.11")), Target(Version("3.12"))):
            theirs = (each for each in map(Requirement, exported.splitlines()) if applies(each, target))
            ours = lock.contents(session, target, parts).entries
            assert {f"{name}=={each.version}" for name, each in ours.items() if name != "member"} == {
                f"{each.name}{each.specifier or '==1.0'}" for each in theirs
            }
    with pytest.raises(BadInput, match="the extra new and the extra old conflict"):
        lock.contents(session, target, Parts(("old", "new")))
    with pytest.raises(BadInput, match="has no extra olde"):
        lock.contents(session, target, Parts(("olde",)))


def test_the_fix_for_a_uv_lock_works_with_uv(audio, errors):
    write({"pyproject.toml": project("torch==2.5.1", more='[dependency-groups]\ndev = ["torchcodec"]')})
    (bare,) = errors("pyproject.toml")
    assert (bare.code, line_at(bare)) == ("torch-mismatch", 'dev = ["torchcodec"]')
    shell("uv lock; uv export -o pylock.toml")
    (found,), (exported,) = errors("uv.lock"), errors("pylock.toml")
    assert line_at(found) == line_at(exported) == 'name = "torchcodec"'
    assert annotation(found).startswith(f"::error file=uv.lock,line={found.line},")
    assert 'uv add --group dev "torchcodec' in found.fix
    shell(found.fix)
    assert errors("uv.lock") == errors("pyproject.toml") == []


def test_an_override_is_changed_where_adding_would_do_nothing(audio, errors):
    audio.add("player", "1.0", ["torchcodec"])
    write(
        {"pyproject.toml": project("torch==2.5.1", "player", more='[tool.uv]\noverride-dependencies = ["torchcodec"]')}
    )
    shell("uv lock")
    (found,) = errors("uv.lock")
    assert found.detail == ("torchcodec 0.2.1 comes with player",)
    assert "make the override for torchcodec" in found.fix and found.fix.endswith("\nuv lock")


def test_imports_are_checked_and_a_compiled_source_needs_no_cython(index, errors):
    index.add("lib", "1.0", files={"lib/__init__.py": "gone = 1\n"})
    index.add("lib", "2.0", uploaded="2025-01-01")
    index.add("user", "1.0", ["lib"], files={"user/__init__.py": "from lib import gone\n"})
    compiled = {"fast/__init__.py": "import fast.core\n", "fast/core.py": "import cython\n", "fast/core.abi3.so": ""}
    index.add("fast", "1.0", tag=LINUX, files=compiled)
    write({"pyproject.toml": project("user", "fast")})
    shell("uv lock")
    (found,) = errors("uv.lock", import_check=True)
    assert (found.code, found.package, found.fix.split("\n")[-1]) == ("missing-name", "user", 'uv add "lib<2.0"')


def test_a_source_that_needs_torch_is_built_as_the_project_says(stack, errors):
    write({"pyproject.toml": project("torch==2.5.1", "flash-attn")})
    (found,) = errors("pyproject.toml")
    assert found.code == "torch-missing-at-build"
    setting = found.fix.split("\n")[2].lstrip("# ")
    write(
        {"pyproject.toml": project("torch==2.5.1", "flash-attn", more=f"[tool.uv.extra-build-dependencies]\n{setting}")}
    )
    assert errors("pyproject.toml") == []


def flat_lock(index, pins, each=""):
    files = ((name, version, file_of(index, name, version)) for name, version in (pin.split("==") for pin in pins))
    tables = (
        f'[[package]]\nname = "{name}"\nversion = "{version}"\n{each}\n'
        f'files = [{{file = "{file["filename"]}", hash = "sha256:{file["hashes"]["sha256"]}"}}]\n'
        for name, version, file in files
    )
    return "\n".join([*tables, "[metadata]\n"])


@pytest.mark.parametrize(
    ("name", "each", "command"),
    [
        ("poetry.lock", "", "poetry add"),
        ("poetry.lock", 'groups = ["main"]', "poetry add"),
        ("pdm.lock", 'groups = ["default"]', "pdm add"),
    ],
)
def test_a_torch_without_its_cuda_wheels(name, each, command, index, errors):
    index.add("torch", "2.5.1", [CUDNN], tag=LINUX)
    index.add("nvidia-cudnn-cu12", "9.1.0.70", tag=LINUX)
    write({name: flat_lock(index, ["torch==2.5.1"], each)})
    (found,) = errors(name)
    assert (found.code, line_at(found)) == ("cuda-runtime", 'name = "torch"')
    assert found.fix.endswith(f'{command} "{CUDNN}"')
    write({name: flat_lock(index, ["torch==2.5.1", "nvidia-cudnn-cu12==9.1.0.70"], each)})
    assert errors(name) == []


def test_poetrys_markers_choose_among_extras(audio, errors):
    marked = "groups = [\"main\"]\nmarkers = '{}'".format
    lock = flat_lock(audio, ["torch==2.5.1"], marked('extra == "old"')).removesuffix("[metadata]\n")
    lock += flat_lock(audio, ["torch==2.6.0"], marked('extra != "old"')).removesuffix("[metadata]\n")
    write(
        {
            "poetry.lock": lock
            + flat_lock(audio, ["torchcodec==0.2.1"], 'groups = ["main"]')
            + '[extras]\nold = ["torch"]'
        }
    )
    assert errors("poetry.lock") == []
    assert [each.package for each in errors("poetry.lock", extras=("old",))] == ["torchcodec"]


def test_a_conda_package_out_of_range_is_fixed_on_condas_side(index, errors):
    index.add("torch", "2.2.2", ["numpy"], tag=LINUX)
    python, numpy = (
        f"https://conda.example.org/c/linux-64/{name}-h0_0.conda" for name in ("python-3.11.9", "numpy-2.1.0")
    )
    wheel = file_of(index, "torch", "2.2.2")["url"]
    packages = [{"conda": python}, {"conda": numpy}, {"pypi": wheel}]
    details = [{}, {"depends": ["python"]}, {"name": "torch", "version": "2.2.2", "requires_dist": ["numpy"]}]
    environments = {"default": {"channels": [], "packages": {"linux-64": packages}}}
    listed = [each | more for each, more in zip(packages, details, strict=True)]
    write({"pixi.lock": json.dumps({"version": 6, "environments": environments, "packages": listed})})
    (found,) = errors("pixi.lock")
    assert 'pixi add "numpy<2"' in found.fix and "comes with" not in str(found)


def test_a_wheel_on_top_of_condas_torch(audio, errors):
    channel = "https://conda.example.org/pytorch/linux-64"
    conda = {"python": ("3.11.9", "h0_0"), "pytorch": ("2.5.1", "py3.11_cuda12.4_cudnn9_0")}
    urls = {name: f"{channel}/{name}-{version}-{build}.conda" for name, (version, build) in conda.items()}
    wheel = file_of(audio, "torchcodec", "0.2.1")
    pixi = f"""
        version: 6
        environments:
          default:
            channels: []
            packages:
              linux-64:
              - conda: {urls["python"]}
          gpu:
            channels: []
            packages:
              linux-64:
              - conda: {urls["python"]}
              - conda: {urls["pytorch"]}
              - pypi: {wheel["url"]}
        packages:
        - conda: {urls["python"]}
        - conda: {urls["pytorch"]}
          depends:
          - python >=3.11
        - pypi: {wheel["url"]}
          name: torchcodec
          version: 0.2.1
    """
    rows = [(name, conda[name][0], "conda", url, "python: '*'") for name, url in urls.items()]
    rows.append(("torchcodec", "0.2.1", "pip", wheel["url"], ""))
    entry = "- name: {}\n  version: {}\n  manager: {}\n  platform: linux-64\n  url: {}\n  dependencies: {{{}}}\n".format
    listed = "".join(entry(*row) for row in rows)
    write({"pixi.lock": pixi, "conda-lock.yml": f"version: 1\nmetadata:\n  platforms: [linux-64]\npackage:\n{listed}"})
    assert errors("pixi.lock") == []
    (found,), (other,) = errors("pixi.lock", environment="gpu"), errors("conda-lock.yml")
    assert (found.code, line_at(found)) == ("torch-mismatch", f"- pypi: {wheel['url']}")
    assert (other.code, line_at(other)) == ("torch-mismatch", "- name: torchcodec")
    assert "\npixi add --pypi " in found.fix and other.fix.endswith("\nconda-lock lock")


def test_an_unreachable_wheel_goes_by_its_name(stack, session):
    filename, wheel = make_wheel("flash-attn", "2.7.4.post1+cu12torch2.6cxx11abiFALSE", ["torch"], tag=LINUX)
    write({"pyproject.toml": project("torch==2.5.1", f"flash-attn @ {stack.put(f'/gone/{filename}', wheel)}")})
    shell("uv lock")
    stack.fail("/gone/", 404)
    report = check(session, Path("uv.lock"), PlanOptions(HINTS, import_check=False))
    assert [(each.code, each.package) for each in report.problems] == [("torch-mismatch", "flash-attn")]
    assert any("File names and the catalogue stand in for flash-attn" in each for each in report.assumptions)


@pytest.mark.parametrize("name", ["uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "pixi.lock", "conda-lock.yml"])
def test_a_damaged_lock_is_bad_input(name, session):
    for text in ("", "<<<<<<< HEAD\nversion = 1\n", "version = 1\npackage = [1]\n[metadata]\n"):
        write({name: text})
        with pytest.raises(BadInput):
            check(session, Path(name), PlanOptions(HINTS))


def test_a_cuda_binary_with_a_twin_for_the_cpu_is_optional():
    both = Contents(dict.fromkeys(["llm/lib/cuda/libllm.so", "llm/lib/avx2/libllm.so"], ""))
    only = Contents(dict.fromkeys(["llm/lib/cuda/kernels.so", "llm/lib/core.so"], ""))
    assert (both.has_cpu_twins, only.has_cpu_twins) == (True, False)


def test_a_locked_folder_that_is_empty_is_named(session, stack):
    write(
        {
            "pyproject.toml": project("member", more='[tool.uv.sources]\nmember.path = "ops"'),
            "ops/pyproject.toml": MEMBER,
        }
    )
    shell("uv lock")
    Path("ops/pyproject.toml").unlink()
    assert (
        "ops holds no project here, and was not read."
        in check(session, Path("uv.lock"), PlanOptions(HINTS)).assumptions
    )


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("pyproject.toml", project().replace('"app"', '""'), "'' is not a valid project name"),
        (
            "conda-lock.yml",
            "metadata: {platforms: [linux-64]}\npackage:\n- {name: a, version: 1, manager: Conda, platform: linux-64}",
            "the manager of a is 'Conda'",
        ),
    ],
)
def test_a_value_that_its_tool_would_refuse_is_named(session, name, text, said):
    write({name: text})
    with pytest.raises(BadInput, match=said):
        check(session, Path(name), PlanOptions(HINTS))
