"""Diagnoses a pasted log, offline."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from packaging.utils import canonicalize_name

from lockgen.diagnose.logs import causes as log_causes
from lockgen.diagnose.logs.advice import fitting_build
from lockgen.diagnose.logs.facts import LogFacts
from lockgen.diagnose.logs.patterns import LogPattern, load_signs, phrase
from lockgen.diagnose.logs.symbols import symbol_problems
from lockgen.diagnose.logs.text import readings
from lockgen.model.build import TORCH, Build
from lockgen.model.errors import BadInput
from lockgen.model.problem import Code, Problem
from lockgen.model.report import Report
from lockgen.model.stack import Stack
from lockgen.session import Session

MAX_LOG_BYTES = 64 * 2**20
# These are faults of the machine or of the shell, however many packages stumble over them.
_ONCE_IN_ALL = {"driver", "gpu-arch", "library-shadowed", "toolkit-mismatch"}
_UNKNOWN = Problem.plain(
    Code.UNKNOWN,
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
        tried.append((facts, problems := _causes(facts)))
        if problems and all(each.package and facts.is_catalogued(each.package) for each in problems):
            break
    facts, problems = max(tried, key=lambda pair: _exactness(*pair))
    if not problems:
        return Report((_UNKNOWN,), undecided=True)
    return Report(tuple(sorted(problems, key=lambda problem: problem.line or 0)), _stack(facts, problems), style="pip")


def _exactness(facts: LogFacts, problems: list[Problem]) -> tuple[int, int]:
    """Which reading of a wrapped text is the right one."""
    names = [problem.package for problem in problems if problem.package]
    return len({problem.code for problem in problems}), max(map(facts.is_catalogued, names), default=-1)


def _causes(facts: LogFacts) -> list[Problem]:
    exact = [
        *symbol_problems(facts),
        *log_causes.missing_libraries(facts),
        *log_causes.old_system(facts),
        *log_causes.old_driver(facts),
        *log_causes.unsupported_gpu(facts),
        *log_causes.torch_missing_at_build(facts),
    ]
    causes: dict[tuple[str, str | None], Problem] = {}
    for problem in exact:
        causes.setdefault(_cause(problem), problem)
    for problem in log_causes.missing_binaries(facts):
        if all(known.package != problem.package for known in causes.values()):
            causes[_cause(problem)] = problem
    signs = sorted(_sign_problems(facts), key=lambda pair: pair[0].vague)
    for sign, problem in signs:
        explained = any(known.package == problem.package for known in causes.values())
        # Where the loader's own complaint is shown, a package's summary of it adds nothing.
        if not (explained and (sign.vague or sign.code == Code.TORCH_MISMATCH)):
            causes.setdefault((problem.code, sign.dependency) if sign.dependency else _cause(problem), problem)
    for dependency, problem in log_causes.broken_bounds(facts):
        causes.setdefault((problem.code, dependency), problem)
    for problem in log_causes.torch_lacks_name(facts):
        causes.setdefault((problem.code, TORCH), problem)
    named = {code for code, package in causes if package}
    return [problem for (code, package), problem in causes.items() if package or code not in named]


def _cause(problem: Problem) -> tuple[str, str | None]:
    return problem.code, None if problem.code in _ONCE_IN_ALL else problem.package


def _sign_problems(facts: LogFacts) -> Iterator[tuple[LogPattern, Problem]]:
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
                yield sign, Problem.plain(sign.code, message, sign.severity, package, fix, line=facts.log.line_at(at))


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


def _stack(facts: LogFacts, problems: list[Problem]) -> Stack:
    """What the text says of torch and of the packages that break."""
    versions = {problem.package: facts.version(problem.package) for problem in problems if problem.package}
    builds = [Build(name, version) for name, version in versions.items() if version]
    return Stack([*builds, *filter(None, [facts.torch()])])
