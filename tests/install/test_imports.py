"""`create` ends with a real import, and `lock --test-imports` repairs what only that shows."""

import pytest

from tests.support.imports import publish

# Reading the code shows none of these.
CALLS = "import core\ncore.start(mode=1)\n"
CORE = {f"{n}.0": f"def start({'mode' if n < 6 else ''}): ...\n" for n in range(1, 10)}
THEN = "2001-06-01"
"""When core 2.0 was current."""


def found(result, code):
    return [each for each in result.json["findings"] if each["code"] == code]


def lock(world, *words, status=0):
    return world.call("lock", "toy", "--json", *words, status=status)


def files_of(world):
    return {file.name: file.read_bytes() for file in world.folder.iterdir() if file.is_file()}


def add(world, source, name="app", **files):
    world.index.add(name, "1.0", files={f"{name}/__init__.py": source, **files})


@pytest.fixture
def broken(world):
    publish(world.index, "core", CORE)
    publish(world.index, "app", {"1.0": (CALLS, THEN)}, ["core"])
    world.write_spec("app")
    return world


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("raise ValueError('no luck')", "ValueError: no luck"),
        ("import sys; sys.exit(0)", "SystemExit: 0"),
        ("import os; os._exit(0)", "it ended Python with status 0"),
        ("import ctypes; ctypes.string_at(0)", "Segmentation fault"),
        ("import time; time.sleep(600)", "had not finished after 2 seconds"),
    ],
)
def test_an_environment_that_does_not_import_is_not_finished(world, monkeypatch, source, shown):
    monkeypatch.setattr("lockgen.install.imports.probe.SECONDS", 2 if "sleep" in source else 300)
    add(world, source)
    world.lock("app==1.0")
    (failure,) = found(world.create(status=1), "import-failed")
    assert failure["package"] == "app" and shown in failure["detail"][-1]
    assert found(world.verify(status=1), "import-failed")
    world.create("--no-import-test")
    world.verify()


def test_each_package_is_judged_alone_and_only_once(world, tmp_path):
    log = tmp_path / "log"
    add(world, "import sys; sys.taken = True", "first")
    add(world, f"import sys; assert not hasattr(sys, 'taken'); open({str(log)!r}, 'a').write('x')")
    world.lock("first==1.0", "app==1.0")
    world.create()
    world.create()
    assert log.read_text() == "x"


def test_what_needs_the_driver_is_skipped(world):
    add(world, "raise ImportError('libcuda.so.1: cannot open shared object file: No such file or directory')")
    world.lock("app==1.0")
    assert [each["severity"] for each in found(world.create(), "not-imported")] == ["note"]


def test_a_failure_for_want_of_what_was_left_out_is_a_warning(world):
    add(world, "import alpha")
    world.lock("app==1.0", "alpha==1.0", needs={"app": ("alpha",)})
    assert [each["severity"] for each in found(world.create("--without", "alpha"), "import-failed")] == ["warning"]


@pytest.mark.parametrize(("source", "status"), [("raise TypeError('old')", 1), ("import an_extra", 0)])
def test_the_command_is_imported_too(world, source, status):
    scripts = {"app-1.0.dist-info/entry_points.txt": "[console_scripts]\napp = app.main:run\n"}
    add(world, "", **{"app/main.py": source}, **scripts)
    world.lock("app==1.0")
    assert "`import app.main` fails" in found(world.create(status=status), "import-failed")[0]["message"]


def test_create_leaves_a_lock_alone_and_names_what_repairs_it(broken):
    lock(broken)
    before = files_of(broken)
    assert found(broken.create(status=1), "import-failed")[0]["fix"] == "lockgen lock toy --test-imports"
    assert files_of(broken) == before
    result = lock(broken, "--test-imports")
    assert result.versions == {"app": "1.0", "core": "5.0"}
    assert "app 1.0 fails to import without core<6.0 (TypeError: start()" in found(result, "held-back")[0]["message"]
    assert "fails to import without core<6.0" in broken.call("why", "toy", "core").text
    assert broken.create().json["installed"] == ["core"]
    broken.verify()
    assert lock(broken, "--upgrade").versions["core"] == "5.0"


def test_create_repairs_the_lock_that_it_made(broken):
    result = broken.create()
    assert result.versions["core"] == "5.0" and found(result, "held-back")
    broken.verify()
    lock(broken, "--check")
    assert broken.downloads().count("app-1.0-py3-none-any.whl") == 1


def test_two_faults_are_repaired_and_a_bystander_stays_new(world):
    # One is in a dependency that the traceback does not show, and one is raised inside the package that changed.
    publish(world.index, "abi", {f"{n}.0": f"import sys; sys.abi = {n}" for n in range(1, 7)})
    publish(world.index, "aside", {f"{n}.0": "" for n in range(1, 7)})
    publish(world.index, "core", {f"{n}.0": f"def start(mode):\n    assert {n} < 6\n" for n in range(1, 8)})
    source = "import abi, aside, sys\nif sys.abi > 3:\n    raise ValueError('size changed')\n" + CALLS
    publish(world.index, "app", {"1.0": (source, THEN)}, ["abi", "aside", "core"])
    world.write_spec("app")
    assert lock(world, "--test-imports").versions == {"app": "1.0", "abi": "3.0", "aside": "6.0", "core": "5.0"}


def test_a_lazy_export_that_fails_is_a_warning(world):
    lazy = "from typing import TYPE_CHECKING\ndef __getattr__(name): ...\n"
    lazy += "if TYPE_CHECKING:\n    from .extra import Extra\n    from .trainer import Trainer\n"
    add(world, lazy, **{"app/extra.py": "import an_extra", "app/trainer.py": "int(mode=1)"})
    world.write_spec("app")
    (warning,) = found(lock(world, "--test-imports"), "import-failed")
    assert warning["severity"] == "warning" and "`import app.trainer` fails" in warning["message"]


def test_an_older_importer_is_no_way_round(broken):
    publish(broken.index, "app", {"0.9": (CALLS, "2001-02-01")}, ["core"])
    broken.write_spec("core", "app")
    assert lock(broken, "--test-imports").versions == {"app": "1.0", "core": "5.0"}


def test_what_cannot_be_repaired_leaves_the_locks_as_they_were(broken):
    broken.write_spec("app", "core>=7")
    assert found(lock(broken, "--test-imports", status=1), "no-repair")
    assert files_of(broken).keys() == {"env.toml"}
    result = broken.create(status=1)
    assert result.json["findings"][0]["code"] == "import-failed" and "No earlier release of core" in result.text
    assert found(broken.verify(status=1), "import-failed")
    before = files_of(broken)
    lock(broken, "--test-imports", status=1)
    assert files_of(broken) == before
