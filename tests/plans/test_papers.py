"""`import` on an old repository: its plan, its date, its dumps, its code and `--relax`."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest
import tomli
from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.model.errors import BadInput
from lockgen.model.origin import PYTORCH_INDEX_URL
from lockgen.model.spec import Spec
from lockgen.model.target import Gpu, Target
from lockgen.plans.importing import torches
from lockgen.plans.importing.convert import ImportOptions, import_plan
from lockgen.plans.importing.draft import SpecDraft, SpecEntry
from lockgen.plans.importing.finding import likely_plans
from lockgen.plans.importing.own_imports import own_imports
from lockgen.plans.importing.reading import read_plan
from lockgen.plans.plan import PlanOptions
from lockgen.report.findings import findings_of
from lockgen.scan.machine import TargetHints
from tests.support.catalogue import shipped_catalogue_once  # noqa: F401
from tests.support.channel import ToyChannel
from tests.support.imports import publish, publish_hub
from tests.support.repositories import commit, write_files
from tests.support.wheels import LINUX, make_wheel

REPO = Path("repo")
A100, H100 = Gpu("A100", 80), Gpu("H100", 90)
PYTHON = Version("{}.{}".format(*sys.version_info))
INSTALLS = "pip install einops\n"
ENVIRONMENT = "dependencies:\n  - pip:\n    - einops\n"
EXTENSION = """
from setuptools import setup
from torch.utils.cpp_extension import CUDAExtension
setup(name="splat", ext_modules=[CUDAExtension("splat._C", ["a.cu"])])
"""


@pytest.fixture
def channel(server, monkeypatch):
    channel = ToyChannel(server)
    for name, version in (("python", f"{PYTHON}.0"), ("pip", "1"), ("libstdcxx-ng", "1"), ("gxx_linux-64", "11.4")):
        channel.add(name, version, uploaded="2020-01-01")
    for library in ("cublas", "curand", "cusolver", "cusparse"):
        channel.add(f"lib{library}-dev", "12.1")
    channel.add_compilers(["12.1"])
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.root)


@pytest.fixture
def old(index, monkeypatch):
    """Publishes three torches, and commits files on a given day."""
    for torch, vision, day in (
        ("1.12.1", "0.13.1", "2022-08-05"),
        ("1.13.1", "0.14.1", "2022-12-15"),
        ("2.1.2", "0.16.2", "2023-12-14"),
    ):
        index.add("torch", torch, tag=LINUX, uploaded=day)
        index.add("torchvision", vision, [f"torch=={torch}"], tag=LINUX, uploaded=day)
    publish(index, "einops", {"1.0": ("", "2022-01-01"), "2.0": ("", "2023-10-01")})
    for name in ("setuptools", "wheel", "ninja"):
        index.add(name, "65.0", uploaded="2022-01-01")

    def commit_on(day, files):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"{day}T12:00:00Z")
        commit(REPO, files)

    return commit_on


@pytest.fixture
def imported(session, channel):
    def run(*, gpu=A100, status=0, name="new", import_check=False, **choices):
        hints = TargetHints(python=PYTHON, gpus=(gpu,), driver=Version("550"), glibc=Version("2.35"))
        options = PlanOptions(hints, import_check=import_check)
        report = import_plan(session, REPO, name, options, ImportOptions(**choices))
        run.said = "\n".join(f"{each.code}: {each.message} {each.fix}" for each in findings_of(report))
        assert report.status == status, run.said
        run.spec = tomli.loads(Path(report.data["file"]).read_text())
        run.versions = {name: str(build.version) for name, build in report.stack.items()}
        return report

    return run


@pytest.mark.parametrize(
    ("files", "plan"),
    [
        ({"README.md": "pip install -r requirements.txt", "requirements.txt": "a"}, "README.md"),
        ({"README.md": "pip install ./ops", "requirements.txt": "a"}, "README.md"),
        ({"README.md": "pip install ours", "requirements.txt": "a", "setup.py": "setup()"}, "requirements.txt"),
        ({"environment.yml": ENVIRONMENT, "environment_export.yml": ENVIRONMENT, "a.yml": "b: 1"}, "environment.yml"),
        ({"install.sh": INSTALLS, "requirements.txt": "a", "Dockerfile": INSTALLS}, "install.sh"),
        ({"requirements-dev.txt": "a", "pyproject.toml": "[project]"}, "pyproject.toml"),
        ({"pyproject.toml": "[tool.black]", "setup.sh": "wget x", "docker/Dockerfile": INSTALLS}, "docker/Dockerfile"),
    ],
)
def test_the_likeliest_plan(files, plan):
    assert likely_plans(write_files(REPO, files))[0] == REPO / plan


def test_a_folder_without_a_plan_says_what_was_looked_for():
    with pytest.raises(BadInput, match=r"environment\.yml"):
        likely_plans(write_files(REPO, {"README.md": "Code soon."}))


def test_the_date_is_that_of_the_last_change_to_what_installs(session, old):
    readme = "```\npip install -r requirements.txt\n```\n"
    old("2022-03-01", {"README.md": readme, "requirements.txt": "einops<3"})
    old("2022-09-01", {"requirements.txt": "einops"})
    old("2024-05-01", {"README.md": f"{readme}Accepted!", "train.py": ""})
    then, now = (read_plan(session, REPO, PlanOptions(), dated=dated) for dated in (True, False))
    assert (f"{then.day:%F}", then.environment.stack["einops"].version) == ("2022-09-01", Version("1.0"))
    assert then.environment.target.python_minor == "3.9"
    assert (now.day, now.environment.stack["einops"].version) == (None, Version("2.0"))


def test_the_date_does_not_turn_a_repository_into_a_release(session, old, tmp_path):
    commit(tmp_path / "einops", {"pyproject.toml": '[project]\nname = "einops"\nversion = "9"\n'})
    old("2022-09-01", {"requirements.txt": f"git+file://{tmp_path}/einops"})
    (asked,) = read_plan(session, REPO, PlanOptions(), dated=True).environment.requested
    assert not asked.unreachable


def test_an_unreadable_guide_gives_way_to_the_project(session, old):
    project = '[project]\nname = "ours"\nversion = "1"\ndependencies = ["einops"]\n'
    write_files(REPO, {"README.md": "```\npip install -e . $(choose)\n```", "pyproject.toml": project})
    read = read_plan(session, REPO, PlanOptions(), dated=True)
    assert set(read.environment.stack) == {"ours", "einops"}
    (said,) = read.assumptions
    assert said.startswith(
        "The plan is repo/pyproject.toml. repo/README.md could not be read in full (repo/README.md:2: "
    )


@pytest.mark.parametrize(
    "code",
    ["run <pre/>{}</pre> ", "<code>{}</code>", '<pre lang="sh"><code>\n$ {}\n</code></pre>', "<pre>cd .\n{}\n</pre>"],
)
def test_a_guide_may_mark_its_commands_in_html(session, old, code):
    write_files(REPO, {"README.md": code.format("pip install 'einops&lt;2'")})
    assert read_plan(session, REPO, PlanOptions(), dated=True).environment.stack["einops"].version == Version("1.0")


def test_an_unread_repository_is_not_given_a_guessed_name(old, imported, tmp_path):
    url = f"git+file://{tmp_path}/einops"
    write_files(REPO, {"requirements.txt": url})
    imported(status=3)
    assert imported.spec["requires"] == [url]


def test_a_pin_with_a_label_implies_the_one_without(old, imported):
    script = f"pip install torch==1.12.1+cu113 -i {PYTORCH_INDEX_URL}/cu113\npip install torch==1.12.1"
    write_files(REPO, {"setup.sh": script})
    imported(relax=True)
    assert "in place of torch==1.12.1+cu113," in imported.said and ",==" not in imported.said


def test_a_later_pin_and_the_codes_imports_move_the_date_and_nothing_else(old, index, imported):
    index.add("late", "1.0", uploaded="2023-11-01")
    index.add("pyyaml", "6.0", files={"yaml/__init__.py": ""}, uploaded="2023-12-01")
    code = "import os, einops, yaml, mystery, helper\ntry:\n    import wandb\nexcept ImportError: pass\n"
    old("2023-06-01", {"requirements.txt": "einops\nlate==1.0", "train.py": code, "lib/helper.py": ""})
    assert imported(import_check=True).data["as_of"] == "2023-12-01"
    assert imported.versions == {"einops": "1.0", "late": "1.0", "pyyaml": "6.0"}
    assert "nothing here installs: mystery (train.py:1)." in imported.said


def test_an_optional_module_of_torch_counts_as_the_package_behind_it(session):
    write_files(REPO, {"train.py": "from torch.utils import tensorboard", "lib/tensorboard.py": ""})
    assert [each.provider for each in own_imports(REPO, session.catalogue)] == ["torch", "tensorboard"]


def test_relax_is_named_by_the_refusal_and_moves_torch_with_its_companions(old, imported):
    plan = "conda install pytorch==1.12.1 torchvision==0.13.1 cudatoolkit=11.6 -c pytorch\npip install einops\n"
    old("2023-06-01", {"install.sh": plan})
    imported(gpu=H100, status=3)
    assert imported.spec["requires"][0] == "torch==1.12.1+cu116"
    assert "--relax, which moves torch from 1.12.1+cu116 to 2.1.2" in imported.said
    moved = imported(gpu=H100, relax=True).data["moved"]
    assert [(each["name"], each["new"]) for each in moved] == [("torch", "2.1.2"), ("torchvision", "0.16.2")]
    assert imported.versions["einops"] == "1.0"
    with pytest.raises(BadInput, match="exists already"):
        imported(gpu=H100, relax=True)


def test_a_spec_that_was_edited_is_not_replaced(old, imported):
    old("2023-06-01", {"requirements.txt": "lost @ git+https://git.example/lost.git"})
    spec = Path(imported(status=3).data["file"])
    spec.write_text(spec.read_text().replace("requires", "# mine\nrequires"))
    with pytest.raises(BadInput, match="exists already"):
        imported()


def test_a_torch_that_no_pin_holds_moves_without_the_flag(old, imported):
    old("2023-06-01", {"requirements.txt": "torchvision\neinops"})
    imported(gpu=H100)
    assert imported.versions == {"torch": "2.1.2", "torchvision": "0.16.2", "einops": "1.0"}


@pytest.mark.parametrize(("is_free", "python"), [(True, "3.8"), (False, None)])
def test_python_moves_with_torch_unless_it_was_given(session, index, is_free, python):
    index.add("torch", "1.12.1", tag="cp37-cp37m-manylinux1_x86_64")
    index.add("torch", "2.1.2", tag="cp38-cp38-manylinux1_x86_64")
    draft = SpecDraft(Spec(Target(Version("3.7"), gpus=(H100,))), (SpecEntry(Requirement("torch==1.12.1")),))
    moved = torches.fitting(session, replace(draft, python_is_free=is_free), Version("1.12.1"), relax=True)
    assert (moved and moved.spec.target.python_minor) == python


def test_another_build_of_the_same_release_is_the_smaller_move(old, index, imported, monkeypatch):
    monkeypatch.setenv("LOCKGEN_MIRROR", f"https://download.pytorch.org/whl={index.root}/whl")
    filename, wheel = make_wheel("torch", "1.12.1+cu113", tag=LINUX)
    link = f'<a href="{index.put(f"/whl/{filename}", wheel)}">{filename}</a>'
    index.put("/whl/cu113/torch/", link.encode(), {"Content-Type": "text/html"})
    old("2023-06-01", {"requirements.txt": "torch==1.12.1"})
    imported(relax=True)
    assert imported.versions == {"torch": "1.12.1+cu113"}


def test_a_cuda_11_extension_takes_a_named_toolkit_or_a_newer_torch(old, imported):
    old("2023-06-01", {"install.sh": "pip install torch==1.13.1\npip install ./splat\n", "splat/setup.py": EXTENSION})
    imported(status=1)
    assert "toolkit-mismatch" in imported.said and "moves torch from 1.13.1 to 2.1.2" in imported.said
    assert "--cuda-home" in imported.said
    assert imported(cuda_home="/opt/cuda-11.7").stack["splat"].compiled
    assert imported.spec["build"] == {"splat": {"env": {"CUDA_HOME": "/opt/cuda-11.7"}}}
    assert imported.versions["torch"] == "1.13.1"


def test_a_freeze_is_read_for_its_intent(old, index, imported):
    index.add("trainer", "1.0", ["einops>=2", "helper"])
    publish(index, "helper", {"1.0": "", "2.0": ""})
    index.add("certifi", "1.0")
    lines = "torch==2.1.2 nvidia-nccl-cu12==2.0 pkg_resources==0.0.0 gone==1.0 trainer==1.0 einops==1.0 helper==1.0"
    write_files(REPO, {"requirements.txt": "\n".join([*lines.split(), "certifi @ file:///croot/certifi_1/work"])})
    imported(relax=True)
    assert imported.spec["requires"] == ["torch==2.1.2", "trainer==1.0", "certifi"]
    assert imported.spec["constraints"] == ["helper==1.0"]
    assert "since trainer requires einops>=2" in imported.said and "does not have: gone==1.0" in imported.said


@pytest.mark.parametrize("name", ["environment.yml", "requirements.txt"])
def test_a_conda_export_comes_from_the_index(old, index, imported, name):
    for package, version in (("torch-geometric", "2.3.0"), ("pyg", "1.0"), ("xxhash", "2.0.2"), ("ffmpeg", "4.3")):
        index.add(package, version)
    lines = [
        *("ca-certificates=2023.1=h06_0", "ffmpeg=4.3=hf4_0", "pyg=2.3.0=py39_torch_2.1", "pytorch-cuda=11.8=h7_5"),
        *("python-xxhash=2.0.2=py39h5_1", "pytorch=2.1.2=py3.9_cuda11.8_cudnn8_0"),
    ]
    as_yaml = "".join(f"  - {line}\n" for line in (*lines, "pip:\n    - einops==1.0"))
    listed = "\n".join(["# platform: linux-64", *lines, "einops=1.0=pypi_0"])
    write_files(REPO, {name: f"dependencies:\n{as_yaml}" if name.endswith("yml") else listed})
    imported()
    assert imported.spec["requires"] == ["xxhash==2.0.2", "torch-geometric==2.3.0", "torch==2.1.2", "einops==1.0"]
    assert "conda" not in imported.spec


def test_a_namesake_is_refused_and_relax_takes_the_one_meant(index, imported):
    index.add("pyg", "1.0")
    index.add("torch-geometric", "2.3.0")
    write_files(REPO, {"requirements.txt": "pyg"})
    imported(status=1)
    assert imported.said.startswith("wrong-package") and "--relax" in imported.said
    imported(relax=True)
    assert imported.versions == {"torch-geometric": "2.3.0"}


@pytest.mark.parametrize("relax", [False, True])
def test_relax_moves_a_pin_whose_module_the_code_cannot_import(index, imported, relax):
    publish_hub(index)
    for year, (version, source) in enumerate({"1.0": "", "2.0": "from hub import stream"}.items(), 2001):
        index.add("rl", version, ["hub"], uploaded=f"{year}-01-01", files={"rl/__init__.py": "", "rl/fit.py": source})
    write_files(REPO, {"requirements.txt": "hub==5.0\nrl==2.0", "train.py": "import rl.fit"})
    imported(import_check=True, relax=relax)
    assert imported.versions == {"hub": "5.0", "rl": "1.0" if relax else "2.0"}
    assert ("--relax, which moves rl from 2.0 to 1.0" in imported.said) != relax


def test_an_open_python_is_one_that_condas_torch_has(session, index):
    index.add("torch", "1.8.1", tag="cp39-cp39-manylinux1_x86_64")
    write_files(REPO, {"environment.yml": "dependencies: [python>=3.8, pytorch=1.8.1]"})
    assert read_plan(session, REPO, PlanOptions(), dated=True).environment.target.python_minor == "3.9"


@pytest.mark.parametrize(("first", "installed"), [("pip install einops", "einops"), ("python run.py", "ninja")])
def test_other_ways_in_a_guide_count_only_if_it_has_no_first(session, old, first, installed):
    guide = f"## Start\n```\n{first}\n```\n## Other ways of using it\n### With Ninja\n```\npip install ninja\n```"
    write_files(REPO, {"README.md": guide})
    assert set(read_plan(session, REPO, PlanOptions(), dated=True).environment.stack) == {installed}


def test_a_download_of_data_is_named_as_left_out(old, imported):
    write_files(REPO, {"setup.sh": f"{INSTALLS}python -m spacy download en_core_web_sm"})
    assert imported().data["left_out"] == ["repo/setup.sh:2: python -m spacy download en_core_web_sm"]


@pytest.mark.parametrize(("repository", "requires"), [("CLIP", ["einops", "openai-clip"]), ("ours", ["einops"])])
def test_a_namesake_is_no_stand_in(old, index, imported, tmp_path, repository, requires):
    index.add("clip", "0.2.0")
    index.add("openai-clip", "1.0.1")
    write_files(REPO, {"requirements.txt": f"einops\n-e git+file://{tmp_path}/{repository}.git@main#egg=clip"})
    imported(stand_ins=True)
    assert imported.spec["requires"] == requires
