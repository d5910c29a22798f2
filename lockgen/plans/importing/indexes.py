"""The indexes and pages of links that a plan names, as a spec's [indexes]."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from lockgen.formats.safe import normal_path
from lockgen.model.causes.sources import UnreadIndex
from lockgen.model.fixes import RunCommand
from lockgen.model.origin import ExtraIndex
from lockgen.model.problem import Cause, Code, Problem
from lockgen.model.report import Report
from lockgen.plans.replay.environment import PlanEnvironment
from lockgen.plans.replay.further_indexes import StepIndex
from lockgen.report.wording import wording_of
from lockgen.session import Session


@dataclass(frozen=True)
class ImportedIndexes:
    kept: tuple[ExtraIndex, ...]
    left_out: tuple[str, ...]
    """A line for each."""
    unread: Mapping[str, Cause]
    """Why, by the URL of one that is kept. Nothing can be locked without it."""

    def report(self, folder: Path) -> Report:
        comment = "where it can be read; or import again with --stand-ins, for the default index's packages"
        fixes = (RunCommand(f"lockgen lock {shlex.quote(str(folder))}", comment),)
        causes = (UnreadIndex(url, why) for url, why in self.unread.items())
        return Report(tuple(Problem(Code.UNREACHABLE, cause, fixes=fixes) for cause in causes), undecided=True)


def imported_indexes(
    session: Session, environment: PlanEnvironment, folder: Path, *, stand_ins: bool
) -> ImportedIndexes:
    """For a spec in `folder`. One that is not read is asked for all."""
    kept: list[ExtraIndex] = []
    left_out: list[str] = []
    # Of two that have a package, the later step's has the last word, and a main index is asked last.
    steps = {each.index.url: each for each in reversed(environment.indexes)}.values()
    for step in sorted(steps, key=lambda each: each.is_main):
        index, packages = step.index, _packages(session, environment, step)
        if packages is not None:
            packages -= {name for other in kept for name in other.packages}
        if step.failure and stand_ins:
            left_out.append(
                f"the index {index.url}, with the default one in its place: {wording_of(step.failure).message}"
            )
        elif packages == set():
            left_out.append(f"the index {index.url}, which has nothing that the plan asks for")
        else:
            taken = {other.name for other in kept}
            name = next(each for n in range(1, len(kept) + 2) if (each := index.name + f"-{n}" * (n > 1)) not in taken)
            url = normal_path(os.path.relpath(index.url, folder)) if index.index.is_local else index.url
            kept.append(replace(index, name=name, url=url, packages=tuple(sorted(packages or ()))))
    unread = {each.index.url: each.failure for each in steps if each.failure and not stand_ins}
    return ImportedIndexes(
        tuple(kept), tuple(left_out), {one.url: unread[one.url] for one in kept if one.url in unread}
    )


def _packages(session: Session, environment: PlanEnvironment, step: StepIndex) -> set[str] | None:
    """Those to bind to it; None for all that it has."""
    asked, index = {each.name for each in environment.requested}, step.index
    if step.failure:
        sites = [site for site in session.catalogue.sites if site.covers(index.url) and not site.for_sdists]
        return {name for name in (*asked, *environment.packages) if any(site.has(name) for site in sites)} or None
    if step.is_main:
        return None
    source = session.using([index], Path()).source(index.index)
    installed = {name: each.build.filename for name, each in environment.packages.items()}
    elsewhere = (name for name, each in environment.packages.items() if each.metadata and name not in asked)
    taken = {name for name in elsewhere if any(file.filename == installed[name] for file in source.files(name))}
    return taken | {name for name in asked if source.files(name)}
