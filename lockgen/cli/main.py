"""The entry point. A command's module is imported only when it runs, which keeps `--help` instant."""

import gc
import os
import signal
import socket
import sys
import threading
from functools import cache
from importlib import import_module

import click

from lockgen import __version__

SECTIONS = {
    "Environments": {
        "init": "Start a spec",
        "add": "Add requirements to a spec and lock it",
        "remove": "Remove requirements from a spec and lock it",
        "lock": "Write the lock files, or check them",
        "create": "Make the environment, or bring it back to the lock",
        "run": "Run a command inside the environment",
        "verify": "Compare the environment with its lock",
        "why": "Say who needs a package and what holds its version",
        "list": "List the specs here and those that are shipped",
    },
    "Any project": {
        "adopt": "Make a uv project lock builds that load",
        "solve": "Find builds that fit, writing nothing",
        "check": "Replay an install plan without running it",
        "import": "Turn an install plan into a spec and lock it",
        "install": "A pip install that refuses to break the environment",
        "doctor": "Diagnose any environment",
        "explain": "Diagnose a pasted error",
    },
    "Elsewhere": {
        "export": "Write a lock in another format",
        "bundle": "Gather everything for an offline create",
    },
    "Upkeep": {
        "cache": "List or clear what lockgen has built and downloaded",
        "catalogue": "Show, refresh or extend the compatibility data",
        "completion": "Print a shell completion script",
    },
}
COMMANDS = [name for section in SECTIONS.values() for name in section]
_INTERRUPTED = 130
_SECONDS_TO_TIDY = 3
_NEED_LINUX = {"doctor", "install"}
"""They read an environment's binaries as Linux's loader does."""


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        if sys.platform == "win32" or (sys.platform != "linux" and cmd_name in _NEED_LINUX):
            raise click.UsageError(f"`lockgen {cmd_name}` needs Linux: run it on the target, in a container or in WSL")
        command: click.Command = import_module(f"lockgen.cli.commands.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:<10}", summary) for name, summary in commands.items()])


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="lockgen", message="%(prog)s %(version)s")
def cli() -> None:
    """Lock and install GPU machine-learning stacks whose compiled parts fit their torch.

    \b
    Example:
      lockgen create r1v
      lockgen check setup.sh
    """


def _interrupt(*_: object) -> None:
    """Python would wait for a thread on a stalled server. Every command is safe to kill, so tidying gets a deadline."""
    deadline = threading.Timer(_SECONDS_TO_TIDY, os._exit, [_INTERRUPTED])
    deadline.daemon = True
    deadline.start()
    raise KeyboardInterrupt


def main() -> None:
    # A short run makes little garbage, and looking for it every 700 objects is a tenth of the time.
    gc.set_threshold(100_000)
    # Dozens of connections open at once. A name server that drops one of their look-ups costs five seconds.
    socket.getaddrinfo = cache(socket.getaddrinfo)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    try:
        status = cli.main(prog_name="lockgen", standalone_mode=False)
    except click.UsageError as error:
        from lockgen.cli.output import show_usage_error

        show_usage_error(error, COMMANDS)
        status = error.exit_code
    except click.Abort:
        status = _INTERRUPTED
    gc.freeze()
    sys.exit(status)
