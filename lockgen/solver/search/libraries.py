"""The CUDA libraries of a completed stack, and which other versions would fail in the same way."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from lockgen.model.build import Build
from lockgen.model.causes.libraries import CudaDroppedGpus, CudaNeedsDriver, SharedFiles, UnmetLibraries
from lockgen.model.completion import UvResult
from lockgen.model.libraries import Libraries, cuda_in_name
from lockgen.model.markers import requirements_with
from lockgen.model.problem import Problem
from lockgen.model.stack import Stack
from lockgen.scan.libraries.stack import Setting, libraries_of, read_libraries
from lockgen.scan.libraries.wheels import wheel_contents
from lockgen.solver.search.candidate import Candidate
from lockgen.solver.search.finder import CandidateFinder
from lockgen.solver.search.resolve import DeadEnd

_CONDA_CUDA = re.compile(r"cuda|cudnn|libcu|nccl")


def with_libraries(finder: CandidateFinder, stack: Stack, result: UvResult) -> Stack:
    options, spec = finder.options, finder.spec
    from_conda = any(_CONDA_CUDA.search(name) for name in map(str, spec.conda))

    def last_writer(first: str, second: str, path: str) -> str | None:
        arriving = [name for name in (first, second) if not _stays(finder, stack[name])]
        return arriving[0] if len(arriving) == 1 else None

    setting = Setting(
        finder.roots.requirements,
        lambda name: result.packages[name].dependencies if name in result.packages else (),
        lambda build, soname: None if from_conda else options.outside(soname),
        last_writer,
    )
    return read_libraries(finder.session, stack, finder.target, setting, spec.folder)


def is_old_fault(finder: CandidateFinder, problem: Problem) -> bool:
    """Among the libraries of an environment, where nothing that it concerns is changed or asked for."""
    if not isinstance(problem.cause, SharedFiles | UnmetLibraries | CudaNeedsDriver | CudaDroppedGpus):
        return False
    is_asked = problem.package in finder.roots.names and not isinstance(problem.cause, SharedFiles)
    return not is_asked and all(_stays(finder, build) for build in problem.related)


def library_dead_end(finder: CandidateFinder, error: Problem, result: UvResult) -> DeadEnd | None:
    """For all the versions that are built for the same CUDA, which spares a run of uv for each."""
    alike: dict[str, Callable[[Candidate], bool]]
    match error.cause:
        case UnmetLibraries(build, (name, *_), rival):
            known, cuda = finder.catalogue.libraries, build.libraries and build.libraries.cuda

            def is_same(facts: Libraries) -> bool:
                is_implied = known.is_in_toolkit(name) and facts.cuda == cuda
                return is_implied or not facts.needs or known.among(name, facts.needs) is not None

            alike = {build.name: _needing(finder, build, is_same)}
            alike |= {rival[0].name: _holding(finder, rival[0])} if rival else {}
        case CudaNeedsDriver(build, major) | CudaDroppedGpus(build, major):
            alike = {build.name: _needing(finder, build, lambda facts: facts.cuda in (None, major))}
        case SharedFiles(owner, other):
            alike = {build.name: _holding(finder, build) for build in (owner, other)}
        case _:
            return None
    versions = {build.name: build.version for build in error.related if build.name in result.packages}
    return DeadEnd(versions, error, alike) if versions else None


def _stays(finder: CandidateFinder, build: Build) -> bool:
    present = finder.options.present.get(build.name)
    return present is not None and present.version == build.version


def _holding(finder: CandidateFinder, build: Build) -> Callable[[Candidate], bool]:
    """A library wheel's major is that of its soname."""
    if build.torch:
        cuda = Stack([build]).cuda
        return lambda each: bool(
            cuda and (other := Stack(finder.builds(each)[:1]).cuda) and other.release[:1] == cuda.release[:1]
        )
    is_library = finder.catalogue.libraries.cuda_of_wheel(build.name) is not None
    return lambda each: not is_library or each.version.major == build.version.major


def _needing(
    finder: CandidateFinder, build: Build, is_same: Callable[[Libraries], bool]
) -> Callable[[Candidate], bool]:
    """A release of which nothing is known is no way out. Its wheel is read only where no name or row tells."""
    catalogue, target = finder.catalogue, finder.target

    def is_alike(candidate: Candidate) -> bool:
        if candidate.version == build.version or candidate.file is None:
            return True
        other = replace(candidate.release, artifact=candidate.file.artifact)
        told = libraries_of(other, None, (), target.platform, catalogue)
        if told.needs or (cuda_in_name(build.name) and not (build.libraries and build.libraries.needs)):
            return is_same(told)
        contents = wheel_contents(finder.session, other, target, finder.spec.folder, suspected=True)
        metadata = finder.metadata(candidate)
        named = [each.name for each in requirements_with(metadata, target, finder.extras.get(build.name, ()))]
        return is_same(libraries_of(other, contents, named, target.platform, catalogue))

    return cache(is_alike)
