"""The solver keeps to what packages import, as well as to what they declare."""

import pytest

from tests.support.imports import publish, publish_hub
from tests.support.repositories import write_files
from tests.support.universe import TARGET, write_spec
from tests.support.wheels import LINUX

FETCH, STREAM = "from hub import fetch\n", "from hub import stream\n"
LAZY = """
def __getattr__(name):
    if name == "Trainer":
        from .trainer import Trainer
        return Trainer
    raise AttributeError(name)

from typing import TYPE_CHECKING
if TYPE_CHECKING:
    from .trainer import Trainer
"""


@pytest.fixture(autouse=True)
def packages(index):
    publish_hub(index)
    publish(index, "painter", {"1.0": FETCH, "2.0": FETCH, "3.0": "import hub\n"}, ["hub"])
    publish(index, "tuner", {"1.0": "", "2.0": "import hub\n", "3.0": STREAM, "4.0": STREAM}, ["hub"])


@pytest.fixture
def solve(lockgen):
    return lambda *arguments, status=0: lockgen("solve", *arguments, *TARGET, "--json", status=status)


def only(result, code):
    (finding,) = (each for each in result.json["findings"] if each["code"] == code)
    return finding


def test_a_provider_is_held_at_the_last_release_with_the_name(solve):
    result = solve("painter==1.0")
    assert result.versions == {"painter": "1.0", "hub": "5.0"}
    note = only(result, "held-back")
    assert "painter 1.0 imports hub.fetch (painter/__init__.py:1)" in note["message"]
    assert note["fix"] == 'require "painter>=3.0"'


def test_the_check_can_be_switched_off(solve):
    assert solve("painter==1.0", "--no-import-check").versions["hub"] == "10.0"


def test_a_free_importer_gives_way_to_a_pinned_provider(solve):
    result = solve("hub==7.0", "tuner")
    assert result.versions == {"hub": "7.0", "tuner": "2.0"}
    assert "It first came in hub 8.0" in only(result, "held-back")["message"]


@pytest.mark.parametrize("roots", [("hub", "app"), ("app", "hub")])
def test_an_importer_that_nobody_named_counts_too(solve, index, roots):
    publish(index, "app", {"1.0": "import painter\n"}, ["painter<3"])
    assert solve(*roots).versions == {"app": "1.0", "painter": "2.0", "hub": "5.0"}


def test_a_package_that_needs_the_newer_provider_steps_back_with_it(solve, index):
    index.add("models", "1.0", ["hub>=2"])
    index.add("models", "2.0", ["hub>=9"])
    assert solve("painter==1.0", "models").versions == {"painter": "1.0", "models": "1.0", "hub": "5.0"}


def test_what_is_never_imported_binds_nothing(solve, index):
    publish(index, "app", {"1.0": "def draw():\n    import painter\n"}, ["painter<3"])
    assert solve("app").versions["hub"] == "10.0"


def test_pins_that_cannot_import_are_refused_with_fixes_that_solve(solve):
    error = only(solve("painter==1.0", "hub==9.0", status=1), "missing-name")
    assert error["package"] == "painter"
    assert "The last release that has it is hub 5.0" in error["message"]
    assert '"hub<6.0"' in error["fix"]
    assert '"painter>=3.0"' in error["fix"]


def test_an_abandoned_importer_is_not_traded_for_one_from_before_the_need(solve, index):
    publish(index, "restorer", {"0.1": "", "1.0": FETCH}, ["hub"])
    assert solve("hub", "restorer").versions == {"hub": "5.0", "restorer": "1.0"}


def test_the_tightest_of_several_names_decides(solve, index):
    publish(index, "base", {f"{n}.0": "".join(f"n{k} = 0\n" for k in range(n, 9)) for n in range(1, 10)})
    publish(index, "app", {"1.0": "from base import n7, n3, n5\n"}, ["base"])
    assert solve("app").versions["base"] == "3.0"


def test_a_name_that_no_release_has_is_only_a_warning(solve, index):
    publish(index, "app", {"1.0": "from hub import injected\n"}, ["hub"])
    result = solve("app")
    assert result.versions["hub"] == "10.0"
    assert only(result, "missing-name")["severity"] == "warning"


def test_an_undeclared_module_brings_in_a_release_that_has_it(solve, index):
    for version in ("80.0", "81.0", "82.0"):
        index.add("setuptools", version, files={"pkg_resources/__init__.py": ""} if version < "82" else {})
    publish(index, "app", {"1.0": "import pkg_resources\n"})
    assert solve("app").versions == {"app": "1.0", "setuptools": "81.0"}


