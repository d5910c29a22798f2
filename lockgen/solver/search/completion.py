"""uv completes a choice of coupled builds, and the solver learns from what it meets."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.catalogue.catalogue import Bound
from lockgen.model.build import TORCH, Build
from lockgen.model.completion import UvConflict, UvPackage, UvRequest, UvResult
from lockgen.model.errors import Undecided
from lockgen.model.origin import DEFAULT_INDEX
from lockgen.model.stack import Stack
from lockgen.scan.binary.inspect import worth_reading
from lockgen.solver.search.candidate import Candidate
from lockgen.solver.search.finder import CandidateFinder
from lockgen.solver.search.listing import present_candidate
from lockgen.solver.search.resolve import Choice


class Completion:
    """The builds reach uv as pins, and the bounds that they imply as ranges. The rest is only preferred."""

    def __init__(self, finder: CandidateFinder, choice: Choice, tied: set[str], waived: set[str]) -> None:
        self._finder, self._choice = finder, choice
        self.pinned = {name: each for name, each in choice.candidates.items() if name in tied or self._must_pin(each)}
        settled = {*waived, *choice.candidates, *finder.options.previous, *finder.options.present}
        self.bounds: list[Bound] = [
            bound
            for candidate in self.pinned.values()
            for bound in finder.bounds(candidate)
            if bound.severity == "error" or (bound.prefer and bound.dependency not in settled)
        ]

    def resolve(self) -> UvResult:
        finder, chosen, options = self._finder, self._choice.candidates, self._finder.options
        from_index = {name for name, each in self.pinned.items() if each.file and each.file.index == DEFAULT_INDEX}
        from_index -= {name for name, each in self.pinned.items() if each.route == "source"}
        given = {**finder.roots.direct, **{name: present_candidate(options.present[name]) for name in options.fixed}}
        stubs = given | {name: each for name, each in self.pinned.items() if name not in from_index}
        replaced = {name for name, each in chosen.items() if each.route != "present"}
        staying = [build for name, build in options.present.items() if name not in replaced and name not in stubs]
        preferred = [*options.previous.values(), *staying]
        # An extension that declares no torch needs one all the same.
        unstated = [TORCH] if any(name != TORCH and finder.links_torch(each) for name, each in chosen.items()) else []
        imported = [one for name, each in self.pinned.items() for one in finder.learnt.requirements(name, each.version)]
        request = UvRequest(
            [*finder.roots.requirements, *imported, *map(Requirement, (*unstated, *options.bystanders))],
            finder.target,
            finder.spec.as_of,
            constraints=[
                *(Requirement(f"{name}=={chosen[name].version}") for name in sorted(from_index)),
                *(Requirement(f"{bound.dependency}{bound.requires}") for bound in self.bounds),
                *finder.limits.constraints,
            ],
            overrides=self._overrides(),
            excludes=finder.limits.excluded,
            preferences=dict(options.shared)
            | {build.name: build.version for build in preferred if build.name not in options.upgrade}
            | {name: each.version for name, each in chosen.items() if name not in stubs},
            pinned=[
                replace(metadata, version=each.version) if each.labels else metadata
                for each in stubs.values()
                if (metadata := finder.metadata(each))
            ],
            available=list(filter(None, (present_candidate(build).metadata for build in staying))),
            known_sdists=list(
                filter(None, (finder.metadata(each) for each in chosen.values() if each.route == "source"))
            ),
            may_run_backends=options.for_lock,
        )
        return self._moving_least(request, finder.completer.complete(request))

    def _overrides(self) -> list[Requirement]:
        """uv would drop the extras that the user asks of an overridden package."""
        limits = self._finder.limits
        return [
            *limits.overrides,
            *(each for each in self._finder.roots.requirements if each.name in limits.overridden),
        ]

    def _moving_least(self, request: UvRequest, first: UvResult) -> UvResult:
        """uv gives up a preferred version to get the newest of a new package. Put back each that can stay."""
        options = self._finder.options
        now = {name: each.version for name, each in first.packages.items() if name not in self.pinned}
        wanted = {name: now[name] if name in options.upgrade else request.preferences.get(name) for name in now}
        held = {name: version for name, version in wanted.items() if version}
        while moved := [name for name in held if held[name] != now[name] and name not in self._choice.candidates]:
            pins = [Requirement(f"{name}=={held[name] if name in moved else now[name]}") for name in held]
            try:
                second = self._finder.completer.complete(replace(request, constraints=[*request.constraints, *pins]))
            except UvConflict as conflict:
                for name in list(filter(conflict.mentions, moved)) or moved:
                    del held[name]
            except Undecided:
                break
            else:
                return second if _sources(second) <= _sources(first) else first
        return first

    def blamed(self, conflict: UvConflict) -> dict[str, Version]:
        """The pins that uv's proof rests on."""
        names = {name for name in self.pinned if conflict.mentions(name)}
        names |= {bound.package for bound in self.bounds if conflict.mentions(bound.dependency)}
        return {name: self.pinned[name].version for name in sorted(names)}

    def surprises(self, result: UvResult) -> list[str]:
        """Packages that uv chose, but that link torch or need a compiler, and so are the solver's to choose."""
        finder = self._finder

        def surprising(package: UvPackage) -> bool:
            if finder.is_coupled(package.name) or (package.file and finder.catalogue.spellings.of(package.file)):
                return True
            if package.file and not package.file.is_wheel and finder.find(package.name, package.version, wheel=True):
                return True  # A site has the wheel.
            candidate = self._candidate(package)
            unweighed = package.name not in self._choice.candidates
            return bool(candidate and (finder.links_torch(candidate) or (candidate.compiles and unweighed)))

        free = [package for name, package in result.packages.items() if name not in self.pinned]
        with ThreadPoolExecutor(8) as workers:
            return [package.name for package, found in zip(free, workers.map(surprising, free), strict=True) if found]

    def unweighed_bounds(self, result: UvResult) -> set[str]:
        """If uv held back a package that the user named: the bounded ones, unseen by resolvelib, that may be why."""
        finder, chosen = self._finder, self._choice.candidates
        if all(result.packages[name].version == chosen[name].version for name in finder.roots.names if name in chosen):
            return set()
        return {bound.dependency for bound in self.bounds if not finder.follows(bound.dependency)}

    def sacrificed(self, result: UvResult) -> set[str]:
        """What the user named and uv lowered: at the cost of an extra, below the lock in an upgrade, or perhaps only
        to keep the pin of an extension that it brings in."""
        finder, chosen = self._finder, self._choice.candidates
        helpers = {*self.pinned} - {TORCH, *finder.roots.names}

        def is_loss(package: UvPackage) -> bool:
            name, file = package.name, package.file
            locked = finder.options.floors.get(name)
            taken = file and finder.find(name, package.version, wheel=file.is_wheel)
            constraints = (each for each in self._choice.query.constraints if each.name == name)
            return (
                bool(locked and package.version < locked.version)
                or bool(taken and not all(each.is_met_by(taken) for each in constraints))
                or any(each.name in helpers for each in finder.requirements(chosen[name]))
            )

        free = (result.packages[name] for name in {*finder.roots.names} - {*self.pinned} if name in chosen)
        return {each.name for each in free if each.version < chosen[each.name].version and is_loss(each)}

    def stack(self, result: UvResult) -> Stack:
        return self._finder.learnt.attached(Stack(map(self._build, result.packages.values())))

    def _must_pin(self, candidate: Candidate) -> bool:
        finder, name = self._finder, candidate.name
        coupled = finder.is_coupled(name) or finder.links_torch(candidate)
        # uv knows of no site, and would take any label for the newest.
        is_beyond_uv = candidate.labels or candidate.is_from_site or (candidate.route == "wheel" and not candidate.file)
        return coupled or bool(is_beyond_uv) or name in finder.roots.direct or name in finder.options.fixed

    def _candidate(self, package: UvPackage) -> Candidate | None:
        """For a package that deserves a closer look than its file name."""
        finder, file = self._finder, package.file
        if file is None:
            return next(finder.candidates(package.name))
        row = finder.catalogue.package(package.name, package.version)
        if file.is_wheel and not (row and row.picks):
            plain = Build(package.name, package.version, file.artifact, requires=package.dependencies)
            if not worth_reading(plain, finder.catalogue, requested=package.name in finder.roots.names):
                return None
        return finder.find(package.name, package.version, wheel=file.is_wheel)

    def _build(self, package: UvPackage) -> Build:
        finder, file = self._finder, package.file
        if candidate := self.pinned.get(package.name):
            metadata = finder.metadata(candidate)
            return replace(self._choice.build(finder, package.name), requires=metadata.requires if metadata else ())
        if candidate := self._candidate(package):
            return finder.builds(candidate)[0]
        assert file
        platform = finder.target.platform
        return finder.catalogue.describe(package.name, package.version, artifact=file.artifact, platform=platform)


def _sources(result: UvResult) -> set[str]:
    return {name for name, package in result.packages.items() if package.file and not package.file.is_wheel}
