"""The indexes and pages of links that a plan names, as a spec's [indexes]."""

import os
from dataclasses import replace
from pathlib import Path

from lockgen.formats.safe import normal_path
from lockgen.model.origin import ExtraIndex
from lockgen.plans.replay.environment import PlanEnvironment
from lockgen.plans.replay.further_indexes import StepIndex
from lockgen.report.wording import wording_of
from lockgen.session import Session


def imported_indexes(
    session: Session, environment: PlanEnvironment, folder: Path, *, stand_ins: bool
) -> tuple[tuple[ExtraIndex, ...], list[str]]:
    """For a spec in `folder`, with a line for each that is left out. One that is not read is asked for all."""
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
    return tuple(kept), left_out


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
