"""explain, on imports that fail."""

import pytest

from lockgen.diagnose.logs.explain import explain
from lockgen.report.findings import findings_of
from tests.support.imports import publish, publish_hub

SITE = "/opt/env/lib/python3.11/site-packages"
APP = f'Traceback (most recent call last):\n  File "{SITE}/app/__init__.py", line 1, in <module>\n    load()\n'
SCRIPT = 'Traceback (most recent call last):\n  File "/home/me/train.py", line 2, in <module>\n    load()\n'
HOOK = f'  File "{SITE}/hub/__init__.py", line 9, in __getattr__\n    raise AttributeError\n'


def cannot_import(name, path=f"{SITE}/hub/__init__.py"):
    return f"ImportError: cannot import name '{name}' from 'hub' ({path})\n"


@pytest.fixture
def findings(session, index):
    publish_hub(index)
    releases = {"1.0": "from hub import fetch\n", "2.0": "", "3.0": "from hub import stream\n"}
    publish(index, "app", releases, ["hub"])
    return lambda log: findings_of(explain(session, log))


@pytest.mark.parametrize(
    ("log", "package", "says", "fixes"),
    [
        (APP + cannot_import("fetch"), "app", "last release that has it is hub 5.0", ["hub<6.0", "app>=2.0"]),
        (APP + cannot_import("stream"), "app", "It first came in hub 8.0", ["hub>=8.0", "app<3.0"]),
        (APP + cannot_import("fetch") + "hub==9.0\napp==1.0", "app", "which hub 9.0 does not", ["hub<6.0", "app>=2.0"]),
        (SCRIPT + cannot_import("fetch") + "hub 4.0 was fine", "hub", "the installed hub", ["hub<6.0"]),
        (SCRIPT + HOOK + "AttributeError: module 'hub' has no attribute 'fetch'", "hub", "train.py:2", ["hub<6.0"]),
    ],
)
def test_the_fix_is_the_bound_or_another_release_of_the_importer(findings, log, package, says, fixes):
    (finding,) = findings(log)
    assert (finding.code, finding.severity, finding.package) == ("missing-name", "error", package)
    assert says in finding.message
    assert finding.fix.split("\n# or\n") == [f'pip install "{each}"' for each in fixes]


@pytest.mark.parametrize(
    "frame",
    [
        r'  File "C:\Users\Jo Ann\env\Lib\site-packages\app\__init__.py", line 1, in <module>',
        f"File {SITE}/app/__init__.py:1\n----> 1 from hub import fetch",
        f"[{SITE}/app/__init__.py](https://localhost:8080/#) in <module>",
        f"{SITE}/app/__init__.py:1: in <module>",
        f"│ {SITE}/app/__init__.py:1 in <module>   │",
    ],
)
def test_frames_as_other_tools_print_them(findings, frame):
    (finding,) = findings(f"{frame}\n{cannot_import('fetch')}")
    assert finding.package == "app" and "app>=2.0" in finding.fix


def test_a_name_that_came_and_went_gets_both_bounds(findings, index):
    publish(index, "kit", {"1.0": "", "2.0": "key = 1", "3.0": "key = 1", "4.0": ""})
    hook = f"[{SITE}/kit/old.py](https://localhost:8080/#) in getattr(name)\n"
    (finding,) = findings(f"{APP}{hook}AttributeError: module 'kit' has no attribute 'key'\nI have kit 1.0")
    assert (finding.package, finding.fix) == ("app", 'pip install "kit>=2.0,<4.0"')


def test_a_release_that_may_make_the_name_at_run_time_is_not_counted_on(findings, index):
    publish(index, "kit", {"1.0": "key = 1", "2.0": "def __getattr__(name): return old(name)", "3.0": ""})
    (finding,) = findings(APP + "AttributeError: module 'kit' has no attribute 'key'")
    assert "sure to have it is kit 1.0" in finding.message and finding.fix == 'pip install "kit<2.0"'


def test_a_submodule_that_left(findings, index):
    index.add("kit", "1.0", files={"kit/old.py": ""})
    index.add("kit", "2.0")
    (finding,) = findings(APP + "ModuleNotFoundError: No module named 'kit.old'")
    assert finding.fix == 'pip install "kit<2.0"'


def test_a_package_is_suggested_only_if_its_wheel_has_the_module(findings, index):
    index.add("pyyaml", "6.0", files={"yaml/__init__.py": ""})
    index.add("empty", "1.0", files={"empty/__init__.py": "raise ImportError('reserved')"})
    for log, fix in [(APP, "hub"), (SCRIPT, "yaml"), (APP, "empty")]:
        (finding,) = findings(f"{log}ModuleNotFoundError: No module named '{fix}'")
        expected = {"hub": 'pip install "hub"', "yaml": 'pip install "pyyaml"', "empty": "lockgen doctor"}[fix]
        assert finding.fix.startswith(expected)


def test_a_name_that_no_release_has_gets_no_version(findings):
    warning, unknown = findings(SCRIPT + cannot_import("fetsh"))
    assert (warning.severity, unknown.code) == ("warning", "unknown")
    assert "No release was found" in warning.message and "pip" not in warning.fix


@pytest.mark.parametrize(
    "log",
    [
        SCRIPT + cannot_import("fetch", "/home/me/hub.py"),
        SCRIPT + "ModuleNotFoundError: No module named 'hub'",
        SCRIPT + "ModuleNotFoundError: No module named 'hub.secret'",
        SCRIPT + "AttributeError: module 'hub' has no attribute 'fetch'",
        APP + "AttributeError: partially initialized module 'hub' has no attribute 'fetch'",
        APP + "ModuleNotFoundError: No module named 'hub.old'; 'hub' is not a package",
        APP.replace("/app/", "/hub/") + cannot_import("fetch"),
    ],
)
def test_the_users_own_modules_and_damaged_installs_are_not_looked_up(findings, index, log):
    assert [finding.code for finding in findings(log)] == ["unknown"]
    assert index.requests == []


def test_the_standard_library_needs_no_index(findings, index):
    (finding,) = findings(SCRIPT + "AttributeError: module 'collections' has no attribute 'Mapping'")
    assert (finding.fix, index.requests) == ("use Python 3.9", [])


def test_an_unreachable_index_costs_only_the_range(findings, index):
    index.fail("/", 403)
    (finding,) = findings(APP + cannot_import("fetch"))
    assert (finding.code, finding.severity, finding.package) == ("missing-name", "error", "app")
    assert "not looked up" in finding.message and finding.fix == "use a release of hub that has it"


def test_a_placeholder_is_told_from_a_package_that_raises_for_a_reason(findings, index):
    publish(index, "stub", {"0.1": "raise ImportError('Get the real one')"})
    (finding,) = findings(APP.replace("/app/", "/stub/") + "ImportError: Get the real one")
    assert (finding.code, finding.package) == ("wrong-package", "stub")
    assert [finding.code for finding in findings(APP + "ImportError: Get the real one")] == ["unknown"]


@pytest.mark.parametrize(
    "error",
    [
        "AssertionError: HUB==9.0 is used but incompatible. Please install hub>=2.0rc4,<6.0.",
        "ImportError: hub>=2.0rc4,<6.0 is required for a normal functioning of this module, but found hub==9.0.",
    ],
)
def test_a_version_assertion_gives_its_own_range(findings, error):
    (finding,) = findings(APP + error)
    assert (finding.code, finding.package, finding.fix) == (
        "known-conflict",
        "hub",
        "lockgen install 'hub>=2.0rc4,<6.0'",
    )
