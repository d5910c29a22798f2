"""The fixes for a package that lacks a CUDA library, or whose CUDA the driver does not run."""

from collections.abc import Iterator
from itertools import groupby, islice

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.build import TORCH, Build
from lockgen.model.fixes import Fix, Require
from lockgen.model.libraries import requirement_for_cuda
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.rules.single import audit_build


def for_other_cuda(build: Build, cuda: int, catalogue: Catalogue) -> Iterator[Fix]:
    """The variant of the request, or of the package itself; then its releases for that CUDA."""
    known, own = catalogue.libraries, Requirement(build.name)
    row, request = known.loads(build.name, build.version), build.libraries and build.libraries.request
    if request and (variant := requirement_for_cuda(request, cuda)):
        yield Require((variant,), replacing=request)
    elif variant := requirement_for_cuda(own, cuda):
        variant.extras = set(row.extras if row else ())
        yield Require((variant,), replacing=own)
    rows = (each for each in reversed(known.loads_rows(build.name)) if known.cuda_of(each.libraries) == cuda)
    if (other := next(rows, None)) and other is not row:
        yield _releases(build, other.versions)


def library_fixes(
    build: Build, missing: list[str], stack: Stack, target: Target, catalogue: Catalogue
) -> Iterator[Fix]:
    """Best first: a build that fits what is here, its extra, the wheels that it lacks, a torch that brings them."""
    known, cuda = catalogue.libraries, build.libraries.cuda if build.libraries else None
    here = [soname for each in stack.values() if each.libraries for soname in each.libraries.provides]
    theirs = stack.cuda.major if stack.cuda else known.cuda_of(here)
    if theirs and theirs != cuda:
        yield from for_other_cuda(build, theirs, catalogue)
    elif theirs:
        rows = reversed(known.loads_rows(build.name))
        runs = groupby(rows, lambda row: bool(row.libraries) and all(known.among(each, here) for each in row.libraries))
        for run in islice((list(run) for fits, run in runs if fits), 1):
            floor = (str(clause) for clause in run[-1].versions if clause.operator.startswith(">"))
            ceiling = (str(clause) for clause in run[0].versions if clause.operator.startswith("<"))
            yield _releases(build, SpecifierSet(",".join((*floor, *ceiling))))
    own, request = known.loads(build.name, build.version), build.libraries and build.libraries.request
    if own and own.extras and request and request.name == build.name and not (theirs or request.extras or request.url):
        yield Require((Requirement(f"{build.name}[{','.join(own.extras)}]{request.specifier}"),), replacing=request)
    wheels = {str(wheel): wheel for soname in missing if (wheel := known.wheel_for(soname, cuda))}
    # A torch for the same CUDA pins these wheels, whether or not they are seen here.
    is_pinned = stack.cuda and theirs == cuda and any(known.among(each, here, any_major=True) for each in missing)
    if wheels and not is_pinned and not any(wheel.name in stack for wheel in wheels.values()):
        yield Require(tuple(wheels.values()))
    if stack.torch and not stack.torch.is_from_image and stack.cuda and cuda:
        yield from islice(_torches_with(missing, cuda, target, catalogue), 1)


def _releases(build: Build, versions: SpecifierSet) -> Require:
    request, wanted = build.libraries and build.libraries.request, Requirement(f"{build.name}{versions}")
    if not (request and request.name == build.name):
        return Require((wanted,))
    wanted.extras = request.extras
    return Require((wanted,), replacing=request if request.specifier else None)


def _torches_with(missing: list[str], cuda: int, target: Target, catalogue: Catalogue) -> Iterator[Fix]:
    known = catalogue.libraries
    for version in (
        version for version, platform in reversed(catalogue.torches.releases) if platform == target.platform
    ):
        torch = catalogue.describe(TORCH, version, platform=target.platform)
        if torch.torch and torch.torch.cuda and torch.torch.cuda.major == cuda:
            brought = known.of_torch(version, cuda)
            if all(known.among(each, brought) for each in missing) and not any(audit_build(torch, target, catalogue)):
                yield Require.of(f"{TORCH}=={version}")
