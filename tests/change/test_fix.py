import os
import pty
import shlex
import subprocess

import pytest

from tests.change.conftest import RELEASES
from tests.support.cli import LOCKGEN
from tests.support.elves import NEW_ABI, SINCE_26, extension
from tests.support.wheels import LINUX, make_wheel


def test_a_sound_environment_is_shown_and_needs_no_index(lockgen, env, index):
    env.force("ops 1.0")
    lines = [line.split() for line in lockgen("doctor").stdout.splitlines()]
    assert ["ops", "1.0", "ok", "linked"] in [line[:4] for line in lines]
    assert lines[1][:4] == ["Machine:", "no", "GPU,", "glibc"]
    assert index.requests == []


def test_the_repair_is_the_fewest_changes_and_can_be_pasted(lockgen, env):
    env.force("ops 2.0")
    repair = lockgen("doctor", "--json", status=1).json["repair"]
    assert [(change["name"], change["to"]) for change in repair["changes"]] == [("ops", "1.0")]
    lockgen(*shlex.split(repair["command"])[1:])
    assert env.loads("ops/_C.so")


def test_fix_moves_torch_where_the_extension_has_no_other_real_build(lockgen, env, index):
    index.add("newer", "0.1")
    env.force("newer 1.0", "ops 1.0")
    assert not env.loads("newer/_C.so")
    assert "No problems found" in lockgen("doctor", "--fix", "--yes").stdout
    assert env.versions == {"torch": "2.6.0", "runtime": "2", "newer": "1.0", "ops": "2.0"}
    assert env.loads("newer/_C.so")


def test_torch_moves_to_the_one_of_the_extensions_day_and_not_the_newest(lockgen, env, index):
    index.add("torch", "2.7.0", files=RELEASES["torch", "2.6.0"][0], tag=LINUX)
    index.add("newer", "1.0", ["torch"], files=RELEASES["newer", "1.0"][0], tag=LINUX, uploaded="2025-03-01")
    env.force("newer 1.0")
    assert lockgen("doctor", "--json", status=1).json["repair"]["command"].startswith("lockgen install torch==2.6.0 ")


@pytest.mark.parametrize(("answer", "status", "version"), [("y", 0, "1.0"), ("n", 1, "2.0"), (None, 1, "2.0")])
def test_fix_asks_first(env, answer, status, version):
    env.force("ops 2.0")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    stdin = terminal if answer else subprocess.DEVNULL
    done = subprocess.run([*LOCKGEN, "doctor", "--fix"], stdin=stdin, capture_output=True, text=True)
    os.close(keyboard)
    os.close(terminal)
    assert (done.returncode, env.versions["ops"]) == (status, version)
    assert ("~ ops 2.0 -> 1.0" in done.stderr) is bool(answer)


def test_another_build_of_the_same_version_replaces_a_stale_one(lockgen, env, server, catalogue_rows):
    tag = f"py3-none-{LINUX.rpartition('-')[2]}"
    name, wheel = make_wheel(
        "kernels", "1.0", ["torch"], tag=tag, label="cu12torch2.5cxx11abiFALSE", files={"kernels/_C.so": extension()}
    )
    catalogue_rows(
        '[[package]]\nname = "kernels"\nlinks_torch = true\nrequires = ["torch"]\n'
        f'[[wheel]]\npackage = "kernels"\nurl = "{server.root}"\nfiles = [{{ name = "{name}" }}]\n'
    )
    server.put(f"/{name}", wheel)
    env.add("kernels", "1.0", {"kernels/_C.so": extension(SINCE_26)}, ["torch"])
    assert "--mirror" in lockgen("doctor", "--fix", "--yes", status=3).stderr
    lockgen("doctor", "--fix", "--yes", "--mirror", f"{server.root}/={server.root}/")
    assert env.loads("kernels/_C.so")
    assert env.versions["torch"] == "2.5.1"


def test_with_no_repair_the_diagnosis_stands(lockgen, env, index):
    env.add("private", "1.0", {"private/_C.so": extension(NEW_ABI)})
    for _ in ("nothing fits", "the index is out of reach"):
        report = lockgen("doctor", "--fix", "--yes", "--json", status=1).json
        assert [finding["code"] for finding in report["findings"]] == ["cxx11-abi", "no-repair"]
        index.fail("/", 403)
