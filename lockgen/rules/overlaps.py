"""The rule for two distributions that own the same files."""

from collections.abc import Iterator

from packaging.requirements import Requirement

from lockgen.catalogue.catalogue import Catalogue
from lockgen.model.build import Build
from lockgen.model.causes.libraries import SharedFiles
from lockgen.model.finding import Severity
from lockgen.model.fixes import Fix, KeepOne, Remove, Require
from lockgen.model.libraries import Libraries, requirement_for_cuda
from lockgen.model.problem import Code, Problem
from lockgen.model.stack import Stack
from lockgen.model.target import Target


def overlap_problems(stack: Stack, target: Target, catalogue: Catalogue) -> Iterator[Problem]:
    return filter(None, (_problem(cause, target) for cause in shared_files(stack, catalogue)))


def shared_files(stack: Stack, catalogue: Catalogue) -> Iterator[SharedFiles]:
    """Each pair once, with the one that should keep the files as their owner."""
    for owner in stack.values():
        for overlap in _facts(owner).overlaps:
            other = stack.get(overlap.other)
            if other is None or not any(each.other == owner.name for each in _facts(other).overlaps):
                continue
            user, others_user = (_user(*pair, stack, catalogue) for pair in ((owner, other), (other, owner)))
            ours = _claim(owner, user, overlap.is_kept is True, stack)
            if (ours, other.name) > (_claim(other, others_user, overlap.is_kept is False, stack), owner.name):
                yield SharedFiles(owner, other, overlap.file, overlap.is_kept, user, overlap.by_design)


def _problem(cause: SharedFiles, target: Target) -> Problem | None:
    """A warning only where the user can end it: by another request or, once installed, by a command."""
    owner, other = cause.owner, cause.other
    # Often neither a GPU build nor its CPU twin can be left out, and `create` installs the GPU build last.
    is_lost = cause.is_kept is False or (cause.is_kept is None and _facts(other).cuda is not None)
    fails = cause.needed_by is not None and is_lost and (".so" in cause.file and not target.cpu_only)
    pin, fixes = Requirement(f"{owner.name}=={owner.version}"), list[Fix]()
    if cause.is_kept is None:
        fixes += _other_requests(cause)
    if not fails and (cause.by_design or not (fixes or cause.needed_by or cause.is_kept is not None)):
        return None
    fixes.append(KeepOne(pin, other.name))
    severity: Severity = "error" if fails else "warning"
    return Problem(Code.LIBRARY_SHADOWED, cause, severity, owner.name, tuple(fixes), related=(owner, other))


def _other_requests(cause: SharedFiles) -> Iterator[Fix]:
    owner, other = cause.owner, cause.other
    for build, rest in ((other, owner), (owner, other)):
        request, cuda = _facts(build).request, _facts(rest).cuda
        if request and cuda and (variant := requirement_for_cuda(request, cuda)):
            yield Require((variant,), replacing=request)
    if _is_named(other) or (_is_named(owner) and not cause.needed_by):
        yield Remove(((other if _is_named(other) else owner).name,))
    elif not cause.needed_by and ".so" in cause.file and owner.version != other.version:
        # Builds of one release differ only in what they leave out.
        older, newer = sorted((owner, other), key=lambda build: build.version)
        yield Require.of(f"{newer.name}=={older.version}")


def _user(owner: Build, other: Build, stack: Stack, catalogue: Catalogue) -> Build | None:
    """What needs the owner's copy, since the other is for another CUDA or for none."""
    cuda, others = _facts(owner).cuda, _facts(other).cuda
    if cuda is None or cuda == others:
        return None
    if others is None:
        return owner
    if stack.cuda:
        return stack.torch if stack.cuda.major == cuda else None
    users = (each for each in stack.values() if not catalogue.libraries.cuda_of_wheel(each.name))
    return next((each for each in users if _facts(each).cuda == cuda), None)


def _claim(build: Build, user: Build | None, is_kept: bool, stack: Stack) -> tuple[int, ...]:
    return user is not None, _is_torchs(build, stack), _facts(build).cuda or 0, is_kept, _is_named(build)


def _is_torchs(build: Build, stack: Stack) -> bool:
    return bool(
        stack.torch and any(line.replace("_", "-").startswith(f"{build.name}=") for line in stack.torch.requires)
    )


def _is_named(build: Build) -> bool:
    request = _facts(build).request
    return request is not None and request.name == build.name


def _facts(build: Build) -> Libraries:
    return build.libraries or Libraries()
