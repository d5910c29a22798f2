"""Diagnoses a pasted log: finds its errors, and audits the part of a stack that the text gives for each."""

from dataclasses import replace

from packaging.version import Version

from lockgen.diagnose.logs.facts import LogFacts, Symptom
from lockgen.diagnose.logs.libraries import library_cause
from lockgen.diagnose.logs.patterns import bound_symptoms, driver_symptoms, pattern_symptoms
from lockgen.diagnose.logs.symbols import symbol_symptoms
from lockgen.diagnose.logs.text import readings
from lockgen.diagnose.logs.tracebacks import failed_imports, raised_on_import
from lockgen.model.build import Build
from lockgen.model.errors import BadInput
from lockgen.model.fixes import Fix, RunCommand, UseWheel
from lockgen.model.machine import Machine
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.model.report import Report
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.rules.audit import audit
from lockgen.rules.fixes import keeping_fixes, replacements
from lockgen.rules.rocm_fixes import kept_on_rocm
from lockgen.session import Session

MAX_LOG_BYTES = 64 * 2**20
# These are faults of the machine or of the shell, however many packages stumble over them.
_ONCE_IN_ALL = {"driver", "gpu-arch", "library-shadowed", "toolkit-mismatch"}
_DOCTOR = RunCommand("lockgen doctor --fix", "in that environment: finds the smallest repair")
_UNKNOWN = Problem.plain(
    Code.UNKNOWN,
    "lockgen does not know the cause of this. It knows imports, torch, its extensions, CUDA and the driver.",
    "warning",
    fix="lockgen doctor  # in that environment; or paste the whole traceback, and the output of pip list",
)


def explain(session: Session, text: str) -> Report:
    """Each cause once. Undecided where it finds none."""
    if not text.strip():
        raise BadInput("There is no text to explain.", fix="lockgen explain FILE, or pipe the error into it")
    tried = []
    for log in readings(text):
        facts = LogFacts(log, session.catalogue)
        found = [*symbol_symptoms(facts), *driver_symptoms(facts), *pattern_symptoms(facts), *bound_symptoms(facts)]
        tried.append((facts, symptoms := _one_for_each_cause(found), [each.position for each in found]))
        if symptoms and all(facts.is_catalogued(each.problem.package or "") for each in symptoms):
            break
    facts, symptoms, explained = max(tried, key=lambda reading: _exactness(*reading[:2]))
    names: list[Problem] = []
    if failed_imports(facts.log) or any(raised_on_import(facts.log)):
        # The import check is slow to load, and most logs do without it.
        from lockgen.diagnose.logs.names import name_problems

        names += name_problems(session, facts, explained)
    problems = [*(_diagnosed(facts, each) for each in symptoms), *errors_in(names)]
    if not problems:
        return Report((*names, _UNKNOWN), undecided=True)
    problems.sort(key=lambda problem: problem.line or 0)
    return Report(tuple(problems), _stack(facts, problems), style="pip")


def _exactness(facts: LogFacts, symptoms: list[Symptom]) -> tuple[int, int, int]:
    """Which reading of a wrapped text is the right one."""
    names = [each.problem.package for each in symptoms if each.problem.package]
    codes = {each.problem.code for each in symptoms}
    return len(codes), max(map(facts.is_catalogued, names), default=-1), len(failed_imports(facts.log))


def _one_for_each_cause(found: list[Symptom]) -> list[Symptom]:
    kept: dict[tuple[Code, str | None], Symptom] = {}
    for symptom in sorted(found, key=lambda each: each.vague):
        code, package = symptom.problem.code, symptom.problem.package
        # Where the loader's own complaint is shown, a package's summary of it adds nothing.
        if not (symptom.vague and any(k.problem.package == package and not k.dependency for k in kept.values())):
            kept.setdefault((code, symptom.dependency or (None if code in _ONCE_IN_ALL else package)), symptom)
    named = {code for code, package in kept if package}
    return [symptom for (code, package), symptom in kept.items() if package or code not in named]


def _diagnosed(facts: LogFacts, symptom: Symptom) -> Problem:
    """A thread names many versions, so the rules are asked only for the cause of an error that it shows."""
    seen, stack, python = symptom.problem, Stack(symptom.builds), facts.python(symptom.position)
    gpus = (facts.gpu,) if facts.gpu else None
    target = Target(python or Version("3.11"), facts.platform, facts.glibc, facts.driver, gpus)

    line = facts.log.line_at(symptom.position)
    library = None if facts.links_torch(seen.package) or facts.on_rocm else symptom.library
    if library and (cause := library_cause(facts, library, symptom.position, target)):
        return replace(cause, line=line)

    def is_usable(fix: Fix) -> bool:
        """Any Python's wheels tell which versions there are, but not which file. One that the text names has failed."""
        file = fix.url.rpartition("/")[2].lower().replace("%2b", "+") if isinstance(fix, UseWheel) else None
        return file is None or (python is not None and file not in facts.lower.replace("%2b", "+"))

    machine = Machine(symptom.nvcc) if symptom.nvcc else None
    audited = audit(stack, target, facts.catalogue, machine) if symptom.rules else []
    found = next(
        (each for each in audited if each.code in symptom.rules and each.package in (seen.package, None)), seen
    )
    fixes = [] if found is seen else list(filter(is_usable, found.fixes))
    if symptom.needs_other_build:
        if (lacking := symptom.glibc) and not (target.glibc and target.glibc < lacking):
            target = replace(target, glibc=Version(f"{lacking.major}.{max(lacking.minor - 1, 0)}"))
        fixes = [*(fixes or replacements(seen, stack, target, facts.catalogue, is_usable)), _DOCTOR, *seen.fixes]
    fixes += keeping_fixes(seen, stack) if found is seen else ()
    kept = kept_on_rocm(fixes, stack.torch, target, facts.catalogue)
    return replace(seen, code=found.code, cause=found.cause, fixes=kept or seen.fixes, line=line)


def _stack(facts: LogFacts, problems: list[Problem]) -> Stack:
    """What the text says of torch and of the packages that break."""
    versions = {problem.package: facts.version(problem.package) for problem in problems if problem.package}
    builds = [Build(name, version) for name, version in versions.items() if version]
    return Stack([*builds, *filter(None, [facts.torch()])])
