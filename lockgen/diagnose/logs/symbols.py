"""Finds the undefined symbols of torch, and looks up which releases export them."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from packaging.version import Version

from lockgen.diagnose.logs.facts import LogFacts, Symptom
from lockgen.diagnose.logs.text import phrase
from lockgen.model.accelerator import CPU
from lockgen.model.build import TORCH, Build
from lockgen.model.causes.logs import LoggedSymbol, UndefinedSymbol
from lockgen.model.fixes import Fix, RunCommand
from lockgen.model.problem import Code, Problem
from lockgen.model.symbols import abi_of, demangle, is_torch_symbol, stem
from lockgen.scan.binary.export_index import shipped_index

_UNDEFINED = phrase(
    r"""ndefined symbol\W{1,8}(?P<symbol>\w{0,2000})|symbol (?P<versioned>\w{1,500}),? version \S{1,60} not defined"""
)
_CONTINUATION = re.compile(r"\n(\w{1,2000})")
_DEMANGLED = re.compile(r"((?:at|c10d?|torch|caffe2)(?:::~?\w{1,80}){1,8})(\([^\n]{0,1000})?")
_BUILT_AT_RUN_TIME = re.compile(r"(.*?/(?:torch_extensions|\.cache/flashinfer))/")
_MOST = 200
_FURTHER_SYMBOLS = 3


class _Error(NamedTuple):
    symbol: str
    path: str
    position: int


def symbol_symptoms(facts: LogFacts) -> Iterator[Symptom]:
    by_package: dict[str | None, dict[str, _Error]] = {}
    for error in _errors(facts):
        package = facts.owner(error.path) or facts.culprit(error.position)
        by_package.setdefault(package, {}).setdefault(error.symbol, error)
    # A title or a reply often repeats the symbol without its file, or cuts it short.
    named = [symbol for package, errors in by_package.items() if package for symbol in errors]
    for package, errors in islice(by_package.items(), 12):
        whole = [
            each for each in errors.values() if not any(o != each.symbol and o.startswith(each.symbol) for o in errors)
        ]
        if package is None and (len(by_package) == 2 or all(any(n.startswith(e.symbol) for n in named) for e in whole)):
            continue
        yield _symptom(facts, whole[: _FURTHER_SYMBOLS + 1], package or _only_extension(facts))


def _errors(facts: LogFacts) -> Iterator[_Error]:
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
        if is_torch_symbol(symbol):
            yield _Error(symbol, facts.file_before(match.start()), match.start())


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


def _has(torch: Build, symbol: str) -> bool:
    """Whether this torch should export it, going by the default build of its release."""
    build = torch.torch
    if build is None or build.kind != "release" or (build.accelerator == CPU and "cuda" in symbol.lower()):
        return False
    return abi_of(symbol) in (None, build.cxx11_abi) and Version(torch.version.public) in _releases(symbol)


def _torch_for(facts: LogFacts, error: _Error) -> Build | None:
    """Of the torches named, the most credible that can give this error."""
    candidates = facts.torches(error.position)
    lacking = (torch for torch, _ in candidates if not _has(torch, error.symbol))
    top = [torch for torch, weight in candidates if weight == 2]
    return top[0] if len(top) == 1 else next(lacking, facts.torch(error.position))


def _symptom(facts: LogFacts, errors: list[_Error], package: str | None) -> Symptom:
    (name, path, at), torch = errors[0], _torch_for(facts, errors[0])
    symbols = tuple(LoggedSymbol(e.symbol, tuple(_releases(e.symbol)), tuple(_twin_releases(e.symbol))) for e in errors)
    own, abi = torch.torch if torch else None, abi_of(name)
    is_vendors = own is not None and own.kind == "vendor"
    cause = UndefinedSymbol(
        subject=package and facts.label(package, at),
        symbols=symbols,
        reason="hidden-torch" if torch and _has(torch, name) else "release",
        torch=torch,
        indexed=tuple(shipped_index().releases),
        image=facts.image.reference if facts.image and is_vendors else None,
        labelled_old_abi="cxx11abifalse" in facts.lower,
    )
    code, fixes = Code.TORCH_MISMATCH, list[Fix]()
    if package == TORCH:
        code, cause = Code.LIBRARY_SHADOWED, replace(cause, reason="two-torches")
        fixes.append(RunCommand("unset LD_LIBRARY_PATH", "or reinstall torch"))
    elif cache := _BUILT_AT_RUN_TIME.match(path):
        code, cause = Code.STALE_BUILD, replace(cause, reason="stale", subject=path)
        fixes.append(RunCommand(f"rm -r {shlex.quote(cache[1])}"))
    elif abi is not None and _is_abi_fault(torch, symbols[0], abi):
        code, cause = Code.CXX11_ABI, replace(cause, reason="abi")
        torch = torch and replace(torch, torch=own and replace(own, cxx11_abi=not abi))
    elif own and own.accelerator == CPU and "cuda" in name.lower():
        code, cause = Code.CUDA_RUNTIME, replace(cause, reason="cpu-only")
    builds = tuple(filter(None, (torch, facts.build(package, at))))
    return Symptom(Problem(code, cause, package=package, fixes=tuple(fixes)), at, builds, needs_other_build=not fixes)


def _is_abi_fault(torch: Build | None, symbol: LoggedSymbol, abi: bool) -> bool:
    if torch and torch.torch and torch.torch.cxx11_abi is not None:
        # A torch that should export the name is really a variant with the other ABI.
        return torch.torch.cxx11_abi != abi or _has(torch, symbol.name)
    # Otherwise the ABI is the only explanation if the function itself is in every recent torch.
    return shipped_index().releases[-1] in (*symbol.releases, *symbol.twins) or (abi and not symbol.releases)
