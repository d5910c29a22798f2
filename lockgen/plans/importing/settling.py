"""Locking a draft, and changing it for as long as each refusal points to a way out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.backends.conda.solve import CondaConflict
from lockgen.catalogue.labels import minor_of
from lockgen.formats.values import logins_in
from lockgen.model.build import TORCH
from lockgen.model.causes.solver import Unsatisfiable
from lockgen.model.errors import BadInput, LockgenError, Refusal
from lockgen.model.fixes import Reconfigure, Require
from lockgen.model.lock import CUDA_HOME, Lock
from lockgen.model.problem import Code, Problem
from lockgen.model.report import Report
from lockgen.model.spec import BuildSettings
from lockgen.plans.importing import dumps, torches
from lockgen.plans.importing.conda_names import from_the_index
from lockgen.plans.importing.dates import late_enough, moved_to, usable
from lockgen.plans.importing.draft import SpecDraft
from lockgen.plans.importing.local_projects import with_the_one_meant
from lockgen.plans.importing.writer import SpecWriter
from lockgen.plans.read.conda import CondaSpec
from lockgen.session import Session
from lockgen.solver.locking.lock import lock_environment
from lockgen.solver.options import Options

_MOST_ATTEMPTS = 12
_MOST_GUESSES = 2
_ABOUT_THE_MACHINE = (Code.GPU_ARCH, Code.DRIVER, Code.TOOLKIT_MISMATCH, Code.CUDA_RUNTIME)


@dataclass(frozen=True)
class Settled:
    draft: SpecDraft
    report: Report
    lock: Lock | None = None


@dataclass(frozen=True)
class Settler:
    session: Session
    writer: SpecWriter
    conda_specs: tuple[CondaSpec, ...]
    relax: bool
    import_check: bool
    cuda_home: str | None
    dry_run: bool = False

    def settle(self, draft: SpecDraft) -> Settled:
        """Where it fails, the draft and the refusal are those from before any guess."""
        draft, guesses = self._prepared(draft), 0
        failed = Settled(draft, Report())
        for _ in range(_MOST_ATTEMPTS):
            try:
                settled = self.lock(draft)
            except LockgenError as error:
                if not guesses:
                    report = Report(error.problems, assumptions=error.assumptions, undecided=error.status == 3)
                    failed = Settled(draft, report)
                following = next(self._changed(draft, self._remedies(draft, error)), None)
                if following is None and isinstance(error, Refusal) and guesses < _MOST_GUESSES:
                    following, guesses = next(self._changed(draft, self._guesses(draft, error)), None), guesses + 1
                if following is None:
                    break
                draft = self._completed(following)
            else:
                compiled = [name for name, build in settled.report.stack.items() if build.compiled]
                if (following := self._with_toolkit(draft, compiled)) == draft:
                    return settled
                draft = following
        return failed

    def lock(self, draft: SpecDraft) -> Settled:
        logins = logins_in(entry.wanted for entry in draft.entries)
        options = Options(logins=logins, import_check=self.import_check, previous=usable(self.session, draft))
        text = self.writer.text(draft)
        lock, report = lock_environment(
            self.session, self.writer.folder, options, spec_text=text, read=self.writer.snapshot, dry_run=self.dry_run
        )
        if not self.dry_run:
            self.writer.note_locked(text)
        return Settled(draft, report, lock)

    def _prepared(self, draft: SpecDraft) -> SpecDraft:
        """What can be foreseen is changed at once, since explaining a refusal takes long."""
        draft = late_enough(self.session, draft)
        return self._completed((self.relax and self._with_other_torch(draft)) or draft)

    def _completed(self, draft: SpecDraft) -> SpecDraft:
        draft = dumps.with_wheels(self.session, draft, relax=self.relax)
        return late_enough(self.session, dumps.reconciled(self.session, draft, relax=self.relax))

    @staticmethod
    def _changed(draft: SpecDraft, others: Iterator[SpecDraft | None]) -> Iterator[SpecDraft]:
        return (each for each in others if each and (each.spec, each.entries) != (draft.spec, draft.entries))

    def _remedies(self, draft: SpecDraft, error: LockgenError) -> Iterator[SpecDraft | None]:
        """The smallest first."""
        problem = error.problems[0]
        is_unknown = isinstance(error, BadInput) and problem.package in _conda_names(draft)
        if isinstance(error, CondaConflict) or is_unknown:
            yield from self._for_conda(draft, problem.package if is_unknown else None)
            return
        if not isinstance(error, Refusal):
            return
        if problem.code == Code.WRONG_PACKAGE:
            yield with_the_one_meant(self.session, draft, problem.package) if self.relax and problem.package else None
            return
        names = _at_issue(problem)
        if problem.code == Code.TOOLKIT_MISMATCH:
            yield self._with_toolkit(draft, [each.package for each in error.problems if each.package])
        if problem.code in _ABOUT_THE_MACHINE:
            yield self._with_other_torch(draft, compiles=problem.code == Code.TOOLKIT_MISMATCH)
        else:
            yield _overruled(draft, names)
            yield self._off_conda(draft)
        if self.relax:
            yield from self._loosened(draft, problem, names)

    def _guesses(self, draft: SpecDraft, error: Refusal) -> Iterator[SpecDraft | None]:
        problem = error.problems[0]
        if problem.code == Code.WRONG_PACKAGE:
            return
        if self.relax and (TORCH in _at_issue(problem) or problem.code in _ABOUT_THE_MACHINE):
            yield self._with_other_torch(draft, onward=True)
        if problem.code not in _ABOUT_THE_MACHINE:
            yield moved_to(self.session, draft, None, "the packages of that day cannot be locked")

    def _for_conda(self, draft: SpecDraft, unknown: str | None) -> Iterator[SpecDraft | None]:
        spec, python = draft.spec, draft.spec.target.python
        if not unknown and len(python.release) > 2 and draft.python_is_free:
            yield draft.on_python(minor_of(python), "since conda-forge cannot meet the plan with that patch")
        yield self._off_conda(draft)
        if unknown and self.relax:
            kept = tuple(text for text in spec.conda if text.split()[0] != unknown)
            draft = replace(draft, spec=replace(spec, conda=kept))
            yield draft.leaving_out([unknown], "what neither conda-forge nor the index has", "warning")
        elif not unknown:
            bare = replace(draft, spec=replace(spec, conda=tuple(_conda_names(draft))))
            pins = [text for text in spec.conda if " " in text]
            yield bare.leaving_out(pins, "conda's versions, which conda-forge cannot meet", "warning")
            yield moved_to(self.session, draft, None, "conda-forge's packages of that day cannot be locked")

    def _off_conda(self, draft: SpecDraft) -> SpecDraft:
        specs = [each for each in self.conda_specs if each.name in _conda_names(draft)]
        return from_the_index(self.session, draft, specs, exported=False)

    def _with_other_torch(self, draft: SpecDraft, *, compiles: bool = False, onward: bool = False) -> SpecDraft | None:
        if draft.spec.target.base or not (self.relax or (draft.date_is_free and draft.spec.as_of)):
            return None
        old = torches.planned_torch(self.session, draft)
        if old is None:
            return None
        return torches.fitting(self.session, draft, old, relax=self.relax, compiles=compiles, onward=onward)

    def _with_toolkit(self, draft: SpecDraft, names: list[str]) -> SpecDraft:
        if not self.cuda_home:
            return draft
        build = dict.fromkeys(names, BuildSettings(env={CUDA_HOME: self.cuda_home})) | dict(draft.spec.build)
        return replace(draft, spec=replace(draft.spec, build=build))

    def _loosened(self, draft: SpecDraft, problem: Problem, names: set[str | None]) -> Iterator[SpecDraft]:
        """The solver's own fixes are the nearest versions that work, where moving one package is enough."""
        why = "which conflicts with the rest"
        for fix in problem.fixes:
            match fix:
                case Require((wanted,)) if wanted.name != TORCH and not fix.lowering:
                    yield draft.asking(wanted.name, str(wanted.specifier), why)
                case Reconfigure("python", str(python)) if draft.python_is_free:
                    yield draft.on_python(Version(python), f"for {problem.package}")
        for name in sorted(filter(None, names - {TORCH})):
            if any(entry.named and entry.named.specifier for entry in draft.of(name)):
                yield draft.asking(name, "", why)


def _overruled(draft: SpecDraft, names: set[str | None]) -> SpecDraft:
    """The pins give way that the plan itself overrules: first the ones at issue."""
    loose: list[Requirement] = [entry.relaxed for entry in draft.entries if entry.relaxed]
    for wanted in [each for each in loose if each.name in names] or loose:
        draft = draft.asking(wanted.name, str(wanted.specifier), "which conflicts with the rest", "warning")
    return draft


def _conda_names(draft: SpecDraft) -> list[str]:
    return [text.split()[0] for text in draft.spec.conda]


def _at_issue(problem: Problem) -> set[str | None]:
    stated = problem.cause.requirements if isinstance(problem.cause, Unsatisfiable) else ()
    return {problem.package, *(each.name for each in stated), *(build.name for build in problem.related)}
