"""doctor and install, on packages that import names from one another."""

import io
import json
import shlex
import subprocess
import zipfile

import pytest

from lockgen import api
from tests.support.imports import publish, publish_hub

FETCHES, STREAMS = "from hub import fetch\n", "from hub import stream\n"


@pytest.fixture
def put(env, index):
    """Installs a release of the index as it is, whatever it needs."""
    publish_hub(index)

    def put(*releases):
        for release in releases:
            name, version = release.split()
            wheel = index.files[f"/files/{name}-{version}-py3-none-any.whl"][0]
            zipfile.ZipFile(io.BytesIO(wheel)).extractall(env.site)

    return put


def imports(env, *modules):
    return subprocess.run([env.python, "-c", f"import {', '.join(modules)}"], capture_output=True).returncode == 0


def test_doctor_gives_the_range_and_the_repair_imports(lockgen, env, index, put):
    publish(index, "app", {"1.0": FETCHES, "2.0": ""}, ["hub"])
    put("app 1.0", "hub 9.0")
    assert not imports(env, "app")
    (error,) = lockgen("doctor", "--json", status=1).errors
    assert (error["code"], error["package"]) == ("missing-name", "app")
    assert "The last release that has it is hub 5.0" in error["message"]
    assert error["fix"] == 'pip install "hub<6.0"\n# or\npip install "app>=2.0"'
    lockgen("doctor", "--no-import-check")
    assert api.doctor(import_check=False).ok and not api.doctor().ok
    lockgen("doctor", "--fix", "--yes")
    assert (env.versions["hub"], env.versions["app"]) == ("5.0", "1.0") and imports(env, "app")


def test_a_provider_goes_up_only_to_the_first_release_with_the_name(lockgen, env, index, put):
    publish(index, "app", {"1.0": (STREAMS, "2020-01-01")}, ["hub"])
    put("app 1.0", "hub 6.0")
    lockgen(*shlex.split(lockgen("doctor", "--json", status=1).json["repair"]["command"])[1:])
    assert env.versions["hub"] == "8.0" and imports(env, "app")


def test_the_importer_moves_where_a_neighbour_needs_the_provider_as_it_is(lockgen, env, index, put):
    publish(index, "app", {"1.0": FETCHES, "2.0": ""}, ["hub"])
    publish(index, "player", {"1.0": (STREAMS, "2020-01-01")}, ["hub"])
    put("app 1.0", "player 1.0", "hub 9.0")
    lockgen("doctor", "--fix", "--yes")
    assert (env.versions["hub"], env.versions["app"]) == ("9.0", "2.0") and imports(env, "app", "player")


def test_a_dependency_that_was_left_out_is_added(lockgen, env, index, put):
    publish(index, "app", {"1.0": "import hub\n"}, ["hub<4"])
    put("app 1.0")
    assert "does not declare" not in lockgen("doctor", status=1).stdout
    lockgen("doctor", "--fix", "--yes")
    assert env.versions["hub"] == "3.0" and imports(env, "app")


def test_a_name_that_cannot_be_had_does_not_stop_another_repair(lockgen, env, index, put):
    publish(index, "app", {"1.0": FETCHES}, ["hub>=9"])
    put("app 1.0", "hub 9.0")
    env.force("ops 2.0")
    assert [error["package"] for error in lockgen("doctor", "--fix", "--yes", "--json", status=1).errors] == ["app"]
    assert env.loads("ops/_C.so")


@pytest.mark.parametrize("flags", [["--offline"], []])
def test_without_the_index_there_is_a_finding_and_no_range(lockgen, env, index, put, flags):
    publish(index, "app", {"1.0": FETCHES}, ["hub"])
    put("app 1.0", "hub 9.0")
    index.fail("/", 403)
    (error,) = lockgen("doctor", "--json", *flags, status=1).errors
    assert error["message"] == "app 1.0 imports hub.fetch (app/__init__.py:1), which hub 9.0 does not have."
    assert bool(index.requests) is not bool(flags)


def test_what_was_mended_by_hand_is_no_fault(lockgen, env, index, put):
    publish(index, "app", {"1.0": FETCHES + "import hub.old, loose\n"}, ["hub"])
    put("app 1.0", "hub 9.0")
    lockgen("doctor", "--offline", status=1)
    (env.site / "hub/__init__.py").write_text("fetch = None\n")
    (env.site / "hub/old.py").touch()
    (env.site / "loose.py").touch()
    assert imports(env, "app") and lockgen("doctor", "--json").json["findings"] == []
    assert index.requests == []


def test_every_module_of_an_editable_project_counts_and_its_name_stays_here(lockgen, env, index, put, tmp_path):
    (project := tmp_path / "my project/secret").mkdir(parents=True)
    (project / "__init__.py").touch()
    (project / "train.py").write_text(FETCHES)
    info = env.add("secret", "0.1", requires=["hub"])
    (info / "direct_url.json").write_text(json.dumps({"url": project.parent.as_uri(), "dir_info": {"editable": True}}))
    put("hub 9.0")
    assert "secret/train.py:1" in lockgen("doctor", status=1).stdout
    lockgen("doctor", "--fix", "--yes")
    assert env.versions["hub"] == "5.0"
    assert not any("secret" in path for _, path, _ in index.requests)


def test_install_keeps_the_names_that_installed_packages_import(lockgen, env, index, put):
    publish(index, "app", {"1.0": FETCHES}, ["hub"])
    publish(index, "player", {"1.0": ("", "2019-01-01"), "2.0": (STREAMS, "2020-01-01")}, ["hub"])
    put("app 1.0", "hub 2.0")
    assert "hub.fetch" in lockgen("install", "hub>=7", status=1).text
    assert env.versions["hub"] == "2.0"
    lockgen("install", "-U", "hub")
    lockgen("install", "player")
    assert (env.versions["hub"], env.versions["player"]) == ("5.0", "1.0") and imports(env, "app", "player")
    lockgen("install", "hub==7.0", "--no-import-check")
    assert not imports(env, "app")


def test_an_old_fault_stops_no_install_and_is_mended_where_the_request_needs_it(lockgen, env, index, put):
    publish(index, "app", {"1.0": FETCHES}, ["hub"])
    publish(index, "shell", {"1.0": "import app\n"}, ["app"])
    put("app 1.0", "hub 9.0")
    findings = lockgen("install", "plug", "hub==10.0", "--json").json["findings"]
    assert [(each["code"], each["package"]) for each in findings] == [("already-broken", "app")]
    lockgen("install", "shell")
    assert imports(env, "shell")
