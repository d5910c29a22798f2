"""Explains "undefined symbol"."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from packaging.version import Version

from lockgen.diagnose.logs.advice import fitting_build
from lockgen.diagnose.logs.facts import LogFacts
from lockgen.diagnose.logs.foreign_symbols import Undefined, foreign_problem
from lockgen.diagnose.logs.patterns import phrase
from lockgen.model.accelerator import CPU
from lockgen.model.build import TORCH, Build
from lockgen.model.problem import Code, Problem
from lockgen.model.symbols import abi_of, demangle, is_torch_symbol, span, stem
from lockgen.scan.binary.export_index import shipped_index

_UNDEFINED = phrase(
    r"""ndefined symbol\W{1,8}(?P<symbol>\w{0,2000})|symbol (?P<versioned>\w{1,500}),? version \S{1,60} not defined"""
)
_CONTINUATION = re.compile(r"\n(\w{1,2000})")
_FILE = re.compile(r"""([^\s'":(]*\.so[.\d]*)\W*(?:[Uu]|symbol lookup error\W*)?$""")
_DEMANGLED = re.compile(r"((?:at|c10d?|torch|caffe2)(?:::~?\w{1,80}){1,8})(\([^\n]{0,1000})?")
_BUILT_AT_RUN_TIME = re.compile(r"(.*?/(?:torch_extensions|\.cache/flashinfer))/")
_MOST = 200
_FURTHER_SYMBOLS = 3


def symbol_problems(facts: LogFacts) -> Iterator[Problem]:
    by_package: dict[str | None, dict[str, Undefined]] = {}
    untold: dict[str | None, int] = {}
    for error in _errors(facts):
        package = (facts.owner(error.path) if error.path else None) or facts.culprit(error.position)
        if is_torch_symbol(error.symbol):
            by_package.setdefault(package, {}).setdefault(error.symbol, error)
        elif problem := foreign_problem(facts, error, package):
            yield replace(problem, line=facts.log.line_at(error.position))
        elif error.path and re.fullmatch(r"_?Z?N?\d*|[A-Za-z][a-z]*", error.symbol) and facts.links_torch(package):
            untold.setdefault(package, error.position)
    for package, at in untold.items() if not by_package else ():
        message = f"{package} lacks a symbol, which the text leaves out. Most often it was built for another torch."
        fix = fitting_build(facts, package, facts.torch(at), at)
        yield Problem.plain(Code.TORCH_MISMATCH, message, package=package, fix=fix, line=facts.log.line_at(at))
    # A title or a reply often repeats the symbol without its file, or cuts it short.
    named = [symbol for package, errors in by_package.items() if package for symbol in errors]
    for package, errors in islice(by_package.items(), 12):
        whole = [
            each for each in errors.values() if not any(o != each.symbol and o.startswith(each.symbol) for o in errors)
        ]
        if package is None and (len(by_package) == 2 or all(any(n.startswith(e.symbol) for n in named) for e in whole)):
            continue
        first, *others = whole
        problem = _mismatch(facts, first, package or _only_extension(facts))
        further = " ".join(_exported_by(each.symbol) for each in others[:_FURTHER_SYMBOLS])
        message = f"{problem.message} The text shows other builds too. {further}" if further else problem.message
        detail = tuple(f"undefined symbol: {each.symbol}" for each in whole[: _FURTHER_SYMBOLS + 1])
        yield problem.reworded(message=message, line=facts.log.line_at(first.position), detail=detail)


def _errors(facts: LogFacts) -> Iterator[Undefined]:
    text = facts.log.text
    for match in islice(_UNDEFINED.finditer(text), _MOST):
        symbol, end = match["versioned"] or match["symbol"], match.end()
        if spelt_out := _DEMANGLED.match(text, end - len(symbol)):
            symbol = _mangled(spelt_out[1], spelt_out[2] or "")
        # A wrapped name goes on in the next line for as long as the index knows such a name.
        while is_torch_symbol(symbol + "x") or len(symbol) < 12:
            more = _CONTINUATION.match(text, end)
            if not more or not next(shipped_index().starting_with(symbol + more[1]), None):
                break
            symbol, end = symbol + more[1], more.end()
        before = facts.log.before(match.start(), 400)
        words = before.rsplit(maxsplit=3)[-3:]
        file = next(filter(None, (_FILE.match(" ".join(words[at:]).lstrip("'\"(")) for at in range(len(words)))), None)
        yield Undefined(symbol, file[1] if file else "", match.start())


def _mangled(name: str, parameters: str) -> str:
    """Of a name that went through c++filt: the overload that the index knows, or else the start that all share."""

    def plain(text: str) -> str:
        return re.sub(r"basic_string<char,[^>]*>,[^>]*>\s*>", "string", text).replace(" ", "")

    parts = name.split("::")
    is_special = parts[-1].lstrip("~") == parts[-2]
    nested = "".join(f"{len(part)}{part}" for part in parts[: -1 if is_special else None])
    nested += ("D" if "~" in name else "C") * is_special
    overloads = (each for start in ("_ZN", "_ZNK") for each, _ in islice(shipped_index().masks(start + nested), 50))
    return next(
        (each for each in overloads if plain(name + parameters).startswith(plain(demangle(each)))), f"_ZN{nested}"
    )


def _only_extension(facts: LogFacts) -> str | None:
    text = facts.lower.replace("_", "-")
    named = [name for name in facts.catalogue.package_names if facts.links_torch(name) and name in text]
    return named[0] if len(named) == 1 else None


def _releases(symbol: str) -> list[Version]:
    """Those that export it or, if it was cut short, some name that starts so."""
    index = shipped_index()
    if (exact := index.releases_with([symbol])) or (len(symbol) <= len(stem(symbol)) and not symbol.startswith("_Z")):
        return exact
    return sorted({release for _, releases in islice(index.starting_with(symbol), 50) for release in releases})


def _twin_releases(symbol: str) -> list[Version]:
    """Those that export the same function in the other C++ ABI."""

    def plain(name: str) -> str:
        return demangle(name).replace("__cxx11::", "").replace("[abi:cxx11]", "")

    overloads = islice(shipped_index().starting_with(stem(symbol)), 50)
    twins = (found for name, found in overloads if abi_of(name) != abi_of(symbol) and plain(name) == plain(symbol))
    return sorted({release for releases in twins for release in releases})


def _exported_by(symbol: str) -> str:
    releases = _releases(symbol)
    if not releases:
        return f"No torch release from 1.13 to {span(shipped_index().releases[-1:])} exports {demangle(symbol)}."
    return f"{demangle(symbol)} is exported by torch {span(releases)}."


def _has(torch: Build, symbol: str) -> bool:
    """Whether this torch should export it, going by the default build of its release."""
    build = torch.torch
    if build is None or build.kind != "release" or (build.accelerator == CPU and "cuda" in symbol.lower()):
        return False
    return abi_of(symbol) in (None, build.cxx11_abi) and Version(torch.version.public) in _releases(symbol)


def _torch_for(facts: LogFacts, error: Undefined) -> Build | None:
    """Of the torches named, the most credible that can give this error."""
    candidates = facts.torches(error.position)
    lacking = (torch for torch, _ in candidates if not _has(torch, error.symbol))
    top = [torch for torch, weight in candidates if weight == 2]
    return top[0] if len(top) == 1 else next(lacking, facts.torch(error.position))


def _mismatch(facts: LogFacts, error: Undefined, package: str | None) -> Problem:
    symbol, name = error.symbol, demangle(error.symbol)
    if package == TORCH:
        message = (
            f"One of torch's own libraries lacks {name} in another, so they come from two torches: "
            "a libtorch on LD_LIBRARY_PATH, or one install over another."
        )
        return Problem.plain(
            Code.LIBRARY_SHADOWED, message, package=TORCH, fix="unset LD_LIBRARY_PATH  # or reinstall torch"
        )

    if cache := _BUILT_AT_RUN_TIME.match(error.path):
        message = f"{error.path} was compiled at run time for an earlier torch, and kept. {_exported_by(symbol)}"
        return Problem.plain(Code.STALE_BUILD, message, package=package, fix=f"rm -r {shlex.quote(cache[1])}")

    torch = _torch_for(facts, error)
    build = torch.torch if torch else None
    subject = facts.label(package, error.position) if package else "An extension"
    releases, abi, twins = _releases(symbol), abi_of(symbol), _twin_releases(symbol)
    seen = f"{subject} needs {name}"
    code, advice_for = Code.TORCH_MISMATCH, torch
    if abi is not None and _is_abi_fault(torch, symbol, abi, releases, twins):
        code = Code.CXX11_ABI
        message = f"{seen}, so it was compiled with the {_abi_name(abi)}"
        message += f", but {torch or 'its torch'} has the {_abi_name(not abi)}."
        message += " The default index's torch has the old one through 2.6 and the new one from 2.7"
        message += "; NGC's, conda-forge's and 2.6.0+cu126 have the new one."
        if abi and "cxx11abifalse" in facts.lower:
            message += " Some wheels that are labelled cxx11abiFALSE have the new ABI all the same."
        if twins and not _is_among(torch, having := sorted({*releases, *twins})):
            message += f" In either ABI, only torch {span(having)} has that function."
        if torch and build:
            advice_for = replace(torch, torch=replace(build, cxx11_abi=not abi))
    elif torch and build and build.accelerator == CPU and "cuda" in symbol.lower():
        code, message = (
            Code.CUDA_RUNTIME,
            f"{seen}, which only CUDA builds of torch have, but {torch.version} is CPU-only.",
        )
    elif releases := releases or twins:
        message = f"{seen}, which torch {span(releases)} exports, so it was built for {_among(releases)}."
        message += _beside(torch, releases, symbol)
    else:
        message = (
            f"{seen}, which no torch release from 1.13 to {span(shipped_index().releases[-1:])} exports: "
            "it was built for an older or newer one, a nightly or a vendor's."
        ) + (f" The text has {torch}." if torch else "")
    if facts.image and build and build.kind == "vendor":
        message += (
            f" {facts.image.reference} has NVIDIA's own build, {torch}, which lies between releases, "
            "so a wheel made for a release does not fit it."
        )
    fix = fitting_build(facts, package, advice_for, error.position)
    if code == Code.TORCH_MISMATCH and releases and not (build and build.kind == "vendor"):
        if own := _official_torch(facts, package, error.position, releases):
            fix += f'\n# or keep it, with the torch that it was released for\npip install "torch=={own}.*"'
        else:
            fix += f"\n# or keep it, with the torch that it was built for (among {span(releases)})"
    return Problem.plain(code, message, package=package, fix=fix)


def _is_among(torch: Build | None, releases: list[Version]) -> bool:
    """An unknown torch is taken for the newest."""
    version = torch.version if torch else shipped_index().releases[-1]
    return any(release.release[:2] == version.release[:2] for release in releases)


def _official_torch(facts: LogFacts, package: str | None, near: int, releases: list[Version]) -> str | None:
    """The minor that the catalogue gives for this release of the package, if the symbol agrees."""
    if package is None or (version := facts.version(package, near)) is None:
        return None
    built_for = facts.catalogue.describe(package, Version(version.public), platform=facts.platform).built_for
    wanted = built_for.torch if built_for else None
    return next((span([each]) for each in releases if wanted and each.release[:2] == wanted.release[:2]), None)


def _is_abi_fault(torch: Build | None, symbol: str, abi: bool, releases: list[Version], twins: list[Version]) -> bool:
    if torch and torch.torch and torch.torch.cxx11_abi is not None:
        # A torch that should export the name is really a variant with the other ABI.
        return torch.torch.cxx11_abi != abi or _has(torch, symbol)
    # Otherwise the ABI is the only explanation if the function itself is in every recent torch.
    newest = shipped_index().releases[-1]
    return newest in releases or newest in twins or (abi and not releases)


def _abi_name(new: bool) -> str:
    return "new C++11 ABI" if new else "old C++ ABI"


def _among(releases: list[Version]) -> str:
    return "that release" if len({release.release[:2] for release in releases}) == 1 else "one of those"


def _beside(torch: Build | None, releases: list[Version], symbol: str) -> str:
    if torch is None:
        known = shipped_index().releases
        side = "an older" if releases[-1] == known[-1] else "a newer" if releases[0] == known[0] else "another"
        if releases[0] == known[0] and releases[-1] == known[-1]:
            return " Either torch was not imported first, or this one is CPU-only or older than 1.13."
        return f" It is being loaded with {side} torch."
    if _has(torch, symbol):
        return (
            f" The text has {torch}, which does export it: another torch was imported "
            "(see the user's site-packages and PYTHONPATH), or none was imported first."
        )
    return "" if torch.torch and torch.torch.kind == "vendor" else f" The text has {torch}."
