import pytest

from lockgen.plans.check import check
from lockgen.plans.plan import PlanOptions
from lockgen.scan.machine import TargetHints
from tests.support.wheels import LINUX

NGC = "nvcr.io/nvidia/pytorch:25.04-py3"


@pytest.fixture
def numpy(index):
    for version in ("1.26.4", "2.2.6"):
        index.add("numpy", version)


def held(report):
    return [(each.package, each.line) for each in report.problems if each.code == "image-constraint"]


@pytest.mark.parametrize(
    ("image", "steps", "warned"),
    [
        (NGC, "RUN pip install numpy==2.2.6", True),
        (f"{NGC} AS base\nFROM base", "RUN pip install numpy==2.2.6", True),
        (NGC, "RUN pip install numpy", False),
        (NGC, "RUN PIP_CONSTRAINT= pip install numpy==2.2.6", False),
        (NGC, "RUN sed -i '/numpy/d' /etc/pip/constraint.txt && pip install numpy==2.2.6", False),
        (NGC, "RUN uv pip install --system numpy==2.2.6", False),
        (NGC.replace("04", "02"), "RUN pip install numpy==2.2.6", False),
    ],
)
def test_pip_meets_the_images_constraint_file(checked, numpy, image, steps, warned):
    text = f"FROM {image}\n{steps}\n"
    report = checked(text, "Dockerfile", hints=TargetHints(), import_check=False)
    assert held(report) == [("numpy", text.count("\n"))] * warned and not report.undecided


def test_so_does_a_script_that_runs_in_the_image(session, numpy, tmp_path):
    (plan := tmp_path / "setup.sh").write_text("pip install numpy==2.2.6\n")
    assert held(check(session, plan, PlanOptions(TargetHints(base=NGC), import_check=False))) == [("numpy", 1)]


def test_recorded_pins_bind(checked, numpy, catalogue_rows):
    catalogue_rows(f'[[image]]\nreference = "{NGC}"\nconstraints = ["numpy==1.26.4"]\n')
    report = checked(
        f"FROM {NGC}\nRUN pip install numpy==2.2.6\n", "Dockerfile", hints=TargetHints(), import_check=False
    )
    assert [each.code for each in report.problems] == ["no-solution"]


def test_a_rocm_folder_gives_its_own_last_torch_and_companions(checked, stack):
    stack.add("torchaudio", "2.5.1", ["torch==2.5.1"], tag=LINUX)
    stack.add("torchaudio", "2.11.0", tag=LINUX)
    report = checked("pip install torch torchaudio --index-url https://download.pytorch.org/whl/rocm6.2\n")
    assert not report.problems
    assert {str(report.stack[name].version) for name in ("torch", "torchaudio")} == {"2.5.1+rocm6.2"}


def test_a_rocm_plan_is_not_imported_as_a_cuda_one(lockgen, stack, tmp_path):
    (tmp_path / "setup.sh").write_text("pip install torch --index-url https://download.pytorch.org/whl/rocm6.2\n")
    result = lockgen("import", "setup.sh", "amd", "--python", "3.11", status=2)
    assert "--gpu MI300X" in result.text and not (tmp_path / "envs/amd").exists()
