"""uv's project commands, Poetry, PDM and pixi in scripts and Dockerfiles."""

import pytest

from lockgen.report.findings import findings_of
from tests.plans.test_lock_files import flat_lock, project, shell, write

BUILD = "pip install flash-attn --no-build-isolation"
POETRY = '[tool.poetry]\nname = "app"\n[tool.poetry.dependencies]\npython = "^3.10"\ntorch = "~2.5"\n'
PIXI = (
    '[workspace]\nchannels = ["conda-forge"]\n[dependencies]\npython = "3.11.*"\n[pypi-dependencies]\ntorch = "<2.6"\n'
)
EXTRA = '[project.optional-dependencies]\nserve = ["server"]\n'

BROKEN = {
    "uv add": (f"uv sync\nuv {BUILD}\nuv add server\n", {"pyproject.toml": project("trainer")}, "torch-changed", 3),
    "uv run": (
        f"uv sync\nuv {BUILD}\nuv run --extra serve x.py\n",
        {"pyproject.toml": project("trainer", more=EXTRA)},
        "torch-changed",
        3,
    ),
    "uv init": ("uv init\nuv add torch==2.6.0\nuv add flash-attn\n", {}, "torch-missing-at-build", 3),
    "poetry": (
        f"poetry install\npoetry run {BUILD}\npoetry add torch@^2.6\n",
        {"pyproject.toml": POETRY},
        "torch-changed",
        3,
    ),
    "pdm": (
        f"pdm install\n. .venv/bin/activate\n{BUILD}\npdm install -G serve\n",
        {"pyproject.toml": project("trainer", more=EXTRA)},
        "torch-changed",
        4,
    ),
    "pixi's task": (
        f"pixi install\npixi run uv {BUILD}\npixi run up\n",
        {"pixi.toml": f'{PIXI}[tasks]\nup = "uv pip install -U torch"'},
        "torch-changed",
        3,
    ),
    "no project": ("uv sync\n", {}, "unreadable-step", 1),
    "no such extra": ("uv sync --extra x\n", {"pyproject.toml": project("trainer")}, "unreadable-step", 1),
}


def errors_of(report):
    return [(each.code, each.line) for each in report.problems if each.severity == "error"]


@pytest.mark.parametrize(("text", "files", "code", "line"), BROKEN.values(), ids=BROKEN)
def test_a_project_with_no_lock(text, files, code, line, checked, stack):
    assert errors_of(checked(text, files=files, import_check=False)) == [(code, line)]


def test_uv_sync_follows_the_lock(checked, stack):
    write({"pyproject.toml": project("trainer")})
    shell("uv lock --exclude-newer 2024-12-01")
    text = """
        FROM python:3.11
        WORKDIR /app
        COPY pyproject.toml uv.lock ./
        RUN uv sync --frozen --no-install-project
        RUN uv pip install einops
        RUN uv sync --frozen
    """
    report = checked(text, "Dockerfile", import_check=False)
    assert (report.status, {str(each) for each in report.stack.values()}) == (0, {"torch 2.5.1", "trainer 1.0"})
    assert [(each.code, each.line) for each in report.problems] == [("left-out", 6)]

    write({"pyproject.toml": project("trainer", "torch>=2.6")})
    assert errors_of(checked("uv sync --locked\n", import_check=False)) == [("drift", 1)]
    assert str(checked("uv sync\n", import_check=False).stack.torch) == "torch 2.6.0"


def test_a_fault_of_the_lock_is_fixed_in_the_project(checked, stack):
    lock = flat_lock(stack, ["torch==2.5.1", "torchvision==0.21.0"], 'groups = ["main"]')
    files = {"pyproject.toml": f'{POETRY}torchvision = "^0.21 || ^0.22"', "poetry.lock": lock}
    script = "poetry config virtualenvs.create false\npoetry install --no-root\n"
    (found,) = findings_of(checked(script, files=files, import_check=False))
    assert (found.code, found.file, found.line) == ("torch-mismatch", "setup.sh", 2)
    assert "poetry.lock:8: torchvision 0.21.0" in found.detail
    assert found.fix.endswith('\npoetry add "torchvision==0.20.1"')
    assert checked(f"{script}pip install torchvision==0.20.1\n", import_check=False).status == 0


def test_an_export_hands_the_lock_to_pip(checked, stack):
    files = {"pyproject.toml": POETRY, "poetry.lock": flat_lock(stack, ["torch==2.5.1"], 'groups = ["main"]')}
    report = checked("poetry export -o r.txt\npip install -r r.txt\n", files=files, import_check=False)
    assert (report.status, str(report.stack.torch)) == (0, "torch 2.5.1")
