"""constraints, overrides, [groups], [allow] and --dry-run."""

import pytest
import tomli
import yaml
from packaging.requirements import Requirement

from lockgen.formats.lock_format import read_lock
from lockgen.formats.spec_edit import add_requirements
from tests.support.imports import publish
from tests.support.universe import TARGET, write_spec

pytestmark = pytest.mark.usefixtures("lockable")


def spec_with(folder, *requires, top="", more=""):
    file = write_spec(folder, *requires, more=more) / "env.toml"
    file.write_text(top + "\n" + file.read_text())
    return folder


@pytest.fixture
def solve(lockgen):
    return lambda *words, status=0: lockgen("solve", *words, *TARGET, "--no-import-check", "--json", status=status)


def test_a_constraint_binds_and_adds_nothing(solve):
    result = solve(
        "server", "--constraint", "torch<2.6", "--constraint", "kernels==1.0", "--constraint", "unheard-of<2"
    )
    assert result.versions == {"server": "1.0", "torch": "2.5.1", "models": "4.0"}
    assert solve("server==2.0", "--constraint", "models<5").versions["models"] == "4.0"
    for bound in ("torch<2.6", "models<4"):
        (error,) = solve("server==2.0", "--constraint", bound, status=1).errors
        assert f"the spec's constraint needs {bound.partition('<')[0]}" in error["message"]


def test_an_override_replaces_what_is_declared_and_the_audit_still_runs(solve, index):
    index.add("tight", "1.0", ["models==4.0", "junk", "more; extra == 'all'"])
    index.add("more", "1.0")
    overrides = ("--override", "models==5.0", "--override", "junk; sys_platform == 'never'", "--override", "tight==1.0")
    assert solve("tight[all]>2", *overrides).versions == {"tight": "1.0", "models": "5.0", "more": "1.0"}
    (error,) = solve("server==1.0", "--override", "models==5.0", status=1).errors
    assert error["code"] == "known-conflict"
    assert "the spec's override needs models" in error["message"]


def test_an_allowed_error_is_a_warning_for_that_package_alone(lockgen, tmp_path):
    folder = spec_with(tmp_path / "env", "server==1.0", "models==5.0", more='[allow]\nmodels = ["known-conflict"]\n')
    lockgen("lock", folder, status=1)
    allow = '[allow]\nServer = ["known-conflict"]\n'
    spec_with(folder, "server==1.0", "models==5.0", more=allow)
    for words in ((), ("--check",)):
        findings = lockgen("lock", folder, "--json", *words).json["findings"]
        assert [each["severity"] for each in findings if each["code"] == "known-conflict"] == ["warning"]
    spec_with(folder, "server==1.0", "models==5.0")
    assert "server under [allow]" in lockgen("lock", folder, "--check", status=1).stdout
    unpinned = spec_with(tmp_path / "other", "server==1.0", more=allow)
    assert lockgen("lock", unpinned, "--dry-run", "--json").versions["models"] == "4.0"
    assert [file.name for file in unpinned.iterdir()] == ["env.toml"]
    spec_with(folder, "server", more='[allow]\nserver = ["known-conflcit"]\n')
    assert "did you mean known-conflict" in lockgen("lock", folder, status=2).stderr


def test_an_override_reaches_the_locks_and_why(lockgen, tmp_path, index):
    index.add("tight", "1.0", ["models==4.0"])
    folder = spec_with(tmp_path / "env", "tight", top='overrides = ["models>=5"]')
    assert lockgen("lock", folder, "--json").versions["models"] == "5.0"
    lockgen("lock", folder, "--check")
    assert "the spec's override models>=5" in lockgen("why", folder, "models").stdout
    spec_with(folder, "tight")
    assert "no longer has the override models>=5" in lockgen("lock", folder, "--check", status=1).stdout
    before = (folder / "lockgen.lock").read_bytes()
    assert "~ models 5.0 -> 4.0" in lockgen("lock", folder, "--dry-run").stdout
    assert (folder / "lockgen.lock").read_bytes() == before


def test_groups_are_locked_together_and_each_selection_is_whole(lockgen, tmp_path, index):
    publish(index, "app", {"1.0": "import packaging\n"}, ["plugin; extra == 'test'"])
    for name in ("packaging", "plugin", "shared"):
        index.add(name, "1.0")
    index.add("tester", "1.0", ["packaging", "shared", "models<5"])
    groups = '[groups]\nDev = ["tester", "app[test]"]\ndocs = ["shared"]\n'
    folder = spec_with(tmp_path / "env", "app", "models", more=groups)
    assert lockgen("lock", folder, "--json").versions["models"] == "4.0"
    # app imports packaging without declaring it, so it cannot be left to the group that happens to bring it.
    assert read_lock(folder).pick().only_in == {"plugin": ("dev",), "shared": ("dev", "docs"), "tester": ("dev",)}
    lockgen("lock", folder, "--check")
    project = tomli.loads((folder / "pyproject.toml").read_text())
    assert project["dependency-groups"]["docs"] == ["shared==1.0"]
    entries = yaml.safe_load((folder / "conda-lock.yml").read_text())["package"]
    assert [each["category"] for each in entries if each["name"] == "shared"] == ["dev", "docs"]
    assert "tester" not in lockgen("export", folder, "--format", "requirements").stdout
    assert "tester==1.0" in lockgen("export", folder, "--format", "requirements", "--group", "dev").stdout
    assert "the group dev" in lockgen("why", folder, "tester").stdout
    assert "add --group docs" in lockgen("remove", folder, "shared", status=2).stderr
    added = add_requirements((folder / "env.toml").read_text(), [Requirement("plugin")], group="dev")
    assert tomli.loads(added)["groups"]["Dev"] == ["tester", "app[test]", "plugin"]
