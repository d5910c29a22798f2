"""lockgen for Python programs. This module is the whole public API; see docs/commands.md."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

from packaging.utils import canonicalize_name

from lockgen.diagnose.doctor import doctor as _doctor
from lockgen.diagnose.logs.explain import explain as _explain
from lockgen.formats.hints import parse_hints
from lockgen.formats.index_tables import indexes_from_flags
from lockgen.formats.values import parse_as_of
from lockgen.lockfiles.contents import Parts, normalised
from lockgen.model.errors import BadInput, Refusal, Undecided
from lockgen.model.finding import Finding
from lockgen.model.report import Report
from lockgen.plans.check import check as _check
from lockgen.plans.plan import PlanOptions
from lockgen.report.findings import findings_of
from lockgen.report.summary import summary_of
from lockgen.scan.machine import TargetHints
from lockgen.session import Session
from lockgen.solver.options import Options
from lockgen.solver.request import solve_requirements

__all__ = ["BadInput", "Finding", "Package", "Result", "Target", "check", "doctor", "explain", "solve"]


@dataclass(frozen=True, kw_only=True)
class Target:
    """The oldest machine to serve, spelt as on the command line. What is None comes from the plan or this machine."""

    python: str | None = None
    gpus: Sequence[str] | None = None
    """Empty for a machine with no GPU."""
    driver: str | None = None
    glibc: str | None = None
    base: str | None = None
    platform: str | None = None


@dataclass(frozen=True, kw_only=True)
class Package:
    """One build. None is unknown, or does not apply."""

    version: str
    filename: str | None = None
    source: str | None = None
    sha256: str | None = None
    cuda: str | None = None
    cxx11_abi: bool | None = None
    built_for: str | None = None
    """The torch version, or range of versions, that an extension was compiled for."""
    compiled: bool = False
    evidence: str | None = None
    """For an extension: "linked", "declared" or "unknown"."""


@dataclass(frozen=True, kw_only=True)
class Result:
    status: int
    """The command's exit status: 0 fine, 1 an error finding, 3 undecided."""
    findings: tuple[Finding, ...]
    packages: Mapping[str, Package]
    """By normalised name."""
    assumptions: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return self.status == 0


def solve(
    requirements: Sequence[str],
    target: Target | None = None,
    *,
    as_of: str | date | None = None,
    build: Sequence[str] = (),
    no_build: bool = False,
    import_check: bool = True,
    indexes: Sequence[str] = (),
    find_links: Sequence[str] = (),
) -> Result:
    """Find builds that fit together, as `lockgen solve` does."""
    options = Options(
        no_build=no_build, import_check=import_check, build=frozenset(map(canonicalize_name, _several(build)))
    )
    return _run(
        lambda session: solve_requirements(
            session,
            _several(requirements),
            _hints(session, target),
            _moment(as_of),
            options,
            indexes=indexes_from_flags(_several(indexes), _several(find_links)),
        )
    )


def check(
    file: str | os.PathLike[str],
    target: Target | None = None,
    *,
    as_of: str | date | None = None,
    cwd: str | os.PathLike[str] | None = None,
    build_args: Mapping[str, str] | None = None,
    make_target: str | None = None,
    args: Sequence[str] = (),
    import_check: bool = True,
    extras: Sequence[str] = (),
    groups: Sequence[str] = (),
    environment: str | None = None,
) -> Result:
    """Check a lock file, a project or an install plan, as `lockgen check` does."""

    def replay(session: Session) -> Report:
        options = PlanOptions(
            hints=_hints(session, target),
            as_of=_moment(as_of),
            cwd=None if cwd is None else Path(cwd),
            build_args=build_args or {},
            make_target=make_target,
            args=_several(args),
            parts=Parts(normalised(_several(extras)), normalised(_several(groups)), environment),
            import_check=import_check,
        )
        return _check(session, Path(file), options)

    return _run(replay)


def doctor(prefix: str | os.PathLike[str] | None = None, *, import_check: bool = True) -> Result:
    """Diagnose an environment, by default the active one, as `lockgen doctor` does. It changes nothing."""
    return _run(lambda session: _doctor(session, None if prefix is None else Path(prefix), import_check=import_check))


def explain(log: str) -> Result:
    """Diagnose the text of a traceback or a bug thread, as `lockgen explain` does."""
    return _run(lambda session: _explain(session, log))


def _run(work: Callable[[Session], Report]) -> Result:
    try:
        with closing(Session.open()) as session:
            report = work(session)
    except (Refusal, Undecided) as error:
        return Result(
            status=error.status,
            findings=findings_of(Report(error.problems)),
            packages={},
            assumptions=error.assumptions,
        )
    packages = {name: Package(**summary_of(build, report.stack)) for name, build in report.stack.items()}
    return Result(status=report.status, findings=findings_of(report), packages=packages, assumptions=report.assumptions)


def _hints(session: Session, target: Target | None) -> TargetHints:
    target = target or Target()
    gpus = None if target.gpus is None else _several(target.gpus)
    return parse_hints(
        session.catalogue, target.python, gpus, target.driver, target.glibc, target.base, target.platform
    )


def _moment(as_of: str | date | None) -> datetime | None:
    return None if as_of is None else parse_as_of(str(as_of))


def _several(texts: Sequence[str]) -> tuple[str, ...]:
    """A string is a sequence of strings too, but is meant as one."""
    return (texts,) if isinstance(texts, str) else tuple(texts)
