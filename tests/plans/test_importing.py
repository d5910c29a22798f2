"""`import` never writes over someone else's spec."""

from pathlib import Path

import pytest

from lockgen.model.errors import LockgenError
from lockgen.plans.importing.convert import import_plan
from lockgen.plans.plan import Plan, PlanOptions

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
