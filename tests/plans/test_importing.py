"""`import` never writes over someone else's spec, and counts the repository's own code."""

from pathlib import Path

import pytest

from lockgen.model.errors import LockgenError
from lockgen.plans.importing.convert import import_plan
from lockgen.plans.plan import Plan, PlanOptions
from tests.support.imports import publish, publish_hub
from tests.support.repositories import write_files

SPEC = Path("envs/new/env.toml")
THEIRS = 'requires = ["theirs"]\n'


def write_theirs():
    SPEC.parent.mkdir(parents=True)
    SPEC.write_text(THEIRS)


@pytest.mark.parametrize(("when", "status"), [("before", 2), ("during the replay", 3)])
def test_a_spec_is_not_overwritten(when, status, session, stack, monkeypatch):
    Path("setup.sh").write_text("pip install einops\n")
    replay = Plan.first_replays
    if when == "before":
        write_theirs()
    else:
        monkeypatch.setattr(Plan, "first_replays", lambda plan: write_theirs() or replay(plan))
    with pytest.raises(LockgenError) as caught:
        import_plan(session, Path("setup.sh"), "new", PlanOptions())
    assert caught.value.status == status
    assert {path: path.read_text() for path in SPEC.parent.iterdir()} == {SPEC: THEIRS}


@pytest.mark.parametrize(
    ("install", "code", "hub", "finding"),
    [
        ("hub", "from hub import fetch", "5.0", "held-back"),
        ("user", "from hub import fetch", "5.0", "held-back"),
        ("hub==9.0", "from hub import fetch", "9.0", "missing-name"),
        ("hub", "import absent\nfrom hub import stream", "10.0", None),
    ],
)
def test_the_code_of_the_repository_bounds_the_lock(lockgen, index, install, code, hub, finding):
    publish_hub(index)
    publish(index, "user", {"1.0": ""}, ["hub"])
    write_files(Path("repo"), {".git/HEAD": "", "tools/setup.sh": f"pip install {install}\n", "src/train.py": code})
    result = lockgen("import", "repo/tools/setup.sh", "new", "--json")
    assert result.versions["hub"] == hub
    told = [each["code"] for each in result.json["findings"] if "train.py:1 imports hub.fetch" in each["message"]]
    assert told == ([finding] if finding else [])
    assert ("hub<6.0" in SPEC.read_text()) == (finding == "held-back")
    lockgen("lock", "new", "--check")
