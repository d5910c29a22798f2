"""Explains a failed import by the releases on the index that have the name, and those that need it."""

import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from packaging.version import Version

from lockgen.diagnose.logs.facts import LogFacts
from lockgen.diagnose.logs.tracebacks import FailedImport, Frame, failed_imports, raised_on_import
from lockgen.model.build import Build
from lockgen.model.causes.logs import LoggedName
from lockgen.model.errors import Undecided
from lockgen.model.fixes import RunCommand
from lockgen.model.imports import PYTHON, NeededName, Placeholder
from lockgen.model.problem import Code, Problem
from lockgen.model.source import IndexFile
from lockgen.model.stack import Stack
from lockgen.model.target import Target
from lockgen.rules.audit import audit
from lockgen.scan.imports import stdlib
from lockgen.scan.imports.history import History, gallop
from lockgen.scan.imports.lookup import Answer
from lockgen.scan.imports.report import Need
from lockgen.scan.imports.stack import ImportCheck, undeclared
from lockgen.scan.imports.walk import file_needs
from lockgen.session import Session

_MOST_LOOKUPS = 5
_ANY_VERSION, _USUAL_PYTHON = Version("0"), Version("3.11")
_PROJECT_NAME = re.compile(r"[a-z\d]([a-z\d-]*[a-z\d])?")


def name_problems(session: Session, facts: LogFacts, explained: Collection[int]) -> Iterator[Problem]:
    """`explained` are the positions of errors that the catalogue knows. A warning is a name that no release has."""
    text = facts.log.text
    known = {text.rfind("\n", 0, position) for position in explained}
    failures = [each for each in failed_imports(facts.log) if text.rfind("\n", 0, each.position) not in known]
    for failure in [each for each in failures if _may_look_up(facts, each)][:_MOST_LOOKUPS]:
        target = Target(_python(facts, failure), facts.platform, None, None, None)
        with ImportCheck(session, target).history() as (_, history):
            if problem := _Lookup(facts, history, failure, target).problem():
                yield replace(problem, line=facts.log.line_at(failure.position))
    for frame, message, position in [] if explained or failures else list(raised_on_import(facts.log))[:1]:
        target = Target(_USUAL_PYTHON, facts.platform, None, None, None)
        with ImportCheck(session, target).history() as (_, history):
            builds = filter(None, [_placeholder(facts, history, frame, message)])
            found = (each for each in audit(Stack(builds), target, facts.catalogue) if each.code == Code.WRONG_PACKAGE)
            yield from (replace(each, line=facts.log.line_at(position)) for each in found)


def _may_look_up(facts: LogFacts, failure: FailedImport) -> bool:
    """In the user's script, a module that nothing shows to be installed may be private: the index is not told."""
    if failure.top in stdlib.MODULES:
        return any(stdlib.lacks(_dotted(failure), (3, minor)) for minor in stdlib.MINORS)
    return _is_public(facts, failure) or bool(failure.frame and failure.frame.top)


def _is_public(facts: LogFacts, failure: FailedImport) -> bool:
    name = facts.package_of(failure.top)
    is_known = facts.is_catalogued(name) or facts.catalogue.provider_of(failure.module)
    return bool(_PROJECT_NAME.fullmatch(name) and (is_known or failure.is_installed or facts.version(name)))


def _dotted(failure: FailedImport) -> str:
    return NeededName(failure.module, failure.name).dotted


def _python(facts: LogFacts, failure: FailedImport) -> Version:
    """The text's or, for the standard library, one that lacks the name."""
    stated = facts.python(failure.position) or _USUAL_PYTHON
    lacking = (minor for minor in (stated.minor, *stdlib.MINORS) if stdlib.lacks(_dotted(failure), (3, minor)))
    return Version(f"3.{next(lacking, stated.minor)}")


