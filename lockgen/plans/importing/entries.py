"""What a plan asks for, once for each package and without its order."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.model.spec import UrlRequirement
from lockgen.plans.importing.conda_names import FROM_CONDA, for_pip
from lockgen.plans.importing.draft import SpecEntry, without_label
from lockgen.plans.read.conda import CondaSpec
from lockgen.plans.replay.conda_install import brings_torch
from lockgen.plans.replay.environment import PlanEnvironment, RequestedPackage
from lockgen.rules.rocm import require_stated_gpu
from lockgen.session import Session

_INSTALLERS = ("pip", "setuptools", "wheel", "uv")


@dataclass
class Entries:
    session: Session
    environment: PlanEnvironment
    stand_ins: bool
    incompatible: set[str | None]
    """The packages that the plan leaves broken."""
    dropped: list[str] = field(default_factory=list)

    def python_side(self) -> list[SpecEntry]:
        require_stated_gpu(self.environment.torch, self.environment.target)
        by_name: dict[str, list[RequestedPackage]] = {}
        for asked in (*self._from_conda(), *self.environment.requested):
            by_name.setdefault(asked.name, []).append(asked)
        return [
            replace(entry, place=requested[-1].word.place, from_conda=all(e.note == FROM_CONDA for e in requested))
            for name, requested in by_name.items()
            if (entry := self._entry(name, requested)) and str(entry.wanted) not in _INSTALLERS
        ]

    def conda_side(self) -> list[CondaSpec]:
        taken = {asked.name for asked in (*self._from_conda(), *self.environment.requested)}
        specs = [spec for spec in self.environment.conda_specs.values() if spec.distribution not in taken]
        implied = [spec for spec in specs if self.session.catalogue.plans.matches("conda-implied", spec.name)]
        if names := [spec.name for spec in implied if spec.name not in ("python", "pip")]:
            self.dropped.append(f"conda packages that the lock brings where they are needed: {', '.join(names)}")
        return [spec for spec in specs if spec not in implied]

    def _from_conda(self) -> Iterator[RequestedPackage]:
        """torch and what stands on it come from the index, where their builds are known."""
        for spec in self.environment.conda_specs.values():
            if brings_torch(self.session.catalogue, spec.distribution):
                yield RequestedPackage(self._for_pip(spec), spec.word, spec.distribution, note=FROM_CONDA)

    def _for_pip(self, spec: CondaSpec) -> Requirement:
        """pip has no "or", so a spec that it cannot say becomes the version that the replay chose."""
        if requirement := for_pip(spec, spec.distribution):
            return requirement
        chosen = self.environment.stack.get(spec.distribution)
        return Requirement(spec.distribution + (f"=={chosen.version}" if chosen and not chosen.version.local else ""))

    def _entry(self, name: str, requested: list[RequestedPackage]) -> SpecEntry | None:
        places = ", ".join(dict.fromkeys(str(asked.word.place) for asked in requested))
        notes = (places, *dict.fromkeys(asked.note for asked in requested if asked.note))
        named = [asked.wanted for asked in requested if isinstance(asked.wanted, Requirement) and not asked.wanted.url]
        located = [asked for asked in requested if asked.wanted not in named]
        installed = self.environment.packages.get(name)
        replaced = installed and installed.metadata is None and requested[-1] not in located
        if located and not replaced:
            return self._located(located[-1], requested, notes)
        entry = self._named(name, named, installed.build.version if installed else None, notes)
        pin = re.fullmatch(r"(.*==\d+\.\d+)\.\d+", str(entry.wanted))
        if pin and not entry.relaxed and all(asked.note == FROM_CONDA for asked in requested):
            # conda has releases that the index has withdrawn.
            return replace(entry, relaxed=Requirement(f"{pin[1]}.*"))
        return entry

    def _named(self, name: str, named: list[Requirement], final: Version | None, notes: tuple[str, ...]) -> SpecEntry:
        """Limits that hold together at the end are all kept; of those that do not, the last."""
        limits = [each.specifier for each in named if each.specifier]
        held = [each for each in limits if final is not None and each.contains(final, prereleases=True)]
        kept = held or limits[-1:]
        notes += tuple(f"The plan also asks for {name}{each}, and overrules it." for each in limits if each not in kept)
        wanted = Requirement(f"{name}[{','.join(sorted({extra for each in named for extra in each.extras}))}]")
        implied = {without_label(each) for each in kept if "+" in str(each)}
        bare, clauses = Requirement(str(wanted)), ",".join(text for text in map(str, kept) if text not in implied)
        if self.stand_ins and "+" in clauses:
            notes += (f"A substitute for {name}{clauses}",)
            clauses = re.sub(r"\+[\w.]+", "", clauses)
        wanted.specifier = SpecifierSet(clauses)
        return SpecEntry(wanted, notes, bare if kept and not held and final is not None else None)

    def _located(
        self, asked: RequestedPackage, requested: list[RequestedPackage], notes: tuple[str, ...]
    ) -> SpecEntry | None:
        wanted, installed = asked.wanted, self.environment.packages.get(asked.name)
        extras = {extra for each in requested for extra in each.wanted.extras}
        if not isinstance(wanted, Requirement):
            return None if asked.nested else SpecEntry(replace(wanted, extras=tuple(sorted(extras))), notes)
        url, plain = wanted.url or "", None
        if installed and url.partition("#")[0].endswith(".whl"):
            plain = Requirement(f"{asked.name}=={installed.build.version.public}")
        substitute = asked.substitute or (plain if not self.session.http.permits(url) else None)
        if plain and asked.name in self.incompatible:
            return SpecEntry(plain, (*notes, f"Was {wanted}, which does not fit the plan's torch."))
        if self.stand_ins and substitute:
            return SpecEntry(substitute, (*notes, f"A substitute for {url if asked.name_is_guess else wanted}"))
        if self.stand_ins and asked.unreachable and not asked.nested:
            self.dropped.append(
                f"{asked.word.place}: {wanted} is unreachable, and the index has no release to use instead"
            )
            return None
        if asked.nested and not asked.unreachable:
            return None
        if asked.name_is_guess and not wanted.extras:
            # The project may not be named after its repository, and `lock` refuses a wrong name.
            return SpecEntry(UrlRequirement(url), notes, plain, asked)
        return SpecEntry(wanted, notes, plain, asked if asked.unreachable else None)
