import textwrap
from pathlib import Path

import pytest
from packaging.version import Version

from lockgen.plans.check import check
from lockgen.plans.installers import pip
from lockgen.plans.plan import PlanOptions
from lockgen.scan.machine import TargetHints
from tests.support.wheels import LINUX

HINTS = TargetHints(python=Version("3.11"), glibc=Version("2.35"))


@pytest.fixture
def checked(session):
    """Writes a plan and the files beside it, and checks it."""

    def run(text, name="setup.sh", files=None, hints=HINTS, **options):
        for path, content in {name: text, **(files or {})}.items():
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_bytes(textwrap.dedent(content).lstrip("\n").encode())
        return check(session, Path(name), PlanOptions(hints, **options))

    return run


@pytest.fixture
def requests(monkeypatch):
    """(environment, request) of each pip step. The step then does nothing, so no index is needed."""
    seen = []
    monkeypatch.setattr(
        pip, "install", lambda world, environment, request, exact: not seen.append((environment, request))
    )
    return seen


@pytest.fixture
def steps(checked, requests):
    """The requirements of each pip step of a plan that can be read in full."""

    def run(*args, **options):
        requests.clear()
        report = checked(*args, **options)
        assert report.status == 0, report.problems
        return [" ".join(item.word.text for item in request.items) for _, request in requests]

    return run


@pytest.fixture
def stack(index):
    """Real names, which the catalogue knows, with made-up contents. `server` plays vllm."""
    for torch, vision, day in (("2.5.1", "0.20.1", "2024-10-29"), ("2.6.0", "0.21.0", "2025-01-29")):
        index.add("torch", torch, tag=LINUX, uploaded=day)
        index.add("torchvision", vision, [f"torch=={torch}"], tag=LINUX, uploaded=day)
    index.add("trainer", "1.0", ["torch"])
    index.add("server", "1.0", ["torch==2.5.1"])
    index.add("attentive", "1.0", ["flash-attn"])
    index.add_sdist("flash-attn", "2.7.4.post1", ["torch", "einops"])
    for name in ("einops", "setuptools", "wheel", "packaging", "psutil", "ninja"):
        index.add(name, "70.0" if name == "setuptools" else "1.0")
    return index
