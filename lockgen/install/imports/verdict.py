"""What the failure of a real import means for an environment."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from lockgen.install.imports.entries import entries_of
from lockgen.install.imports.probe import Failure, failures
from lockgen.install.selection import Selection
from lockgen.model.finding import Severity
from lockgen.model.fixes import RunCommand
from lockgen.model.problem import Code, Problem
from lockgen.session import Session


@dataclass
class Verdict:
    problems: list[Problem] = field(default_factory=list)
    broken: list[Failure] = field(default_factory=list)
    """Those that are errors."""

    @property
    def packages(self) -> list[str]:
        return [failure.entry.package for failure in self.broken]


def import_requested(
    session: Session, selection: Selection, prefix: Path, fix: str | None = None, *, lazy: bool = False
) -> Verdict:
    """The command `fix` is offered where other versions might help. `lazy` tries their lazy exports instead."""
    verdict, stack = Verdict(), selection.stack
    for failure in failures(session, prefix, entries_of(prefix, stack, selection.requested, lazy=lazy)):
        build = stack[failure.entry.package]
        if failure.needs_driver and lazy:
            continue
        if failure.needs_driver:
            message = f"{build} was not imported: it needs the NVIDIA driver, which this machine lacks"
            verdict.problems.append(Problem.plain(Code.NOT_IMPORTED, message, "note", build.name))
            continue
        excuse = _excuse(selection, failure)
        severity: Severity = "warning" if excuse else "error"
        message = f"{build} is installed, but `{failure.entry}` fails{excuse or ''}"
        problem = Problem.plain(
            Code.IMPORT_FAILED, message, severity, build.name, _advice(failure), detail=failure.lines
        )
        if fix and not (excuse or problem.fixes):
            problem = replace(problem, fixes=(RunCommand(fix),))
        verdict.problems.append(problem)
        verdict.broken += [] if excuse else [failure]
    return verdict


def _excuse(selection: Selection, failure: Failure) -> str | None:
    package = failure.entry.package
    if Code.IMPORT_FAILED in selection.resolution.allow.get(package, ()):
        return ", which [allow] lets pass"
    if left_out := sorted({*selection.without} & selection.resolution.needed_for(package)):
        return f", perhaps because {', '.join(left_out)} is left out"
    if failure.entry.role == "lazy":
        return f". {package} itself imports; what uses that module will fail"
    lacks_package = failure.absent_module and "." not in failure.absent_module
    if failure.entry.role == "command" and (lacks_package or failure.kind in ("SystemExit", "Ended")):
        return f". Only the {package} command is affected; it may need an extra"
    return None


def _advice(failure: Failure) -> str | None:
    if library := failure.absent_library:
        return f"add the package that has {library} to [conda] in env.toml, or install it on this machine"
    return "if it is only slow, or waits for a network, pass --no-import-test to `create`" if failure.hangs else None
