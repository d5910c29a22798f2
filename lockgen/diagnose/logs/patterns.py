"""Finds the errors that the catalogue describes: its log patterns and its bounds, and a driver that is too old."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.catalogue.log_rows import LogPattern
from lockgen.diagnose.logs.facts import LogFacts, Symptom
from lockgen.diagnose.logs.text import phrase
from lockgen.model.accelerator import Cuda, arch_name
from lockgen.model.build import TORCH, Build, BuiltFor, TorchBuild
from lockgen.model.causes.logs import DriverTooOld, LoggedBound, LoggedError, filled
from lockgen.model.fixes import Advice, RunCommand
from lockgen.model.machine import Nvcc
from lockgen.model.problem import Code, Problem
from lockgen.model.symbols import demangle, is_torch_symbol
from lockgen.model.versions import version_or_none

_MOST = 30
_OLD_DRIVER = phrase(
    r"driver on your system is too old(?: \(found version (?P<version>\d{4,5})\))?"
    r"|driver version is insufficient for CUDA runtime version"
)


def pattern_symptoms(facts: LogFacts) -> Iterator[Symptom]:
    """Where several rows match at one place, the first speaks."""
    taken, text = set(), facts.log.text
    rows = (row for row in facts.catalogue.log_patterns if facts.on_rocm or not row.on_rocm)
    for row in sorted(rows, key=lambda row: not row.on_rocm):
        found = [match for pattern in row.patterns for match in islice(phrase(pattern).finditer(text), _MOST)]
        for match in sorted(found, key=lambda m: version_or_none(m.groupdict().get("needed") or "") or 0, reverse=True):
            at, words = match.start(), {key: " ".join(part.split()) for key, part in match.groupdict("").items()}
            is_apart = row.beside and not phrase(row.beside).search(text, max(at - 6000, 0), at + 2000)
            if at in taken or is_apart or is_torch_symbol(words.get("symbol", "")):
                continue
            if "symbol" in words:
                path = facts.file_before(at)
                words |= {"symbol": demangle(words["symbol"]), "path": path, "file": path.rpartition("/")[2]}
            package = row.package or canonicalize_name(words.get("package", "")) or _blamed(facts, row, words, at)
            if package or row.blames in ("nearest", "traceback", "build"):
                taken.add(at)
                yield _symptom(facts, row, words, package, at)


def _blamed(facts: LogFacts, row: LogPattern, words: dict[str, str], at: int) -> str | None:
    owner = facts.owner(words.get("path", ""))
    culprit = owner or facts.culprit(at)
    match row.blames:
        case "extension":
            return owner if facts.links_torch(owner) else None
        case "traceback":
            return culprit
        case "torch":
            return TORCH if culprit == TORCH else None
        case "build":
            return facts.being_built(at)
        case "caller":
            return facts.caller(at)
        case "module":
            package = facts.package_of(module := words.get("module", ""))
            return package if package != TORCH and (facts.is_catalogued(package) or "." in module) else None
        case "kernel":
            archs = torch.gpu_archs if (torch := facts.torch(at)) else None
            if facts.gpu and archs:
                return (facts.catalogue.hardware.code_for(facts.gpu.arch, archs) and culprit) or TORCH
            return culprit if facts.links_torch(culprit) else TORCH
    line = facts.log.before(at, 300).rpartition("\n")[2]
    suspects = [name for name in ("." in line and facts.package_of(line), culprit) if name and name != TORCH]
    known = next(filter(facts.is_catalogued, suspects), None)
    return owner or known or facts.being_built(at) or (culprit if culprit != TORCH else None)


def _symptom(facts: LogFacts, row: LogPattern, words: dict[str, str], package: str | None, at: int) -> Symptom:
    torch = facts.torch_of(version) if (version := version_or_none(words.get("torch", ""))) else facts.torch(at)
    cuda, runtime, nvcc = (version_or_none(words.get(key, "")) for key in ("cuda", "runtime", "nvcc"))
    glibc = version_or_none(words.get("needed", "")) if row.code == Code.GLIBC and not row.fix else None
    if (build := facts.build(package, at) if package != TORCH else None) and (glibc or runtime):
        built_for = replace(build.built_for or BuiltFor(), accelerator=Cuda(runtime)) if runtime else build.built_for
        build = replace(build, glibc=glibc, built_for=built_for)
    builds = tuple(filter(None, (torch, build)))
    here = facts.glibc if glibc and facts.glibc and facts.glibc < glibc else None
    stated = {"package": package, "subject": package and facts.label(package, at), "here": here, "gpu": facts.gpu}
    cause = LoggedError(row.message, {key: str(value) for key, value in (words | stated).items() if value}, builds)
    words |= {"package": shlex.quote(package or "PACKAGE"), "gpu": arch_name(facts.gpu.arch) if facts.gpu else "NAME"}
    words["pin"] = f"=={torch.version.public}" if torch else ""
    fixes = tuple(Advice(filled(text, words)) for text in (row.fix, row.alternative and f"# {row.alternative}") if text)
    if nvcc and cuda:
        # The rule for nvcc asks only for torch's CUDA, which such a message gives.
        builds = (Build(TORCH, Version("0"), torch=TorchBuild(Version("0"), Cuda(cuda))),)
    problem = Problem(row.code, cause, row.severity, package, fixes)
    symptom = Symptom(problem, at, builds, row.rules, not row.fix, row.vague, row.dependency)
    return replace(symptom, nvcc=Nvcc(nvcc) if nvcc else None, glibc=glibc, library=words.get("library"))


def driver_symptoms(facts: LogFacts) -> Iterator[Symptom]:
    matches = list(islice(_OLD_DRIVER.finditer(facts.log.text), _MOST))
    for match in () if facts.on_rocm else sorted(matches, key=lambda match: not match["version"])[:1]:
        torch, driver, hardware = facts.torch(match.start()), facts.driver, facts.catalogue.hardware
        cuda, supported, first = torch.torch.cuda if torch and torch.torch else None, None, None
        if number := int(match["version"] or 0):
            supported = Version(f"{number // 1000}.{number % 1000 // 10}")
            shipped = (row.driver for row in hardware.toolkits if row.version.release[:2] == supported.release)
            driver = driver or next((Version(str(each.major)) for each in shipped if each), None)
            if cuda is None or cuda.major <= supported.major:
                rows = (row for row in facts.catalogue.torches.releases.values() if row.platform == facts.platform)
                cuda, first = None, next((r.version for r in rows if r.cuda and r.cuda.major > supported.major), None)
        cause = DriverTooOld(supported, torch if cuda else None, cuda and hardware.driver_floor(cuda), first)
        solve = f"lockgen solve torch --driver {driver or 'VERSION'}"
        fix = RunCommand(solve, "the newest torch that runs; or upgrade the driver")
        problem = Problem(Code.DRIVER, cause, package=TORCH, fixes=(fix,))
        yield Symptom(problem, match.start(), tuple(filter(None, [cause.torch])), (Code.DRIVER,))


def bound_symptoms(facts: LogFacts) -> Iterator[Symptom]:
    for bound, error in [(row, text) for row in facts.catalogue.bounds for text in row.errors]:
        spelt = r"'?\s{0,8}'?".join(re.escape(word.strip("'")) for word in error.split())
        if not (match := re.search(spelt, facts.log.text)):
            continue
        at, name, dependency = match.start(), bound.package, bound.dependency
        own = next((each.version for each in facts.mentions(name, at) if bound.applies(each.version)), None)
        other = next((each.version for each in facts.mentions(dependency, at) if not bound.allows(each.version)), None)
        # conda's name for torch is in no stack.
        builds = (Build(name, own), Build(dependency, other)) if own and other and name != "pytorch" else ()
        if builds or not bound.beside or bound.beside in facts.log.text:
            failure = f"{bound.effect} {bound.when}"
            cause = LoggedBound(name, own or bound.versions, dependency, bound.requires, failure, other)
            package = name if name.replace("-", "_") in facts.lower.replace("-", "_") else dependency
            problem = Problem(Code.KNOWN_CONFLICT, cause, package=package)
            yield Symptom(problem, at, builds, (Code.KNOWN_CONFLICT,), dependency=dependency)
