"""Diagnoses a pasted log, offline."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from packaging.utils import canonicalize_name

from lockgen.diagnose import log_causes
from lockgen.diagnose.log_advice import fitting_build
from lockgen.diagnose.log_facts import LogFacts
from lockgen.diagnose.log_signs import Sign, load_signs, phrase
from lockgen.diagnose.log_symbols import symbol_findings
from lockgen.diagnose.log_text import readings
from lockgen.model.build import TORCH, Build
from lockgen.model.errors import BadInput
from lockgen.model.finding import Finding
from lockgen.model.report import Report
from lockgen.model.stack import Stack
from lockgen.sources.session import Session

MAX_LOG_BYTES = 64 * 2**20
# These are faults of the machine or of the shell, however many packages stumble over them.
_ONCE_IN_ALL = {"driver", "gpu-arch", "library-shadowed", "toolkit-mismatch"}
_UNKNOWN = Finding(
    "unknown",
    "lockgen does not know the cause of this. It knows errors of torch, its extensions, CUDA and the driver.",
    "warning",
    fix="lockgen doctor  # in that environment; or paste the whole traceback",
)


def explain(session: Session, text: str) -> Report:
    """Each cause once. Undecided where it finds none."""
    if not text.strip():
        raise BadInput("There is no text to explain.", fix="lockgen explain FILE, or pipe the error into it")
    tried = []
    for log in readings(text):
        facts = LogFacts(log, session.catalogue)
        tried.append((facts, findings := _causes(facts)))
        if findings and all(each.package and facts.is_catalogued(each.package) for each in findings):
            break
    facts, findings = max(tried, key=lambda pair: _exactness(*pair))
    if not findings:
        return Report((_UNKNOWN,), undecided=True)
    return Report(tuple(sorted(findings, key=lambda finding: finding.line or 0)), _stack(facts, findings))


def _exactness(facts: LogFacts, findings: list[Finding]) -> tuple[int, int]:
    """Which reading of a wrapped text is the right one."""
    names = [finding.package for finding in findings if finding.package]
    return len({finding.code for finding in findings}), max(map(facts.is_catalogued, names), default=-1)


def _causes(facts: LogFacts) -> list[Finding]:
    exact = [
        *symbol_findings(facts),
        *log_causes.missing_libraries(facts),
        *log_causes.old_system(facts),
        *log_causes.old_driver(facts),
        *log_causes.unsupported_gpu(facts),
        *log_causes.torch_missing_at_build(facts),
    ]
    causes: dict[tuple[str, str | None], Finding] = {}
    for finding in exact:
        causes.setdefault(_cause(finding), finding)
    for finding in log_causes.missing_binaries(facts):
        if all(known.package != finding.package for known in causes.values()):
            causes[_cause(finding)] = finding
    signs = sorted(_sign_findings(facts), key=lambda pair: pair[0].vague)
    for sign, finding in signs:
        explained = any(known.package == finding.package for known in causes.values())
        # Where the loader's own complaint is shown, a package's summary of it adds nothing.
        if not (explained and (sign.vague or sign.code == "torch-mismatch")):
            causes.setdefault((finding.code, sign.dependency) if sign.dependency else _cause(finding), finding)
    for dependency, finding in log_causes.broken_bounds(facts):
        causes.setdefault((finding.code, dependency), finding)
    for finding in log_causes.torch_lacks_name(facts):
        causes.setdefault((finding.code, TORCH), finding)
    named = {code for code, package in causes if package}
    return [finding for (code, package), finding in causes.items() if package or code not in named]


def _cause(finding: Finding) -> tuple[str, str | None]:
    return finding.code, None if finding.code in _ONCE_IN_ALL else finding.package


def _sign_findings(facts: LogFacts) -> Iterator[tuple[Sign, Finding]]:
    for sign in load_signs().signs:
        for pattern in sign.patterns:
            for match in islice(phrase(pattern).finditer(facts.log.text), 3):
                at = match.start()
                words = defaultdict(
                    str, {key: " ".join((text or "").split()) for key, text in match.groupdict().items()}
                )
                package = sign.package or canonicalize_name(words["package"]) or facts.owner(words["path"])
                package = package or _named_near(facts, at)
                torch = facts.torch_in(words["torch"]) or facts.torch(at)
                versions = [str(torch)] if torch else []
                if package and package != TORCH and facts.version(package, at):
                    versions.append(facts.label(package, at))
                words["package"] = package or "The package"
                words["stack"] = f" The text has {' and '.join(versions)}." if versions else ""
                fix = (sign.fix or "").format_map(words) or fitting_build(facts, package, torch, at)
                message = sign.message.format_map(words)
                yield sign, Finding(sign.code, message, sign.severity, package, fix, line=facts.log.line_at(at))


def _named_near(facts: LogFacts, position: int) -> str | None:
    """The package that was being built, or whose traceback or exception class this is."""
    line = facts.log.before(position, 300).rpartition("\n")[2]
    raiser = facts.package_of(line) if "." in line else ""
    if raiser != TORCH and facts.is_catalogued(raiser):
        return raiser
    culprit = facts.culprit(position)
    if culprit != TORCH and culprit and facts.is_catalogued(culprit):
        return culprit
    return log_causes.built_package(facts, position) or (culprit if culprit != TORCH else None)


def _stack(facts: LogFacts, findings: list[Finding]) -> Stack:
    """What the text says of torch and of the packages that break."""
    versions = {finding.package: facts.version(finding.package) for finding in findings if finding.package}
    builds = [Build(name, version) for name, version in versions.items() if version]
    return Stack([*builds, *filter(None, [facts.torch()])])
