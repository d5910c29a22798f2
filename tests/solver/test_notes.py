"""A requested package that is held back says why, a warning can be acted on, and their fixes have been tried."""

import pytest

from lockgen import api
from lockgen.solver.explain import trials
from tests.support.cli import run_lockgen
from tests.support.universe import write_spec

H100 = api.Target(python="3.11", glibc="2.35", gpus=["H100"], driver="550")
SLOW = '[[bound]]\npackage = "models"\nversions = "{}"\ndependency = "{}"\nrequires = "{}"\n'
SLOW += 'effect = "is slow"\nseverity = "warning"\n'


def about(package, *requires):
    result = api.solve(requires, H100)
    assert result.ok, result.findings
    [finding] = (each for each in result.findings if each.package == package)
    return finding


@pytest.fixture
def rivals(index):
    """The newest `serve` and the newest `train` disagree on `arrays`, which neither names."""
    for version in "12":
        index.add("arrays", version)
        index.add("images", version, [f"arrays=={version}"])
        index.add("serve", version, [f"images=={version}"])
    index.add("train", "1")
    index.add("tables", "1", ["arrays<2"])


def test_a_hold_through_other_packages_is_named_with_what_the_fix_costs(rivals, index):
    index.add("train", "2", ["arrays<2"])
    note = about("train", "serve", "train")
    assert note.code == "held-back"
    assert "train 2 needs arrays<2, and images 2 needs arrays==2." in note.message
    assert note.fix == 'require "train>=2"; this takes serve back to 1'


def test_a_fix_that_takes_too_long_to_try_is_left_out(rivals, index, monkeypatch):
    index.add("train", "2", ["arrays<2"])
    monkeypatch.setattr(trials, "_MOST_STEPS", 2)
    note = about("train", "serve", "train")
    assert (note.code, note.fix) == ("held-back", None)


def test_a_hold_through_a_package_that_is_not_in_the_stack_is_named(rivals, index):
    index.add("train", "2", ["tables"])
    note = about("train", "serve", "train")
    assert note.code == "held-back"
    assert "arrays<2" in note.message
    assert note.fix == 'require "train>=2"; this takes serve back to 1'


@pytest.mark.parametrize("need", ["arrays<2", "tables"])
def test_why_agrees(lockable, rivals, index, tmp_path, need):
    index.add("train", "2", [need])
    folder = write_spec(tmp_path / "env", "serve", "train")
    run_lockgen("lock", folder)
    assert "arrays<2" in " ".join(run_lockgen("why", folder, "train", "--json").json["held_by"])


def test_a_fix_that_does_not_solve_is_not_shown(rivals, index):
    index.add("train", "2", ["arrays<2"])
    note = about("train", "serve==2", "train")
    assert (note.code, note.fix) == ("held-back", None)


def test_a_hold_by_a_preferred_bound_is_named(world, catalogue_rows):
    catalogue_rows(SLOW.format(">=5", "torch", ">=2.7") + "prefer = true\n")
    note = about("models", "server==2.0", "models")
    assert "models 5.0 is slow without torch>=2.7" in note.message
    assert note.fix == 'require "models>=5.0"'


def test_a_warning_offers_no_fix_that_only_uv_refuses(rivals, index, catalogue_rows):
    index.add("models", "4")
    index.add("models", "5")
    catalogue_rows(SLOW.format(">=5", "arrays", "<2"))
    assert about("models", "serve==2", "models").fix == 'require "models<5"'


def test_a_warning_that_nothing_ends_is_a_note(rivals, index, catalogue_rows):
    index.add("models", "5", ["images==2"])
    catalogue_rows(SLOW.format(">=5", "arrays", "<2"))
    note = about("models", "models")
    assert (note.code, note.severity, note.fix) == ("known-conflict", "note", None)


def test_a_second_solve_makes_no_trial(rivals, index, monkeypatch):
    index.add("train", "2", ["arrays<2"])
    first = about("train", "serve", "train")
    monkeypatch.delattr(trials, "Attempts")
    assert about("train", "serve", "train") == first
