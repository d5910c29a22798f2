"""The rule for a package that picks its library by name: the one for the torch beside it has to be there."""

from collections.abc import Iterator

from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.catalogue.labels import minor_of
from lockgen.model.accelerator import Rocm
from lockgen.model.build import TORCH, Build, TorchBuild
from lockgen.model.causes.rules import NoLibraryToPick, SkipsBinary
from lockgen.model.fixes import Fix, Require
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.model.target import Target
from lockgen.rules.single import audit_build


def pick_problem(build: Build, torch: Build, target: Target) -> Problem | None:
    picks, facts = build.picks, torch.torch
    if picks is None or facts is None:
        return None
    if picks.by == "torch":
        code, wanted = Code.TORCH_MISMATCH, Version(torch.version.public)
    elif facts.cuda and not target.cpu_only:
        code, wanted = Code.CUDA_RUNTIME, Version(f"{facts.cuda.major}.{facts.cuda.minor}")
    elif (rocm := _rocm(facts)) and picks.served_rocm is not None and not target.cpu_only:
        code, wanted = Code.CUDA_RUNTIME, rocm
    else:
        return None
    is_served = picks.serves(wanted, rocm=picks.by != "torch" and not facts.cuda)
    return None if is_served else Problem.of(code, NoLibraryToPick(build, picks, facts), build, torch)


def _rocm(torch: TorchBuild) -> Version | None:
    version = torch.accelerator.version if isinstance(torch.accelerator, Rocm) else None
    return version and minor_of(version)


def skipped_binary(build: Build, torch: Build, target: Target, catalogue: Catalogue) -> Problem | None:
    """A published build that looks at torch's version before it tries its binary. One from a checkout does not."""
    row, facts = catalogue.package(build.name, build.version), torch.torch
    allowed = row.loads_binary_on if row else None
    if allowed is None or facts is None or facts.kind not in ("release", "conda") or facts.version in allowed:
        return None
    if build.built_for is None or build.compiled or "git" in (build.version.local or ""):
        return None
    releases = (version for version, platform in catalogue.torches.releases if platform == target.platform)
    cause = SkipsBinary(build, facts, tuple(sorted(allowed.filter(releases))))
    return Problem.of(Code.NO_BINARY_FOR_TORCH, cause, build, torch, severity="warning")


def pick_fixes(cause: NoLibraryToPick, target: Target, catalogue: Catalogue) -> Iterator[Fix]:
    """A later release, where torch's CUDA came after its libraries; and the newest torch that it serves."""
    build, picks, cuda = cause.build, cause.picks, cause.torch.cuda
    if picks.by != "torch" and (rocm := _rocm(cause.torch)):
        if all(each < rocm for each in picks.served_rocm or ()):
            yield Require.of(f"{build.name}>{build.version.public}")
        return
    if picks.by != "torch" and cuda and all(each < cuda for each in picks.served):
        yield Require.of(f"{build.name}>{build.version.public}")
    releases = (version for version, platform in catalogue.torches.releases if platform == target.platform)
    for version in sorted(releases, reverse=True) if cause.torch.kind != "vendor" else ():
        torch = catalogue.describe(TORCH, version, platform=target.platform)
        if not (pick_problem(build, torch, target) or errors_in(audit_build(torch, target, catalogue))):
            yield Require.of(f"{TORCH}=={version}")
            return
