"""Explains "undefined symbol"."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from packaging.version import Version

from lockgen.binary.export_index import shipped_index
from lockgen.diagnose.log_advice import fitting_build
from lockgen.diagnose.log_facts import LogFacts
from lockgen.diagnose.log_signs import phrase
from lockgen.model.build import TORCH, Build
from lockgen.model.finding import Finding
from lockgen.rules.symbols import abi_of, demangle, is_torch_symbol, span, stem

_UNDEFINED = phrase(
    r"""ndefined symbol\W{1,8}(?P<symbol>\w{1,2000})|symbol (?P<versioned>\w{1,500}),? version \S{1,60} not defined"""
)
_CONTINUATION = re.compile(r"\n(\w{1,2000})")
_FILE = re.compile(r"""([^\s'":(]*\.so[.\d]*)\W*(?:[Uu]|symbol lookup error\W*)?$""")
_CUDA_LIBRARY = re.compile(
    r"(nvJitLink|nccl|cudnn|cublasLt|cublas|cusparse|cusolver|cufft|cupti|nvrtc|nvshmem|cuda(?=[A-Z]))"
)
_DRIVER_FUNCTION = re.compile(r"cu[A-Z]|nvml[A-Z]")
_MOST = 200
_FURTHER_SYMBOLS = 3


@dataclass(frozen=True)
class _Undefined:
    symbol: str
    path: str
    position: int


def symbol_findings(facts: LogFacts) -> Iterator[Finding]:
    by_package: dict[str | None, dict[str, _Undefined]] = {}
    for error in _errors(facts):
        package = (facts.owner(error.path) if error.path else None) or facts.culprit(error.position)
        if is_torch_symbol(error.symbol):
            by_package.setdefault(package, {}).setdefault(error.symbol, error)
        elif finding := _foreign(facts, error, package):
            yield replace(finding, line=facts.log.line_at(error.position))
    # A title or a reply often repeats the symbol without its file, or cuts it short.
    named = [symbol for package, errors in by_package.items() if package for symbol in errors]
    for package, errors in islice(by_package.items(), 12):
        whole = [
            each for each in errors.values() if not any(o != each.symbol and o.startswith(each.symbol) for o in errors)
        ]
        if package is None and (len(by_package) == 2 or all(any(n.startswith(e.symbol) for n in named) for e in whole)):
            continue
        first, *others = whole
        finding = _mismatch(facts, first, package or _only_extension(facts))
        further = " ".join(_exported_by(each.symbol) for each in others[:_FURTHER_SYMBOLS])
        message = f"{finding.message} The text shows other builds too. {further}" if further else finding.message
        detail = tuple(f"undefined symbol: {each.symbol}" for each in whole[: _FURTHER_SYMBOLS + 1])
        yield replace(finding, message=message, line=facts.log.line_at(first.position), detail=detail)


def _errors(facts: LogFacts) -> Iterator[_Undefined]:
    text = facts.log.text
    for match in islice(_UNDEFINED.finditer(text), _MOST):
        symbol, end = match["symbol"] or match["versioned"], match.end()
        # A wrapped name goes on in the next line for as long as the index knows such a name.
        while is_torch_symbol(symbol + "x") or len(symbol) < 12:
            more = _CONTINUATION.match(text, end)
            if not more or not next(shipped_index().starting_with(symbol + more[1]), None):
                break
            symbol, end = symbol + more[1], more.end()
        before = facts.log.before(match.start(), 400)
        words = before.rsplit(maxsplit=3)[-3:]
        file = next(filter(None, (_FILE.match(" ".join(words[at:]).lstrip("'\"(")) for at in range(len(words)))), None)
        yield _Undefined(symbol, file[1] if file else "", match.start())


def _only_extension(facts: LogFacts) -> str | None:
    rows = ((name, facts.catalogue.package(name)) for name in facts.catalogue.package_names)
    text = facts.lower.replace("_", "-")
    named = [name for name, row in rows if row and row.links_torch and name in text]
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
    if build is None or build.origin != "release" or (build.cpu_only and "cuda" in symbol.lower()):
        return False
    return abi_of(symbol) in (None, build.cxx11_abi) and Version(torch.version.public) in _releases(symbol)


def _torch_for(facts: LogFacts, error: _Undefined) -> Build | None:
    """Of the torches named, the most credible that can give this error."""
    candidates = facts.torches(error.position)
    lacking = (torch for torch, _ in candidates if not _has(torch, error.symbol))
    top = [torch for torch, weight in candidates if weight == 2]
    return top[0] if len(top) == 1 else next(lacking, facts.torch(error.position))


def _mismatch(facts: LogFacts, error: _Undefined, package: str | None) -> Finding:
    symbol, name = error.symbol, demangle(error.symbol)
    if package == TORCH:
        message = (
            f"One of torch's own libraries lacks {name} in another, so they come from two torches: "
            "a libtorch on LD_LIBRARY_PATH, or one install over another."
        )
        return Finding("library-shadowed", message, package=TORCH, fix="unset LD_LIBRARY_PATH  # or reinstall torch")

    torch = _torch_for(facts, error)
    build = torch.torch if torch else None
    subject = facts.label(package, error.position) if package else "An extension"
    releases, abi, twins = _releases(symbol), abi_of(symbol), _twin_releases(symbol)
    seen = f"{subject} needs {name}"
    code, advice_for = "torch-mismatch", torch
    if abi is not None and _is_abi_fault(torch, symbol, abi, releases, twins):
        code = "cxx11-abi"
        message = f"{seen}, so it was compiled with the {_abi_name(abi)}"
        message += f", but {torch or 'its torch'} has the {_abi_name(not abi)}."
        message += " The default index's torch has the old one through 2.6 and the new one from 2.7"
        message += "; NGC's, conda-forge's and 2.6.0+cu126 have the new one."
        if abi and "cxx11abifalse" in facts.lower:
            message += " Some wheels that are labelled cxx11abiFALSE have the new ABI all the same."
        if torch and build:
            advice_for = replace(torch, torch=replace(build, cxx11_abi=not abi))
    elif torch and build and build.cpu_only and "cuda" in symbol.lower():
        code, message = (
            "cuda-runtime",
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
    if facts.image and build and build.origin == "vendor":
        message += (
            f" {facts.image.reference} has NVIDIA's own build, {torch}, which lies between releases, "
            "so a wheel made for a release does not fit it."
        )
    fix = fitting_build(facts, package, advice_for, error.position)
    if code == "torch-mismatch" and releases and not (build and build.origin == "vendor"):
        fix += f"\n# or keep it, with the torch that it was built for (among {span(releases)})"
    return Finding(code, message, package=package, fix=fix)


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
    return "" if torch.torch and torch.torch.origin == "vendor" else f" The text has {torch}."


def _foreign(facts: LogFacts, error: _Undefined, package: str | None) -> Finding | None:
    """A symbol of CUDA's libraries or of the driver."""
    name, file = demangle(error.symbol), error.path.rpartition("/")[2] or "A library"
    if _DRIVER_FUNCTION.match(error.symbol):
        message = f"{file} needs {name}, which the NVIDIA driver's library lacks: the driver is too old for this build."
        return Finding("driver", message, package=package, fix="upgrade the driver, or use a build for an older CUDA")
    provider = re.match(r",? version (lib\w+)", facts.log.text[error.position :][:2100].partition(error.symbol)[2])
    if not (library := _CUDA_LIBRARY.search(provider[1] if provider else error.symbol)) and not (
        provider and provider[1] == "libcudart"
    ):
        return None
    lacking = "cudart" if not library or library[1] == "cuda" else library[1]
    message = (
        f"{file} needs {name}, but the lib{lacking} that was loaded is another version and lacks it. A CUDA toolkit on "
        "LD_LIBRARY_PATH hides the copy that torch's wheels bring, or another nvidia wheel has overwritten it."
    )
    fix = "unset LD_LIBRARY_PATH  # if that does not help, `lockgen doctor` finds the other copy"
    return Finding("library-shadowed", message, package=TORCH, fix=fix)