def test_a_package_that_an_extra_names_is_added(solve, index):
    publish(index, "app", {"1.0": "import hub\n"}, ["hub; extra == 'web'"])
    assert solve("app").versions == {"app": "1.0", "hub": "10.0"}


def test_a_mere_namesake_is_suggested_and_never_added(solve, index):
    publish(index, "app", {"1.0": "import hub\n"})
    assert only(solve("app", status=1), "missing-name")["fix"] == 'require "hub"'


def test_a_module_that_left_python_is_refused_with_an_older_python(lockgen, index):
    publish(index, "app", {"1.0": "import imp\n"})
    result = lockgen("solve", "app", *TARGET, "--python", "3.12", "--json", status=1)
    assert only(result, "missing-name")["fix"] == "use Python 3.11"


def test_a_release_that_needs_a_newer_python_than_it_says_is_passed_over(lockgen, index):
    publish(index, "app", {"1.0": "", "2.0": "import tomllib\n"})
    result = lockgen("solve", "app", *TARGET, "--python", "3.10", "--json")
    assert result.versions == {"app": "1.0"}
    assert "It first came in Python 3.11" in only(result, "held-back")["message"]


def test_old_compiled_code_is_not_built_to_get_a_name(lockgen, index):
    platform = LINUX.rpartition("-")[2]
    index.add("arrays", "1.0", tag=f"cp310-cp310-{platform}", files={"arrays/__init__.py": "real = float\n"})
    index.add_sdist("arrays", "1.0")
    index.add("arrays", "2.0", tag=f"cp312-cp312-{platform}")
    publish(index, "app", {"1.0": "import arrays\nkind = arrays.real\n"}, ["arrays"])
    result = lockgen("solve", "app", *TARGET, "--python", "3.12", "--json", status=1)
    assert only(result, "missing-name")["fix"] == "use Python 3.10"


def test_a_placeholder_is_refused(solve, index):
    publish(index, "meshes", {"1.0": 'raise ImportError("this is a placeholder")\n'})
    assert only(solve("meshes", status=1), "wrong-package")["package"] == "meshes"


def test_a_lazy_export_is_a_preference(solve, index):
    index.add(
        "rl",
        "1.0",
        ["hub"],
        uploaded="2002-01-01",
        files={"rl/__init__.py": LAZY, "rl/trainer.py": f"{FETCH}class Trainer: ...\n"},
    )
    assert solve("rl").versions["hub"] == "5.0"
    pinned = solve("rl", "hub==9.0")
    assert only(pinned, "missing-name")["severity"] == "warning"


def test_the_users_own_code_bounds_a_provider(solve, index, tmp_path):
    index.add("setuptools", "80.0")
    metadata = '[project]\nname = "paper"\nversion = "1.0"\ndependencies = ["hub"]\n'
    write_files(tmp_path / "paper", {"pyproject.toml": metadata, "train.py": FETCH, "plot.py": "import elsewhere\n"})
    result = solve("./paper")
    assert result.versions["hub"] == "5.0"
    assert only(result, "missing-name")["severity"] == "warning"


def test_an_outage_is_not_taken_for_a_stack_that_imports(solve, index, monkeypatch):
    monkeypatch.setenv("LOCKGEN_RETRIES", "0")
    index.fail("hub-5.0", 503)
    assert only(solve("painter==1.0", status=3), "unreachable")


def test_a_second_solve_reads_no_code(solve, index):
    solve("painter==1.0")
    index.requests.clear()
    solve("painter==1.0")
    assert not [path for _, path, headers in index.requests if "lockgen" in headers.get("User-Agent", "")]


@pytest.mark.usefixtures("lockable")
def test_the_lock_records_the_bound_for_as_long_as_it_holds(lockgen, tmp_path, index):
    index.add("extra", "1.0")
    folder = write_spec(tmp_path / "env", "painter==1.0")
    lockgen("lock", folder)
    lockgen("add", folder, "extra")
    lockgen("lock", folder, "--check")
    assert "format = 2" in (folder / "lockgen.lock").read_text()
    assert "painter 1.0 imports hub.fetch" in " ".join(lockgen("why", folder, "hub").stdout.split())
    assert lockgen("lock", folder, "--upgrade", "hub", "--json").versions["hub"] == "5.0"

    lockgen("add", folder, "painter==3.0")
    assert "format = 1" in (folder / "lockgen.lock").read_text()
    assert lockgen("lock", folder, "--upgrade", "hub", "--json").versions["hub"] == "10.0"


