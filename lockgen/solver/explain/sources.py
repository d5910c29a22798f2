"""Notes on where else wheels are published, and on indexes that gave nothing."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.artifacts import fetch_artifact
from lockgen.backends.git import checkout_artifact
from lockgen.catalogue.source_rows import offers
from lockgen.indexes.metadata import unpack_descriptions
from lockgen.model.accelerator import CPU
from lockgen.model.build import TORCH, Build
from lockgen.model.causes.solver import HeldBack, NoWheelForTorch
from lockgen.model.causes.sources import CpuBuild, NotOnItsIndex, OthersPublish, SiteNotAsked, UnusedIndex
from lockgen.model.errors import BadInput, LockgenError, Refusal, Undecided
from lockgen.model.markers import applies, parse_requirement
from lockgen.model.origin import Git, Local
from lockgen.model.problem import Cause, Code, Problem
from lockgen.model.stack import Stack
from lockgen.projects.build_system import read_build_system
from lockgen.solver.search.finder import CandidateFinder

_MOST_NOTES = 3


def with_sources(finder: CandidateFinder, stack: Stack, problems: Sequence[Problem]) -> list[Problem]:
    """A solution's problems, with the offers and the notes."""
    notes: list[Problem] = []
    cuda = stack.torch.torch.cuda if stack.torch and stack.torch.torch else None
    for name, build in stack.items():
        skipped, is_wheel = finder.sites.skipped.get(name), bool(build.artifact and build.artifact.is_wheel)
        is_provided = bool(build.artifact and build.artifact.is_provided)
        if skipped and not is_provided and not (is_wheel and skipped.site.for_sdists):
            notes.append(_not_asked(finder, name))
        if finder.target.gpus and build.built_for and _is_for_cpu(finder, build):
            notes.append(Problem(Code.GPU_ARCH, CpuBuild(build), "warning", name))
        was_asked_for = name in (*finder.options.build, *finder.spec.build, *finder.roots.direct)
        if build.compiled and not (was_asked_for or skipped) and (offer := _offer(finder, name, cuda)):
            notes.append(Problem(Code.OTHER_SOURCE, replace(offer, compiled=build), "note", name))
    return [*(_with_offer(finder, each) for each in problems), *notes, *_out_of_reach(finder), *_unused(finder, stack)]


def with_sources_in(finder: CandidateFinder, error: LockgenError) -> LockgenError:
    """A package that only a site has is not unknown for the site's being down."""
    first = error.problems[0]
    if isinstance(error, BadInput) and (name := first.package):
        if name in finder.sites.skipped:
            return Undecided(replace(_not_asked(finder, name), severity="error"))
        own = next((each for each in finder.spec.indexes if name in each.packages), None)
        if own and not finder.index.files(name):
            error.problems = (replace(first, cause=NotOnItsIndex(name, own), fixes=()),)
    if isinstance(error, Refusal):
        error.problems += tuple(_not_asked(finder, name) for name in sorted(finder.sites.skipped))
        error.problems += tuple(finder.unusable.values())[:_MOST_NOTES]
        for name in dict.fromkeys(_unfitting(first.cause)):
            if offer := _offer(finder, name, finder.catalogue.newest_cuda(finder.target)):
                error.problems += (Problem(Code.OTHER_SOURCE, offer, "note", name),)
    return error


def _is_for_cpu(finder: CandidateFinder, build: Build) -> bool:
    files = (each for each in finder.candidates(build.name) if each.file and each.file.artifact.origin == build.origin)
    same = (each.labels for each in files if each.file and each.file.filename == build.filename)
    return finder.is_elsewhere(build.name) and any(labels and labels.accelerator == CPU for labels in same)


def _out_of_reach(finder: CandidateFinder) -> list[Problem]:
    return [each for each in finder.unusable.values() if each.code == Code.OUT_OF_REACH][:_MOST_NOTES]


def _not_asked(finder: CandidateFinder, name: str) -> Problem:
    skipped = finder.sites.skipped[name]
    cause = SiteNotAsked(name, "/".join(skipped.site.url.split("/")[:3]), skipped.error.problems[0].cause)
    return Problem(Code.OUT_OF_REACH, cause, "note", name)


def _with_offer(finder: CandidateFinder, problem: Problem) -> Problem:
    if not isinstance(cause := problem.cause, HeldBack):
        return problem
    newest = (
        finder.catalogue.torches.default(cause.newest, finder.target.platform) if problem.package == TORCH else None
    )
    limits = (newest.cuda if newest else None, finder.catalogue.newest_cuda(finder.target))
    cuda = min(filter(None, limits), default=None)
    offer = next(filter(None, (_offer(finder, name, cuda) for name in _unfitting(cause.because))), None)
    return replace(problem, cause=replace(cause, offer=offer)) if offer else problem


def _unfitting(cause: object) -> Iterator[str]:
    """The extensions of which a cause, or one inside it, says that no wheel fits."""
    if isinstance(cause, NoWheelForTorch):
        yield from (build.name for build in cause.extensions)
    elif isinstance(cause, Build):
        yield from [cause.name] if cause.built_for else []
    elif isinstance(cause, Cause | tuple):
        for part in cause if isinstance(cause, tuple) else vars(cause).values():
            yield from _unfitting(part)


def _offer(finder: CandidateFinder, name: str, cuda: Version | None) -> OthersPublish | None:
    indexes = () if finder.is_elsewhere(name) else offers(finder.catalogue.sites, name, finder.target, cuda)
    return OthersPublish(name, indexes, as_flags=not finder.options.for_lock) if indexes else None


def _unused(finder: CandidateFinder, stack: Stack) -> Iterator[Problem]:
    """A mistyped URL answers 404 for every package, and a mistyped name leaves the real one unbound."""
    spec = finder.spec
    # What this target leaves out may be all that an index is for.
    named = (each for each in spec.requires if isinstance(each, Requirement))
    if not spec.indexes or finder.limits.excluded or not all(applies(each, finder.target) for each in named):
        return

    def owners(names: Iterable[str]) -> set[str]:
        return {file.index.name for name in names if finder.is_elsewhere(name) for file in finder.index.files(name)}

    used = owners(stack)
    for build in stack.values() if len(used) < len(spec.indexes) else ():
        with suppress(LockgenError):
            used |= owners(each.name for each in map(parse_requirement, _build_requires(finder, build)) if each)
    for index in spec.indexes:
        if index.name not in used:
            strays = tuple(name for name in index.packages if name not in stack)
            yield Problem(Code.UNUSED_SETTINGS, UnusedIndex(index, strays), "warning")


def _build_requires(finder: CandidateFinder, build: Build) -> Sequence[str]:
    source, spec = build.artifact, finder.spec
    if source is None or source.is_wheel or source.is_provided:
        return ()
    if isinstance(source.origin, Git):
        folder = checkout_artifact(finder.session, source)
    elif isinstance(source.origin, Local) and source.filename is None:
        folder = spec.folder / source.origin.path
    else:
        folder = unpack_descriptions(finder.session, fetch_artifact(finder.session.at(spec.folder), build.name, source))
    settings = spec.build.get(build.name)
    return [*read_build_system(folder)["requires"], *(settings.requires if settings else ())]
