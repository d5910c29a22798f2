"""What a build will take, said before it starts."""

import math
import os
from pathlib import Path

from lockgen.catalogue.source_rows import offers
from lockgen.install.build.cache import locked_archs
from lockgen.install.build.jobs import GB, available_resources, requested_jobs
from lockgen.model.causes.sources import OthersPublish
from lockgen.model.lock import Resolution
from lockgen.model.origin import FROM_DEFAULT_INDEX
from lockgen.model.spec import BuildSettings
from lockgen.report.wording import wording_of
from lockgen.session import Session

_GB_PER_JOB = 2.0
"""Where the catalogue has no figure: about what a compiler takes for a file that includes torch's headers."""
_COMPILED_SUFFIXES = (".c", ".cc", ".cpp", ".cu")


def announce_build(session: Session, resolution: Resolution, name: str, project: Path, finished: int) -> int:
    """Returns how many compilers to run at once."""
    say = session.progress.say
    recipe, package = resolution.recipes[name], session.catalogue.package(name, resolution.stack[name].version)
    row = package.build if package else None
    gb_per_job = (row and row.memory_per_job_gb) or _GB_PER_JOB
    resources = available_resources()
    jobs = requested_jobs(os.environ, recipe.env) or resources.jobs(gb_per_job)
    if not recipe.uses_torch or not (recipe.toolchain or resolution.target.base):
        return jobs
    archs = locked_archs(recipe)
    gpus = "".join(f", sm_{arch}" for arch in archs)
    what = f"Building {name} {resolution.stack[name].version.public} for {resolution.stack.torch}{gpus}"
    pace = f"{jobs} at a time, about {gb_per_job:g} GB each"
    if row and row.files and row.minutes_per_file:
        share_off = len(set(recipe.settings.disable)) / max(1, len(row.disable))
        saving = share_off * (row.minutes_per_file - (row.minutes_per_file_disabled or row.minutes_per_file))
        minutes = math.ceil(max(1, row.files - finished) / jobs) * (row.minutes_per_file - saving) * max(1, len(archs))
        say(f"{what}: about {row.files} files, {pace}, roughly {_duration(minutes)}.")
    else:
        files = sum(file.suffix in _COMPILED_SUFFIXES for file in project.rglob("*.c*"))
        say(f"{what}: up to {files} files, {pace}; a file that includes torch takes a minute or so.")
    torch = resolution.stack.torch.torch if resolution.stack.torch else None
    others = offers(session.catalogue.sites, name, resolution.target, torch.cuda if torch else None)
    if others and recipe.source.origin == FROM_DEFAULT_INDEX and recipe.settings == BuildSettings() and not finished:
        offer = wording_of(OthersPublish(name, others, as_flags=False))
        say("\n  ".join([offer.message, *offer.detail]))
    if recipe.settings.disable:
        say(f"Left out, so that calls which use them will raise: {', '.join(recipe.settings.disable)}.")
    if jobs * gb_per_job * GB > resources.memory:
        say(f"Only {resources.memory / GB:.1f} GB of memory is free, so the build may be killed.")
    say(f"Resuming: {finished} already compiled." if finished else "If it is stopped, it will resume.")
    return jobs


def _duration(minutes: float) -> str:
    if minutes >= 90:
        return f"{minutes / 60:.1f} hours"
    return f"{round(minutes)} minutes" if minutes >= 1.5 else "a minute"
