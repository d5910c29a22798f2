"""A report as text or as JSON."""

import json
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import click

from lockgen.cli.text import printable
from lockgen.model.accelerator import CPU, Cuda, Rocm
from lockgen.model.build import Build
from lockgen.model.errors import did_you_mean
from lockgen.model.problem import Code, Problem
from lockgen.model.report import Report
from lockgen.model.stack import Stack
from lockgen.model.urls import redact
from lockgen.report.findings import findings_of
from lockgen.report.summary import evidence_in, summary_of

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


def echo(text: str = "", *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def show_lines(lines: Iterable[str]) -> None:
    for line in lines:
        echo(line)


def show_json(report: Report) -> None:
    document = {
        "findings": [asdict(finding) for finding in findings_of(report)],
        "packages": {name: summary_of(build, report.stack) for name, build in report.stack.items()},
        "assumptions": report.assumptions,
        **report.data,
    }
    click.echo(json.dumps(_redacted(document), indent=2))


def show_findings(report: Report, *, err: bool = False) -> None:
    for finding in findings_of(report):
        place = ":".join(str(part) for part in (finding.file, finding.line) if part is not None)
        label = f"{finding.severity}[{finding.code}]:"
        _paragraph(label, f"{place}: {finding.message}" if place else finding.message, _COLOURS[finding.severity], err)
        for line in finding.detail:
            echo(f"  {line}", err=err)
        if finding.fix:
            # Never wrapped: a fix is there to be pasted.
            first, *rest = printable(finding.fix).splitlines()
            gap = "\n    " if rest else " "
            click.echo(f"  {_styled('fix:', 'green')}{gap}{first}", err=err)
            for line in rest:
                click.echo(f"    {line}", err=err)


def show_assumptions(assumptions: Iterable[str]) -> None:
    for assumption in assumptions:
        _paragraph("assumed:", assumption, "cyan", False)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Columns of plain text that survive a pipe; the last may run long."""
    table = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(len(row[column]) for row in table) for column in range(len(header))]
    for number, row in enumerate(table):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        click.echo(_styled(line, None) if number == 0 else line)


def show_stack(stack: Stack, also: Iterable[str] = ()) -> None:
    """torch, its extensions with their evidence, and the packages named in `also`."""
    names = dict.fromkeys([*(["torch"] if stack.torch else []), *(each.name for each in stack.extensions), *also])
    builds = [stack[name] for name in names if name in stack]
    if builds:
        rows = [(build.name, str(build.version), evidence_in(build, stack) or "", describe(build)) for build in builds]
        show_table(("package", "version", "evidence", "build"), rows)


def describe(build: Build) -> str:
    parts = []
    if facts := build.torch or build.built_for:
        if build.built_for and (torch := build.built_for.torch or build.built_for.torch_range):
            parts.append(f"torch {torch}")
        if build.torch and build.torch.accelerator == CPU:
            parts.append("CPU and Metal" if "-macosx_" in str(build.filename) else "CPU only")
        if isinstance(facts.accelerator, Cuda | Rocm):
            parts.append(str(facts.accelerator))
        if facts.cxx11_abi is not None:
            parts.append("new ABI" if facts.cxx11_abi else "old ABI")
    if build.artifact and build.artifact.is_provided:
        parts.append(f"from {'the image' if build.is_from_image else 'conda'}")
    elif build.compiled:
        parts.append("compiled")
    return ", ".join(parts)


def show_usage_error(error: click.UsageError, commands: Sequence[str]) -> None:
    if isinstance(error, click.exceptions.NoArgsIsHelpError):
        error.show()
        return
    message = error.format_message()
    fix = f"{error.ctx.command_path} --help" if error.ctx else None
    if message.startswith("No such command") and "id you mean" not in message:
        fix = did_you_mean(message.split("'")[1], commands) or fix
    report = Report((Problem.plain(Code.BAD_INPUT, message, fix=fix),))
    own_arguments = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
    if "--json" in own_arguments:
        show_json(report)
    else:
        show_findings(report, err=True)


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(each) for each in value]
    return value if value is None or isinstance(value, int | float) else redact(str(value))


def _paragraph(label: str, text: str, colour: str, err: bool) -> None:
    lines = f"{label} {printable(text)}".splitlines()
    # Wrapped for people only: in a pipe, one line per message is what grep wants.
    if (sys.stderr if err else sys.stdout).isatty():
        width = min(shutil.get_terminal_size().columns, 120)
        wrapper = textwrap.TextWrapper(width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
        lines = [wrapper.fill(line) for line in lines]
    click.echo(_styled(label, colour) + "\n  ".join(lines)[len(label) :], err=err)


def _styled(text: str, colour: str | None) -> str:
    return text if os.environ.get("NO_COLOR") else click.style(text, fg=colour, bold=True)
