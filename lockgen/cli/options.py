"""What all commands share: flags, the session, and the way that a result or an error comes out."""

import errno
import functools
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

import click

from lockgen.cli import output
from lockgen.cli.terminal import TerminalProgress
from lockgen.model.errors import LockgenError
from lockgen.model.problem import Code, Problem
from lockgen.model.report import Report
from lockgen.session import Session

if TYPE_CHECKING:
    from lockgen.scan.machine import TargetHints

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Outcome:
    """What a command returns. The callables print for people, and are not called under --json."""

    report: Report
    before: Callable[[], None] | None = None
    """Runs before the problems: a table, say."""
    after: Callable[[], None] | None = None
    """Runs after them: the last line."""


def _with(*options: Callable[[F], F]) -> Callable[[F], F]:
    return lambda function: functools.reduce(lambda wrapped, option: option(wrapped), reversed(options), function)


def reporting(function: Callable[..., Outcome | Report]) -> Callable[..., int]:
    """Give a command the common flags and a session as its first argument. Goes directly above the function."""

    @_with(
        click.option("--json", "as_json", is_flag=True, help="Print one JSON object."),
        click.option("--registries-only", is_flag=True, help="Contact only the index, conda-forge and mirrors."),
        click.option("--mirror", "mirrors", multiple=True, metavar="PREFIX=URL", help="Rewrite download URLs."),
        click.option("-q", "--quiet", is_flag=True, help="Show no progress, notes or assumptions."),
        click.option("-v", "--verbose", is_flag=True, help="Show each request and command."),
    )
    @functools.wraps(function)
    def command(
        *, as_json: bool, registries_only: bool, mirrors: tuple[str, ...], quiet: bool, verbose: bool, **arguments: Any
    ) -> int:
        progress = TerminalProgress(quiet=quiet, verbose=verbose)
        try:
            session = Session.open(registries_only=registries_only, mirrors=mirrors, progress=progress)
            click.get_current_context().call_on_close(session.close)
            result = function(session, **arguments)
        except LockgenError as error:
            return _stopped(Report(error.problems, assumptions=error.assumptions), error.status, as_json)
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            return _stopped(Report((_system_finding(error),)), 3, as_json)
        outcome = result if isinstance(result, Outcome) else Outcome(result)
        if as_json:
            output.show_json(outcome.report)
        else:
            _show(outcome, quiet=quiet)
        return outcome.report.status

    return command


def _show(outcome: Outcome, *, quiet: bool) -> None:
    report = outcome.report
    if quiet:
        report = replace(report, problems=tuple(f for f in report.problems if f.severity != "note"), assumptions=())
    if outcome.before:
        outcome.before()
    output.show_findings(report)
    output.show_assumptions(report.assumptions)
    if outcome.after:
        outcome.after()


def _stopped(report: Report, status: int, as_json: bool) -> int:
    if as_json:
        output.show_json(report)
    else:
        output.show_findings(report, err=True)
        output.show_assumptions(report.assumptions)
    return status


def _system_finding(error: OSError) -> Problem:
    message = f"{error.strerror or error}" + (f": {os.fsdecode(error.filename)}" if error.filename else "")
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    return Problem.plain(
        Code.SYSTEM, message, fix="free some space, or move the cache with LOCKGEN_CACHE_DIR" if full else None
    )


def confirm(question: str) -> bool:
    """False where there is nobody to ask."""
    return sys.stdin.isatty() and click.confirm(question, err=True)


@dataclass(frozen=True)
class TargetFlags:
    """The target as typed. `hints` and `date` parse it."""

    python: str | None = None
    gpus: tuple[str, ...] = ()
    driver: str | None = None
    glibc: str | None = None
    base: str | None = None
    as_of: str | None = None
    platform: str | None = None

    def hints(self, session: Session) -> "TargetHints":
        from lockgen.formats.hints import parse_hints

        gpus = self.gpus or None
        return parse_hints(session.catalogue, self.python, gpus, self.driver, self.glibc, self.base, self.platform)

    def date(self) -> datetime | None:
        from lockgen.formats.values import parse_as_of

        return parse_as_of(self.as_of) if self.as_of else None


def target_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the target's flags, and passes them as `flags: TargetFlags`. Goes above `reporting`."""

    @_with(
        click.option("--python", metavar="X.Y", help="The target's Python."),
        click.option("--platform", metavar="NAME", help="linux-64, linux-aarch64 or osx-arm64. A GH200 implies one."),
        click.option(
            "--gpu", "gpus", multiple=True, metavar="NAME", help="H100, sm_90, MI300X, gfx942 or none. Repeatable."
        ),
        click.option("--driver", metavar="VERSION", help="The oldest NVIDIA driver, such as 550."),
        click.option("--glibc", metavar="VERSION", help="The oldest glibc, such as 2.28."),
        click.option("--base", metavar="IMAGE", help="A container image that provides Python and torch."),
        click.option("--as-of", metavar="DATE", help="Ignore uploads after this day or RFC 3339 time."),
    )
    @functools.wraps(function)
    def command(**arguments: Any) -> Any:
        flags = TargetFlags(**{name: arguments.pop(name) for name in TargetFlags.__dataclass_fields__})
        return function(flags=flags, **arguments)

    return command


def environment_names(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from lockgen.formats.names import LOCAL_FOLDER, environments_in, shipped_folder

    names = {folder.name for root in (LOCAL_FOLDER, shipped_folder()) for folder in environments_in(root)}
    return sorted(name for name in names if name.startswith(typed))


name_argument = click.argument("name", shell_complete=environment_names)
editable_option = click.option(
    "-e", "--editable", multiple=True, metavar="PATH", help="A local project to install in editable mode."
)
target_option = click.option("--target", metavar="NAME", help="One of the spec's targets; [target] is default.")
no_build_option = click.option("--no-build", is_flag=True, help="Never compile an extension.")
import_check_option = click.option(
    "--no-import-check", is_flag=True, envvar="LOCKGEN_NO_IMPORT_CHECK", help="Do not check what Python code imports."
)
build_option = click.option("--build", multiple=True, metavar="PKG", help="Compile PKG even if a wheel fits.")
