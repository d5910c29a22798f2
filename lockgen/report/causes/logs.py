"""The wording of what only a log can show."""

from collections.abc import Sequence

from packaging.version import Version

from lockgen.model.build import Build
from lockgen.model.causes import logs
from lockgen.model.problem import Cause
from lockgen.model.symbols import abi_of, demangle, span
from lockgen.report.causes.imports import history, title
from lockgen.report.causes.rules import ABI_NAMES
from lockgen.report.wording import Wording, listed, version_range

_UNNAMED = {
    "package": "The package",
    "subject": "A compiled module",
    "file": "A library",
    "here": "an older one",
    "gpu": "this GPU",
}


def word(cause: Cause) -> Wording:
    match cause:
        case logs.LoggedError(template, words, builds):
            stack = f" The text has {listed(map(_with_cuda, builds))}." if builds else ""
            return Wording(logs.filled(template, {**_UNNAMED, **words, "stack": stack}))
        case logs.UndefinedSymbol(_, symbols, _, _, indexed):
            others = "".join(f" {_exported(each, indexed)}" for each in symbols[1:])
            message = _undefined(cause) + (f" The text shows other builds too.{others}" if others else "")
            return Wording(message, detail=tuple(f"undefined symbol: {each.name}" for each in symbols))
        case logs.DriverTooOld(supported, torch, needed, first):
            message = "The NVIDIA driver is too old for the CUDA that torch was built with."
            message += f" It supports CUDA up to {supported}." if supported else ""
            message += f" The default index's torch needs a newer one from {first} on." if first else ""
            return Wording(message + (f" {_with_cuda(torch)} needs driver {needed} or newer." if torch else ""))
        case logs.LoggedName():
            return _missing_name(cause)
        case logs.LoggedBound(package, versions, dependency, wanted, failure, present):
            subject = f"{package} {versions if isinstance(versions, Version) else version_range(versions)}".strip()
            message = f"{subject} {failure} unless {dependency} is {wanted}, which its metadata does not say."
            return Wording(message + (f" The text has {dependency} {present}." if present else ""))
    raise NotImplementedError(cause)


def _missing_name(cause: logs.LoggedName) -> Wording:
    need = cause.need
    place = f" ({need.file}{f':{need.line}' if need.line else ''})" if need.file else ""
    message = f"{cause.importer or 'The code'} needs {need.dotted}{place}, which "
    if cause.is_absent or not need.provider:
        message += "is not installed." + (f" It comes from {need.provider}." if need.provider else "")
        message += f" The package {need.namesake} has a module of that name." if need.namesake else ""
        advice = "install the package that has it"
    else:
        message += f"{title(need)} {cause.found}" if cause.found else f"the installed {title(need)}"
        message += " does not have."
        advice = f"use a release of {title(need)} that has it"
    if cause.is_exact:
        message += history(need)
    else:
        edge, others = ("first", "earlier") if need.came_later else ("last", "later")
        message += f" The {edge} release that is sure to have it is {title(need)} {need.nearest}; "
        message += f"some {others} ones may make it at run time."
    message += f" Its releases were not looked up: {cause.outage}." if cause.outage else ""
    return Wording(
        message, "check its spelling, and where it is meant to come from" if need.use == "doubtful" else advice
    )


def _with_cuda(build: Build) -> str:
    return f"{build} (CUDA {build.torch.cuda})" if build.torch and build.torch.cuda else str(build)


def _exported(symbol: logs.LoggedSymbol, indexed: Sequence[Version]) -> str:
    if symbol.releases:
        return f"{demangle(symbol.name)} is exported by torch {span(symbol.releases)}."
    return f"No torch release from {span(indexed)} exports {demangle(symbol.name)}."


def _undefined(cause: logs.UndefinedSymbol) -> str:
    symbol, torch, name = cause.symbols[0], cause.torch, demangle(cause.symbols[0].name)
    if cause.reason == "two-torches":
        return (
            f"One of torch's own libraries lacks {name} in another, so they come from two torches: "
            "a libtorch on LD_LIBRARY_PATH, or one install over another."
        )
    if cause.reason == "stale":
        return f"{cause.subject} was compiled at run time for an earlier torch. {_exported(symbol, cause.indexed)}"
    if cause.reason == "abi":
        why = _other_abi(cause)
    elif cause.reason == "cpu-only":
        why = f"which only CUDA builds of torch have, but {torch} is CPU-only."
    elif releases := symbol.releases or symbol.twins:
        which = "that release" if len({each.release[:2] for each in releases}) == 1 else "one of those"
        why = f"which torch {span(releases)} exports, so it was built for {which}.{_beside(cause, releases)}"
    else:
        why = f"which no torch release from {span(cause.indexed)} exports: it was built for an older or newer one, "
        why += "a nightly or a vendor's." + (f" The text has {torch}." if torch else "")
    if cause.image:
        why += f" {cause.image} has NVIDIA's own build, {torch}, which lies between releases, "
        why += "so a wheel made for a release does not fit it."
    return f"{cause.subject or 'An extension'} needs {name}, {why}"


def _other_abi(cause: logs.UndefinedSymbol) -> str:
    symbol, abi = cause.symbols[0], bool(abi_of(cause.symbols[0].name))
    why = (
        f"so it was compiled with {ABI_NAMES[abi]}, but {cause.torch or 'its torch'} has {ABI_NAMES[not abi]}. "
        "The default index's torch has the old ABI through 2.6 and the C++11 one from 2.7; "
        "NGC's, conda-forge's and 2.6.0+cu126 have the C++11 one."
    )
    if abi and cause.labelled_old_abi:
        why += " Some wheels that are labelled cxx11abiFALSE have the C++11 ABI all the same."
    # An unknown torch is taken for the newest.
    having, version = (*symbol.releases, *symbol.twins), cause.torch.version if cause.torch else cause.indexed[-1]
    if symbol.twins and all(each.release[:2] != version.release[:2] for each in having):
        why += f" In either ABI, only torch {span(having)} has that function."
    return why


def _beside(cause: logs.UndefinedSymbol, releases: Sequence[Version]) -> str:
    if cause.reason == "hidden-torch":
        return (
            f" The text has {cause.torch}, which does export it: another torch was imported "
            "(see the user's site-packages and PYTHONPATH), or none was imported first."
        )
    if cause.torch:
        return "" if cause.image else f" The text has {cause.torch}."
    in_oldest, in_newest = releases[0] == cause.indexed[0], releases[-1] == cause.indexed[-1]
    if in_oldest and in_newest:
        return f" Either torch was not imported first, or this one is CPU-only or older than {span(releases[:1])}."
    return f" It is being loaded with {'an older' if in_newest else 'a newer' if in_oldest else 'another'} torch."
