"""Commands, arguments and options; finding codes."""

import json
import re
import subprocess
from pathlib import Path

from tests.released.snapshots import PYTHON, assert_kept, load

HERE = Path(__file__).parent


def test_every_command_takes_what_it_took():
    done = subprocess.run([PYTHON, HERE / "describe_commands.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    commands = json.loads(done.stdout)
    assert_kept("commands.json", commands)
    for name, released in load("commands.json").items():
        now = commands[name]
        added = now["arguments"][len(released["arguments"]) :]
        added += [option for flag, option in now["options"].items() if flag not in released["options"]]
        assert not any(parameter.get("required") for parameter in added), name


def test_help_version_and_completion(lockgen):
    assert {name.split()[1] for name in load("commands.json") if " " in name} <= set(lockgen("-h").stdout.split())
    assert re.fullmatch(r"lockgen \d\S*\n", lockgen("--version").stdout)
    assert "_LOCKGEN_COMPLETE" in lockgen("completion", "bash").stdout


def test_every_finding_code_is_still_documented():
    page = (HERE.parents[1] / "docs/findings.md").read_text()
    assert [code for code in load("finding-codes.json") if f"| `{code}`" not in page] == []
