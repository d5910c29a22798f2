"""The versions that one step ends with.

Both installers keep an installed package while it satisfies, and look only at what the present command needs. That is
uv's resolver with the installed versions as preferences.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.version import Version

from lockgen.model.build import TORCH, Artifact
from lockgen.model.completion import UvConflict, UvPackage, UvRequest
from lockgen.model.markers import parse_requirement
from lockgen.model.metadata import Metadata
from lockgen.model.origin import Url
from lockgen.model.problem import Code
from lockgen.model.versions import version_or_none
from lockgen.plans.replay.indexes import links_torch, variant_constraint
from lockgen.plans.replay.origins import Source
from lockgen.plans.replay.resolving import releases, resolve
from lockgen.plans.replay.sources import Demands
from lockgen.projects.project import UNKNOWN_VERSION

_MOST_RETRIES = 12


@dataclass
class Chooser:
    demands: Demands

    def is_satisfied(self) -> bool:
        """Whether the step is certain to change nothing, which spares a run of uv."""
        demands, installed = self.demands, self.demands.environment.packages
        if demands.sources or demands.request.constraints or demands.request.overrides or self.fresh != set():
            return False
        for root in demands.roots:
            have = installed.get(root.requirement.name)
            if not have or not root.requirement.specifier.contains(have.build.version, prereleases=True):
                return False
            if not root.requirement.extras <= have.extras:
                return False
        waiting = [] if demands.request.has("no-deps") else [root.requirement.name for root in demands.roots]
        seen = set(waiting)
        while waiting:
            needs = installed[waiting.pop()].resolved_with
            if needs is None or any(n not in installed or installed[n].build.version != v for n, v in needs.items()):
                return False
            waiting += needs.keys() - seen
            seen |= needs.keys()
        return True

    @property
    def fresh(self) -> set[str] | None:
        """The packages whose installed version gets no preference. None is all of them."""
        request = self.demands.request
        if request.tool == "uv" and (request.has("upgrade") or request.has("force-reinstall")):
            return None
        if request.tool == "uv":
            upgraded = filter(None, map(parse_requirement, request.options.get("upgrade-package", ())))
            return {each.name for each in upgraded} | request.names("reinstall-package")
        if self.reinstalls_all or (request.has("upgrade") and request.last("upgrade-strategy") == "eager"):
            return None
        return self.demands.root_names if request.has("upgrade") else set()

    @property
    def reinstalls_all(self) -> bool:
        return self.demands.request.has("force-reinstall") or self.demands.request.has("ignore-installed")

    def reinstalls(self, name: str) -> bool:
        return self.reinstalls_all or name in self.demands.request.names("reinstall-package")

    def choose(self) -> dict[str, UvPackage]:
        """Raises UvConflict."""
        demands = self.demands
        soft = self._variant_limit()
        try:
            resolved = self._persist(soft)
        except UvConflict:
            if not soft:
                raise
            # The catalogue may not list every variant.
            resolved = self._persist(soft := [])
        if held := self._given_up(resolved):
            with suppress(UvConflict):
                resolved = self._persist([*soft, *held])
        for root in demands.roots:
            if newest := self._passed_over(root.requirement, resolved):
                # uv steps back from a release whose dependency has since been deleted; on the day it did not.
                before = len(demands.sources)
                try:
                    self._persist([*soft, newest])
                except UvConflict:
                    continue
                resolved = self._persist(soft) if len(demands.sources) > before else resolved
        for each in self._vanished:
            if each.name in resolved and resolved[each.name].version == each.version:
                demands.world.log.assume(f"{each.name} has since been deleted from the index, and is skipped.")
        return resolved

    def _given_up(self, resolved: dict[str, UvPackage]) -> list[Requirement]:
        """uv may go far back in an installed extension to suit a newcomer, where pip holds the newcomer back."""
        demands, torch = self.demands, self.demands.environment.torch
        if not (
            demands.request.tool == "pip" and torch and TORCH in resolved and resolved[TORCH].version > torch.version
        ):
            return []
        kept = (
            old for old in demands.environment.stack.values() if old.built_for and old.name not in demands.root_names
        )
        older = (old for old in kept if old.name in resolved and resolved[old.name].version < old.version)
        return [Requirement(f"{old.name}=={old.version}") for old in older]

    def _variant_limit(self) -> list[Requirement]:
        demands = self.demands
        if (
            not (demands.indexes.variant and demands.indexes.binding)
            or TORCH in demands.sources
            or not demands.asks_indexes(TORCH)
        ):
            return []
        torch, platform = demands.environment.torch, demands.environment.target.platform
        keep = torch.version if torch and not self.reinstalls(TORCH) else None
        return variant_constraint(demands.world.session.catalogue, demands.indexes.variant, platform, keep)

    def _passed_over(self, root: Requirement, resolved: dict[str, UvPackage]) -> Requirement | None:
        world, environment, chosen = self.demands.world, self.demands.environment, resolved.get(root.name)
        if not (world.setting.as_of and chosen and chosen.file and TORCH in chosen.dependencies):
            return None
        links = links_torch(world.session.catalogue, root.name)
        if not links or root.name in environment.packages or "==" in str(root.specifier):
            return None
        allowed = (
            each.version for each in releases(world, root.name, environment.target) if each.version in root.specifier
        )
        newest = next(allowed, chosen.version)
        return Requirement(f"{root.name}=={newest}") if newest > chosen.version else None

    def _persist(self, constraints: list[Requirement]) -> dict[str, UvPackage]:
        for _ in range(_MOST_RETRIES):
            try:
                return resolve(self.demands.world, self._request(constraints), self.demands.indexes.session)
            except UvConflict as conflict:
                if not (self._skip_vanished(conflict) or self._loosen_substitutes(conflict)):
                    raise
        return resolve(self.demands.world, self._request(constraints), self.demands.indexes.session)

    def _request(self, constraints: list[Requirement]) -> UvRequest:
        demands = self.demands
        request, environment, fresh = demands.request, demands.environment, self.fresh
        kept = {name: each for name, each in environment.packages.items() if name not in demands.sources}
        versions = {**self._likely(), **{name: each.build.version for name, each in kept.items()}}
        present = [each.metadata for name, each in sorted(kept.items()) if each.metadata and not self.reinstalls(name)]
        return UvRequest(
            [*(root.requirement for root in demands.roots), *self._in_pips_order()],
            environment.target,
            demands.world.setting.as_of,
            constraints=[*(demands.parse(item.word) for item in request.constraints), *constraints],
            overrides=[*(demands.parse(item.word) for item in request.overrides), *self._overrides()],
            excludes=demands.excludes,
            preferences={} if fresh is None else {n: v for n, v in sorted(versions.items()) if n not in fresh},
            pinned=[source.metadata for source in demands.sources.values()],
            available=[*present, *(each for each in self._vanished if each not in present)],
            only_binary=sorted(request.names("only-binary") | ({":all:"} if request.has("no-build") else set())),
            no_deps=request.has("no-deps"),
            prereleases=request.has("pre")
            or request.last("prerelease") == "allow"
            or ":all:" in request.names("all-releases"),
            prereleases_of=sorted(request.names("all-releases") - {":all:"}),
        )

    def _in_pips_order(self) -> list[Requirement]:
        """pip first settles those of a project's needs that have a limit. uv goes by their order."""
        demands = self.demands
        limited = {each.name for each in demands.needs if each.specifier and not each.url} - self.demands.root_names
        return [Requirement(name) for name in sorted(limited)] if demands.request.tool == "pip" else []

    @property
    def _vanished(self) -> list[Metadata]:
        """Without these, a replay of an earlier day would step back to a release that nobody got."""
        as_of = self.demands.world.setting.as_of
        rows = (row for row in self.demands.world.facts.projects if row.package not in self.demands.sources)
        return [Metadata(r.package, each) for r in rows for each, day in r.deleted.items() if as_of and day <= as_of]

    def _overrides(self) -> list[Requirement]:
        """Nothing can be said against a version that is not known."""
        versions = {name: each.build.version for name, each in self.demands.environment.packages.items()}
        versions |= {name: source.metadata.version for name, source in self.demands.sources.items()}
        unknown = {name for name, version in versions.items() if version == UNKNOWN_VERSION} | self.demands.loosened
        extras = {root.requirement.name: ",".join(sorted(root.requirement.extras)) for root in self.demands.roots}
        return [Requirement(f"{name}[{extras.get(name, '')}]") for name in sorted(unknown)]

    def _likely(self) -> dict[str, Version]:
        world, environment, versions = self.demands.world, self.demands.environment, {}
        for name, likely in environment.likely.items():
            if isinstance(likely, Version):
                versions[name] = likely
            elif name not in environment.packages:
                wheels = (each.version for each in releases(world, name, environment.target) if each.wheel)
                if newest := next((version for version in wheels if version in likely.specifier), None):
                    versions[name] = newest
        return versions

    def _skip_vanished(self, conflict: UvConflict) -> bool:
        """Put an empty package in the place of one that the index has lost, or that only another index has."""
        demands, world = self.demands, self.demands.world
        proof = conflict.proof
        missing = [*([(proof.unknown, "")] if proof.unknown else []), *proof.missing.items()]
        # What the default index cannot serve is what another one is named for.
        unserved = list(proof.without_wheels.items()) if demands.indexes.others else []
        unserved = [(name, pin) for name, pin in unserved if name in self.demands.root_names and name != TORCH]
        for name, pin in (*missing, *unserved):
            root = next((root for root in demands.roots if root.requirement.name == name), None)
            links = name == TORCH or links_torch(world.session.catalogue, name)
            elsewhere = demands.indexes.others or demands.indexes.variant is not None
            may_have_it = demands.indexes.others or (elsewhere and world.facts.project(name).on_pytorch_index)
            is_missing = (name, pin) in unserved or self._is_gone(name, pin)
            if name in demands.sources or not is_missing or (links and not may_have_it):
                continue
            if root and not elsewhere and not world.setting.as_of:
                continue
            what = f"{name} {pin}".strip()
            if root and not elsewhere:
                message = f"the index has no {what}; unless it was deleted since, this step fails"
                world.log.warn(Code.NOT_ON_INDEX, message, root.word.place, package=name)
            why = "taken to come from the step's other index" if elsewhere else "skipped"
            world.log.assume(f"{what} is not on the index, and is {why}.")
            version = version_or_none(pin) or UNKNOWN_VERSION
            demands.sources[name] = Source(Metadata(name, version), Artifact(Url("")), unseen=True)
            return True
        return False

    def _is_gone(self, name: str, pin: str) -> bool:
        """As against uploaded too late, or not for this Python."""
        world = self.demands.world
        files = world.session.source().files(name)
        if pin:
            return not any(file.version == version_or_none(pin) for file in files)
        # A deleted project's name may have been taken again since.
        as_of = world.setting.as_of
        return not files or (
            name not in self.demands.root_names and all(as_of and (f.uploaded or as_of) > as_of for f in files)
        )

    def _loosen_substitutes(self, conflict: UvConflict) -> bool:
        """A conflict with a release that is only a substitute for a commit is not the plan's fault."""
        demands = self.demands
        for name, source in demands.sources.items():
            if not source.exact and name not in demands.loosened and conflict.mentions(name):
                parsed = filter(None, map(parse_requirement, source.metadata.requires))
                requires = tuple(f"{each.name}; {each.marker}" if each.marker else each.name for each in parsed)
                demands.sources[name] = replace(source, metadata=replace(source.metadata, requires=requires))
                demands.loosened.add(name)
                demands.world.log.assume(f"The version limits of the substitute for {name} are ignored.")
                return True
        return False
