import json
import shlex
import sys

from tests.support.builds import write_project
from tests.support.elves import ALWAYS, extension


def paste(lockgen, line):
    return lockgen(*shlex.split(line, comments=True)[1:])


def as_conda(env, *owned):
    (env.prefix / "pyvenv.cfg").rename(env.prefix / "bin/pyvenv.cfg")
    (env.prefix / "conda-meta").mkdir()
    (env.prefix / f"conda-meta/python-3.{sys.version_info.minor}.9-h0_cpython.json").write_text("{}")
    for name in owned:
        (next(env.site.glob(f"{name}-*.dist-info")) / "INSTALLER").write_text("conda")


def test_it_picks_the_extension_that_fits_and_a_dry_run_only_says_so(lockgen, env):
    files = env.files
    assert "+ ops 1.0" in lockgen("install", "ops", "--dry-run").stdout
    assert env.files == files
    lockgen("install", "ops")
    assert env.versions == {"torch": "2.5.1", "runtime": "1", "ops": "1.0"}
    assert env.loads("ops/_C.so")
    assert "Nothing to change" in lockgen("install", "OPS").stdout


def test_moving_torch_under_an_extension_is_refused_and_both_offers_work(lockgen, env):
    env.force("ops 1.0")
    files = env.files
    (error,) = lockgen("install", "server==2.0", "--prefix", env.prefix, "--json", status=1).errors
    assert (error["code"], error["package"]) == ("torch-changed", "ops")
    assert env.files == files
    fitting, together = error["fix"].split("\n# or\n")
    paste(lockgen, fitting)
    assert env.versions == {"torch": "2.5.1", "runtime": "1", "ops": "1.0", "server": "1.0"}
    paste(lockgen, together)
    assert env.versions == {"torch": "2.6.0", "runtime": "2", "ops": "2.0", "server": "2.0"}
    assert env.loads("ops/_C.so")


def test_an_extension_that_says_nothing_of_its_torch_holds_it_all_the_same(lockgen, env):
    env.add("private", "1.0", {"private/_C.so": extension(ALWAYS)})
    (error,) = lockgen("install", "torch==2.6.0", "--json", status=1).errors
    assert (error["code"], error["package"]) == ("torch-changed", "private")
    assert error["fix"].startswith("pip uninstall private")


def test_what_is_installed_stays_unless_upgraded_and_gains_its_extras(lockgen, env):
    env.force("tool 1.0")
    lockgen("install", "tool[more]")
    assert (env.versions["tool"], env.versions["plug"]) == ("1.0", "1.0")
    lockgen("install", "-U", "tool")
    assert env.versions["tool"] == "2.0"


def test_an_upgrade_stops_at_the_torch_that_an_extension_holds(lockgen, env, index):
    index.add("server", "1.5", ["torch==2.5.1"])
    env.force("server 1.0", "ops 1.0")
    assert "held at 1.5" in lockgen("install", "-U", "server").stdout
    assert (env.versions["server"], env.versions["torch"]) == ("1.5", "2.5.1")


def test_the_needs_of_other_packages_count(lockgen, env):
    env.force("tool 1.0")
    env.add("private", "1.0", requires=["tool<2", "long-gone"], tag="py3-none-any")
    assert "private" in lockgen("install", "tool==2.0", status=1).stderr
    assert env.versions["tool"] == "1.0"


def test_old_faults_are_named_and_stop_nothing(lockgen, env, tmp_path):
    env.force("ops 2.0")
    env.add("private", "1.0", {"private/_C.so": extension(ALWAYS)})
    (tmp_path / "tools/nvidia-smi").write_text("#!/bin/sh\necho 'NVIDIA A100, 470.57.02, 8.0'\n")
    (finding,) = lockgen("install", "plug", "--json").json["findings"]
    assert finding["code"] == "already-broken"
    assert "ops, torch" in finding["message"]
    assert env.versions == {"torch": "2.5.1", "runtime": "1", "ops": "2.0", "private": "1.0", "plug": "1.0"}


def test_a_failed_download_changes_nothing(lockgen, env, index):
    lockgen("install", "torch==2.6.0", "--dry-run")
    index.fail("/files/runtime-2", 404)
    lockgen("install", "torch==2.6.0", status=3)
    assert env.versions == {"torch": "2.5.1", "runtime": "1"}


def test_condas_torch_is_never_replaced(lockgen, env):
    env.force("tool 1.0")
    as_conda(env, "torch", "tool")
    (error,) = lockgen("install", "server==2.0", "--dry-run", "--json", status=1).errors
    assert "conda remove" in error["fix"]
    codes = [finding["code"] for finding in lockgen("install", "server", "tool==2.0", "--json").json["findings"]]
    assert "replaced-conda" in codes
    assert env.versions == {"torch": "2.5.1", "runtime": "1", "server": "1.0", "tool": "2.0"}


def test_an_editable_project_is_built_and_then_never_swapped_for_the_indexs(lockgen, env, index, tmp_path):
    index.add_real("setuptools")
    index.add("wheel", "0.45.0")
    index.add("client", "1.0", ["tool>=1"])
    project = '[project]\nname = "tool"\nversion = "0.1"\ndependencies = ["plug"]\n'
    write_project(tmp_path / "my tool", {"pyproject.toml": project, "tool.py": ""})
    lockgen("install", "-e", "my tool")
    assert json.loads((env.site / "tool-0.1.dist-info/direct_url.json").read_text())["dir_info"]["editable"]
    assert env.versions["plug"] == "1.0"
    assert "tool 0.1" in lockgen("install", "client", status=1).stderr


def test_a_requirements_file_as_windows_saves_it(lockgen, env, tmp_path):
    (tmp_path / "base.txt").write_text("plug\n-r main.txt\n")
    (tmp_path / "main.txt").write_bytes(b"\xef\xbb\xbfTool==1.0  # old\r\n\r\n-r base.txt")
    assert "includes itself" in lockgen("install", "-r", "main.txt", status=2).stderr
    (tmp_path / "base.txt").write_text("plug\n")
    changes = lockgen("install", "-r", "main.txt", "--dry-run", "--json").json["changes"]
    assert [change["text"] for change in changes] == ["+ plug 1.0", "+ tool 1.0"]
