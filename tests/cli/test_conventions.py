"""What holds for every command."""

import os
import signal
import subprocess
import sys
import time

import click
import pytest
from click.testing import CliRunner

from lockgen import __version__
from lockgen.cli.main import COMMANDS, cli
from tests.support.cli import LOCKGEN
from tests.support.picture import on_a_terminal


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_and_fits_80_columns(name):
    text = CliRunner().invoke(cli, [name, "--help"], terminal_width=80).output
    assert f"lockgen {name}" in text.partition("Example")[2]
    assert max(map(len, text.splitlines())) <= 80


def test_help_imports_none_of_the_heavy_libraries():
    done = subprocess.run([sys.executable, "-X", "importtime", *LOCKGEN[1:], "--help"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"rich", "requests", "rattler", "conda_lock", "resolvelib", "tomlkit"}


def test_version(lockgen):
    assert lockgen("--version").stdout == f"lockgen {__version__}\n"


@pytest.mark.parametrize(
    "args", [["lock", "nowhere"], ["solve", "torch", "--gpu", "H1000"], ["solve"], ["solve", "a b c"], ["slove"]]
)
def test_bad_usage_is_one_json_object_too(args, lockgen):
    result = lockgen(*args, "--json", status=2)
    assert result.errors[0]["code"] == "bad-input"
    assert result.json["packages"] == {}


def test_colour_is_for_terminals_that_want_it(lockgen):
    assert "\x1b[" in on_a_terminal("lock", "r1w")
    assert "\x1b[" not in on_a_terminal("lock", "r1w", NO_COLOR="1")
    assert "\x1b[" not in lockgen("lock", "r1w", status=2).text


def test_a_users_text_is_printed_as_text(lockgen):
    text = lockgen("lock", "[red]x\x1b[2J", status=2).stderr
    assert "[red]x" in text
    assert "\x1b" not in text


def test_quiet_and_verbose(index, lockgen):
    index.add("leaf", "1.0")
    assert "GET http" in lockgen("solve", "leaf", "-v").stderr
    quiet = lockgen("solve", "leaf", "-q")
    assert (quiet.stderr, "assumed" in quiet.stdout) == ("", False)


def test_ctrl_c_is_quiet_and_waits_for_no_request(index):
    index.fail("/simple/", "stall")
    with subprocess.Popen([*LOCKGEN, "solve", "one", "two", "-q"], stderr=subprocess.PIPE, text=True) as process:
        while not index.requests and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        # The stall outlasts this, so the only way to pass is not to wait for it.
        assert process.communicate(timeout=25)[1].strip() == ""
    assert process.returncode == 130


def test_completion_offers_commands_and_environments(lockgen):
    def offered(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1), "_LOCKGEN_COMPLETE": "bash_complete"}
        return [each.partition(",")[2] for each in lockgen(env=os.environ | words).stdout.split()]

    assert offered("lockgen cre") == ["create"]
    assert offered("lockgen lock r1") == ["r1v"]
    assert subprocess.run(["bash", "-n"], input=lockgen("completion", "bash").stdout, text=True).returncode == 0


@pytest.mark.parametrize(("platform", "name"), [("darwin", "doctor"), ("win32", "solve")])
def test_another_platform_gets_a_plain_message(platform, name, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(click.UsageError, match="needs Linux"):
        cli.get_command(click.Context(cli), name)
