"""The link check: whether what an extension's binaries ask for is what a torch exports."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.version import Version

from lockgen.model.accelerator import CPU
from lockgen.model.build import Build, TorchBuild
from lockgen.model.finding import Finding, Severity
from lockgen.model.needs import Binary, Exports, Needs
from lockgen.model.target import Target
from lockgen.rules.symbols import abi_of, demangle, most_telling, span

_TORCH_TAG = re.compile(r"torch[_-]?(\d)[._]?(\d{1,2})")
_NAMED = 3
_LISTED = 8


@dataclass(frozen=True)
class _Misfit:
    binary: Binary
    missing: list[str]


def link_findings(extension: Build, torch: Build, target: Target) -> Iterator[Finding]:
    """A missing symbol proves failure. None missing proves nothing, so the declared rules still apply."""
    needs, build = extension.needs, torch.torch
    if needs is None or build is None:
        return
    if build.exports is not None and (misfits := _misfits(needs, build, build.exports)):
        yield _missing_symbols(extension, needs, build, build.exports, misfits)
    if tagged := _other_torches(needs, build.version):
        yield Finding(
            "no-binary-for-torch",
            f"{extension} has one binary for each of torch {span(tagged)}, and none for {build}.",
            severity="warning",
            package=extension.name,
            fix=f"if its compiled part is needed, use one of those, or a release of {extension.name} for {build}",
        )
    if extension.built_for is not None and extension.built_for.cuda is None and not target.cpu_only:
        yield from _no_cuda_alternative(extension, needs, build)


def is_linked(extension: Build, torch: Build) -> bool:
    """Its symbols were read, and all resolve."""
    needs, build = extension.needs, torch.torch
    if needs is None:
        return extension.built_for is not None and extension.built_for.linked_to == torch.version
    if needs.unreadable or not needs.torch_choices or build is None or build.exports is None:
        return False
    return not _other_torches(needs, build.version) and _misfits(needs, build, build.exports) == []


def unreadable_findings(build: Build) -> Iterator[Finding]:
    for path, reason in build.needs.unreadable if build.needs else ():
        yield Finding(
            "unreadable-binary",
            f"{path} of {build} could not be read ({reason}), so it was not checked.",
            severity="warning",
            package=build.name,
            fix=f"if it is damaged: pip install --force-reinstall --no-deps {build.name}=={build.version}",
            file=path,
        )


def _misfits(needs: Needs, torch: TorchBuild, exports: Exports) -> list[_Misfit] | None:
    """For each group of which nothing fits, the member that comes closest."""
    misfits = []
    for choice in needs.torch_choices:
        tried = []
        for binary in _meant_for(choice, torch.version):
            missing = exports.missing(binary.symbols)
            if missing is None:
                return None
            tried.append(_Misfit(binary, missing))
        closest = min(tried, key=lambda misfit: len(misfit.missing), default=None)
        if closest and closest.missing:
            misfits.append(closest)
    return misfits


def _meant_for(choice: tuple[Binary, ...], torch: Version) -> tuple[Binary, ...]:
    """A package with one file per torch loads the one that bears this torch's number, or none."""
    tags = [_torch_tag(binary) for binary in choice]
    own = tuple(binary for binary, tag in zip(choice, tags, strict=True) if tag and tag.release == torch.release[:2])
    return own if own or (all(tags) and len(set(tags)) > 1) else choice


def _torch_tag(binary: Binary) -> Version | None:
    tag = _TORCH_TAG.search(binary.path)
    return Version(f"{tag[1]}.{tag[2]}") if tag else None


def _other_torches(needs: Needs, torch: Version) -> list[Version]:
    """The torches that it has files for, where this one is not among them."""
    unserved = (choice for choice in needs.torch_choices if not _meant_for(choice, torch))
    return sorted({tag for choice in unserved for binary in choice if (tag := _torch_tag(binary))})


def _missing_symbols(
    extension: Build, needs: Needs, torch: TorchBuild, exports: Exports, misfits: list[_Misfit]
) -> Finding:
    missing = {symbol for misfit in misfits for symbol in misfit.missing}
    listed = most_telling(missing, _LISTED)
    names = ", ".join(dict.fromkeys(demangle(symbol) for symbol in listed[:_NAMED]))
    if len(missing) > _NAMED:
        names += f" and {len(missing) - _NAMED} more"
    fitting = fitting_releases(needs, exports)
    abis = {abi_of(symbol) for symbol in missing} - {None}

    code, cause = "torch-mismatch", ""
    if torch.cxx11_abi is not None and abis == {not torch.cxx11_abi}:
        theirs, ours = ("old", "C++11") if torch.cxx11_abi else ("C++11", "old")
        code, cause = "cxx11-abi", f" It was compiled with the {theirs} ABI, and this torch with the {ours} one."
    elif torch.accelerator == CPU and all("cuda" in symbol.lower() for symbol in missing):
        code, cause = "cuda-runtime", " It was compiled for a CUDA torch, and this one is CPU-only."
    if fitting:
        cause += f" The default builds of torch {span(fitting)} export all that it needs."

    fix = f"use a build of {extension.name} for {torch}"
    if code == "cuda-runtime":
        fix = f"install a CUDA build of torch, or a CPU build of {extension.name}"
    elif fitting:
        fix += f", or pin torch=={_best(fitting, extension)}"
    severity: Severity = "warning" if needs.plug_in else "error"
    subject = f"The optional torch plug-in of {extension}" if needs.plug_in else str(extension)
    return Finding(
        code,
        f"{subject} will fail to load on {torch}, which lacks {names}.{cause}",
        severity=severity,
        package=extension.name,
        fix=fix,
        detail=tuple(
            f"{next(misfit.binary.path for misfit in misfits if symbol in misfit.missing)}: undefined symbol: {symbol}"
            for symbol in listed
        ),
    )


def fitting_releases(needs: Needs, exports: Exports) -> list[Version]:
    per_choice = [
        {release for binary in choice for release in exports.releases_with(binary.symbols)}
        for choice in needs.torch_choices
    ]
    return sorted(set.intersection(*per_choice))


def _best(fitting: list[Version], extension: Build) -> Version:
    """The newest of the minor that it was built for or, failing that, the newest."""
    built_for = extension.built_for
    wanted = built_for.torch if built_for else None
    return max(fitting, key=lambda release: (wanted is not None and release.release[:2] == wanted.release[:2], release))


def _no_cuda_alternative(extension: Build, needs: Needs, torch: TorchBuild) -> Iterator[Finding]:
    """`built_for.cuda` speaks for a wheel with one runtime; this is for those with a file per CUDA."""
    if torch.cuda is None:
        return
    for choice in needs.torch_choices:
        majors = {binary.cuda for binary in choice}
        if len(majors) > 1 and None not in majors and torch.cuda.major not in majors:
            shipped = " and ".join(sorted(map(str, majors)))
            yield Finding(
                "cuda-runtime",
                f"{extension} has binaries for CUDA {shipped}, but {torch} brings CUDA {torch.cuda}.",
                package=extension.name,
                fix=f"use a torch built for one of those, or a build of {extension.name} for CUDA {torch.cuda.major}",
            )
            return