class _Lookup:
    def __init__(self, facts: LogFacts, history: History, failure: FailedImport, target: Target) -> None:
        self._facts, self._history, self._failure, self._target = facts, history, failure, target
        frame, self._at = failure.frame, failure.position
        self._importer = facts.package_of(frame.top) if frame and frame.top else None
        listed = facts.catalogue.provider_of(failure.module)
        self._is_absent = not failure.name and (
            failure.module == failure.top or bool(listed and not facts.catalogue.provider_of(failure.top))
        )
        self._provider = listed or facts.package_of(failure.top)
        if failure.top in stdlib.MODULES and not (listed and self._is_absent):
            self._provider = PYTHON
        file, line = (frame.installed_path or frame.path, frame.line) if frame else (None, None)
        self._need = NeededName(failure.module, failure.name, file, line, self._provider)
        self._use = Need(self._importer or "", file or "", 0, failure.module, failure.name, None, True, Answer.NO)
        self._is_exact = True
        self._found = facts.python(self._at) if self._provider == PYTHON else facts.version(self._provider, self._at)

    def problem(self) -> Problem | None:
        plain = self._history.with_pythons(self._need) if self._provider == PYTHON else self._need
        try:
            if self._provider == PYTHON and not self._importer:
                return self._audited(plain, None)
            self._history.require_index()
            release = self._release_that_needs()
            if (need := plain if self._provider == PYTHON else self._with_providers(release)) is None:
                return None
        except Undecided as error:
            if self._provider != PYTHON and not _is_public(self._facts, self._failure):
                plain = replace(plain, provider=None)
            return self._audited(plain, None, str(error.problems[0].cause))
        if release and need.use == "import":
            with suppress(Undecided):
                needed_by = self._history.needed_by(Build(release.name, release.version), self._use, need)
                need = replace(need, needed_by=needed_by)
        return self._audited(need, release)

    def _release_that_needs(self) -> IndexFile | None:
        """The importer's release that the text names or, failing that, a recent one with the same need in that file."""
        if not (self._importer and _PROJECT_NAME.fullmatch(self._importer)):
            return None
        releases, stated = self._history.releases(self._importer)[::-1], self._facts.version(self._importer, self._at)
        named = [each for each in releases if stated and each.version == Version(stated.public)]
        tried = (each for each in named or (releases[place] for place in gallop(len(releases))) if self._is_cheap(each))
        return next((each for each in tried if file_needs(self._history.code(each), self._use)), None)

    def _is_cheap(self, file: IndexFile) -> bool:
        """The first releases of a package with wheels are seldom what anyone runs, and are downloaded whole."""
        return file.is_wheel or not self._history.releases(file.name)[-1].is_wheel

    def _with_providers(self, release: IndexFile | None) -> NeededName | None:
        facts, history, need, name = self._facts, self._history, self._need, self._provider
        when, is_public = release.uploaded if release else None, _is_public(facts, self._failure)
        row = facts.catalogue.package(name)
        # What only a private package imports may be private too.
        is_named_publicly = is_public or (self._importer and history.releases(self._importer))
        if (row and row.unrelated_on_index) or not (is_named_publicly and _PROJECT_NAME.fullmatch(name)):
            return None
        if self._is_absent:
            is_known = facts.is_catalogued(name)
            need = undeclared(history, need if is_known else replace(need, provider=None), when, may_guess=True)
            return need if need.namesake or need.provided_by is not None else None
        if not (releases := history.releases(name)[::-1]):
            return None
        # A thread also names the versions that work.
        stated = (each.version for each in facts.mentions(name, self._at)[:4] if each.weight)
        self._found = next((v for v in stated if history.answer(name, Version(v.public), need) is not Answer.YES), None)
        sample = (releases[place].version for place in gallop(len(releases)))
        lacking = self._found or next((v for v in sample if history.answer(name, v, need) is not Answer.YES), None)
        if lacking is None or history.answer(name, Version(lacking.public), NeededName(self._failure.top)) is Answer.NO:
            return None
        need = history.with_providers(need, lacking, when, sure=True)
        versions = [each.version for each in (releases if need.came_later else releases[::-1])]
        beyond = versions[versions.index(need.nearest) + 1 :] if need.nearest else []
        self._is_exact = not beyond or history.answer(name, beyond[0], need) is Answer.NO
        need = need if facts.python(self._at) else replace(need, last_python=None)
        return need if need.nearest else replace(need, use="doubtful")

    def _audited(self, need: NeededName, release: IndexFile | None, outage: str | None = None) -> Problem:
        """The provider is left out of the stack: the error itself shows that the one installed does not do."""
        facts, importer = self._facts, self._importer
        build = Build(importer or "", release.version if release else _ANY_VERSION, imports=(need,))
        problems = audit(Stack([build]), self._target, facts.catalogue)
        problem = next(each for each in problems if each.code == Code.MISSING_NAME)
        label = importer and facts.label(importer, self._at)
        found = None if self._provider == PYTHON and self._found != self._target.python else self._found
        cause = LoggedName(label, need, found, self._is_absent and self._provider != PYTHON, outage, self._is_exact)
        fixes = problem.fixes
        if need.has_range and facts.links_torch(need.provider):
            wanted = shlex.quote(f"{need.provider}{need.provided_by}")
            fixes = (RunCommand(f"lockgen install {wanted}", "takes a build that fits torch"), *fixes)
        return replace(problem, cause=cause, package=importer or need.provider, fixes=fixes, related=())


def _placeholder(facts: LogFacts, history: History, frame: Frame, message: str) -> Build | None:
    """The release that the text names, or the newest, if its module only raises this error."""
    name, top = facts.package_of(frame.top or ""), frame.top or ""
    with suppress(Undecided):
        history.require_index()
        releases = history.releases(name) if _PROJECT_NAME.fullmatch(name) else []
        for file in [each for each in releases if each.version == facts.version(name)] or releases[-1:]:
            code = history.code(file)
            code.reader.open([code])
            if top in code.modules and (raises := code.summary(top).raises):
                line, statement = raises
                if line == frame.line or message[:20] in statement:
                    return Build(name, file.version, placeholder=Placeholder(code.modules[top], line, statement))
    return None