def test_an_extensions_own_binary_is_not_missing_because_its_sdist_lacks_it(solve, index):
    index.add("setuptools", "80.0")
    index.add_sdist("scan", "1.0", files={"scan/__init__.py": "import selective_ops\n"})
    assert solve("scan").json["findings"] == []


def test_a_name_that_lived_for_a_few_releases_is_found_without_dates(solve, index):
    index.html_only = True
    publish(index, "base", {f"{n}.0": "brief = 0\n" if 12 <= n <= 18 else "" for n in range(1, 41)})
    publish(index, "app", {"1.0": "from base import brief\n"}, ["base"])
    assert solve("app").versions["base"] == "18.0"


def test_the_fix_for_a_name_that_came_and_went_has_both_limits(solve, index):
    publish(index, "base", {f"{n}.0": "brief = 0\n" if 3 <= n <= 5 else "" for n in range(1, 9)})
    publish(index, "app", {"1.0": ("from base import brief\n", "2003-06-01")}, ["base"])
    assert '"base>=3.0,<6.0"' in only(solve("app", "base==1.0", status=1), "missing-name")["fix"]


def test_a_module_that_a_new_provider_has_moved_out_is_added(solve, index):
    files = {"markup/clean.py": "from markup_clean import Cleaner\n"}
    index.add("markup", "1.0", uploaded="2000-01-01", files={"markup/clean.py": "class Cleaner: ...\n"})
    index.add("markup", "2.0", ["markup-clean; extra == 'clean'"], files=files)
    publish(index, "markup-clean", {"1.0": "class Cleaner: ...\n"})
    publish(index, "news", {"1.0": ("import markup.clean\n", "2001-01-01")}, ["markup"])
    assert solve("news").versions == {"news": "1.0", "markup": "2.0", "markup-clean": "1.0"}


def test_a_dunder_name_can_go_like_any_other(solve, index):
    publish(index, "base", {"1.0": "__version_info__ = (1,)\n", "2.0": ""})
    publish(
        index, "app", {"1.0": "import base\nseen = base.__version_info__, base.__file__, base.__dict__\n"}, ["base"]
    )
    result = solve("app")
    assert result.versions["base"] == "1.0"
    assert [finding["code"] for finding in result.json["findings"]] == ["held-back"]


def test_imports_count_in_a_file_that_this_python_cannot_parse(solve, index):
    source = '"""\nimport nothing\n"""\nfrom hub import (\n    fetch,\n)\nfuture syntax!\nimport os, \\\n  re\n'
    publish(index, "app", {"1.0": source}, ["hub"])
    assert "(app/__init__.py:4)" in only(solve("app"), "held-back")["message"]


def test_stray_scripts_do_not_stop_a_project_from_locking(lockgen, index, tmp_path):
    index.add("setuptools", "80.0")
    metadata = '[project]\nname = "paper"\nversion = "1.0"\ndependencies = ["hub"]\n'
    scripts = {"old.py": "raise SystemExit\n", "tools/legacy.py": f"import imp\n{FETCH}", "noxfile.py": "import nox\n"}
    write_files(tmp_path / "paper", {"pyproject.toml": metadata, **scripts})
    result = lockgen("solve", "./paper", *TARGET, "--python", "3.12", "--json")
    assert result.versions["hub"] == "5.0"
    assert "imports imp (tools/legacy.py:1)" in only(result, "missing-name")["message"]


def test_a_backport_that_does_not_exist_yet_is_not_the_fix(lockgen, index):
    publish(index, "app", {"1.0": "import cgi\n"})
    result = lockgen("solve", "app", *TARGET, "--python", "3.13", "--json", status=1)
    assert only(result, "missing-name")["fix"] == "use Python 3.12"


@pytest.mark.parametrize(("brought", "expected"), [(["colours"], "1.0"), ([], None)])
def test_a_lazy_export_gets_what_a_dependency_used_to_bring(solve, index, brought, expected):
    index.add("colours", "1.0")
    index.add("flags", "1.0", brought, uploaded="2000-01-01")
    index.add("flags", "2.0")
    files = {"rl/__init__.py": LAZY, "rl/trainer.py": "import colours\nclass Trainer: ...\n"}
    index.add("rl", "1.0", ["flags"], uploaded="2002-01-01", files=files)
    result = solve("rl")
    assert (result.versions.get("colours"), result.versions["flags"]) == (expected, "2.0")
    assert result.json["findings"] == []
