"""Brings one prefix to a selection: changes what differs, looks again, and repeats until nothing does."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from installer.records import Hash, RecordEntry

from lockgen.backends.conda.prefix import install_conda
from lockgen.formats.lock_format import build_to_table
from lockgen.formats.toml_text import present
from lockgen.install import uv_install
from lockgen.install.build.toolkit import TOOLCHAIN
from lockgen.install.comparison import Drift, Owner, compare
from lockgen.install.integrity import HashPolicy, content_hash
from lockgen.install.removal import finish_removal, uninstall
from lockgen.install.selection import Item, Selection
from lockgen.install.state import State, clock_of, write_state
from lockgen.install.wheel_provider import Wheel, WheelProvider
from lockgen.model.errors import Undecided
from lockgen.model.origin import Git, Local, subdirectory_of
from lockgen.runtime.files import write_atomically
from lockgen.scan.distribution import BUILD_RECORD, Distribution, record_digest
from lockgen.scan.installed import pip_packages

_ROUNDS = 6


@dataclass
class EnvironmentSync:
    provider: WheelProvider
    prefix: Path
    state: State
    suspects: set[str]
    """Files to hash."""
    refetched: set[str] = field(default_factory=set)
    """Packages known to be intact in the cache. Both sets grow."""
    _installs: Counter[Owner] = field(default_factory=Counter)

    def fill(self, selection: Selection) -> None:
        finish_removal(self.prefix)
        drift = self._compare(selection)
        if unbuilt := self.provider.unbuilt(drift.install):
            self._converge(selection.only(selection.items.keys() - unbuilt))
            for name in _build_order(selection, unbuilt):
                self.provider.build(name, self.prefix / "bin" / "python")
                self.install(selection, self.provider.wheels([name]))
        self._converge(selection, None if unbuilt else drift)

    def _converge(self, selection: Selection, drift: Drift | None = None) -> None:
        """One repair can call for another: packages share files, and the cache may be as damaged as the prefix."""
        for _ in range(_ROUNDS):
            drift = self._compare(selection) if drift is None else drift
            if not drift:
                return
            if not self._accept(drift):
                self._apply(selection, drift)
            problems, drift = drift.problems, None
        raise Undecided(*problems)

    def _compare(self, selection: Selection) -> Drift:
        state, now = self.state, clock_of(self.prefix)
        hash_policy = HashPolicy(written_after_ns=state.checked_ns, suspects=self.suspects, accepted=state.accepted)
        drift = compare(self.prefix, selection, state, hash_policy, self._installs)
        self.suspects.update(*drift.damaged.values())
        if not drift:
            state.checked_ns = now
        return drift

    def _accept(self, drift: Drift) -> bool:
        """What is wrong even when unpacked anew from a hash-checked file is that file's own listing."""
        accepted = {
            path: content_hash(self.prefix / path)
            for (place, name), paths in drift.damaged.items()
            if (self._installs[place, name] > 2 or (name in self.refetched and self._installs[None, name]))
            for path in paths
        }
        self.state.accepted.update(accepted)
        return bool(accepted)

    def _apply(self, selection: Selection, drift: Drift) -> None:
        spoilt = {name for place, name in drift.damaged if place is None and self._installs[None, name]}
        if spoilt:
            uv_install.forget(self.provider.session, spoilt)
            self.refetched |= spoilt
        self.state.forget(drift.install)
        write_state(self.prefix, self.state)
        with ThreadPoolExecutor() as pool:
            wheels = pool.submit(self.provider.wheels, drift.install)
            side = [pool.submit(self._install_conda, selection, drift, place) for place in drift.conda if place]
            uninstall(self.provider.session, self.prefix, drift.remove)
            self.state.forget({package.name for package in drift.remove})
            if "" in drift.conda:
                self._install_conda(selection, drift, "")
            self.install(selection, wheels.result())
            for future in side:
                future.result()

    def _install_conda(self, selection: Selection, drift: Drift, place: str) -> None:
        packages, platform = selection.conda[place], selection.resolution.target.platform
        damaged = {name for within, name in drift.damaged if within == place}
        label = "the run-time compilers" if place == TOOLCHAIN else "conda packages"
        prefix, local = self.prefix / place, self.provider.local
        install_conda(self.provider.session, packages, prefix, platform, local=local, reinstall=damaged, label=label)
        differing = {problem.package for problem in drift.problems}
        self._installs.update((place, package.name) for package in packages if package.name in differing)

    def install(self, selection: Selection, wheels: list[Wheel]) -> None:
        if not wheels:
            return
        names = {wheel.name for wheel in wheels}
        uninstall(self.provider.session, self.prefix, self._installed(names))
        uv_install.install_wheels(self.provider, self.prefix / "bin" / "python", wheels)
        for package in self._installed(names):
            item = selection.items[package.name]
            record_origin(package, item, selection.folder)
            self.state.sources[package.name] = item.identity
            self.state.records[package.name] = package.fingerprint
            self._installs[None, package.name] += 1
        write_state(self.prefix, self.state)

    def _installed(self, names: Collection[str]) -> list[Distribution]:
        return [package for package in pip_packages(self.prefix) if package.name in names]


def _add_file(package: Distribution, name: str, text: str) -> None:
    """Listed in RECORD, so that any installer removes it with the package."""
    write_atomically(package.info / name, text)
    path, content = f"{package.info.name}/{name}", text.encode()
    rows = [row for row in package.rows if not row.startswith(f"{path},")]
    entry = RecordEntry(path, Hash("sha256", record_digest(hashlib.sha256(content).digest())), len(content))
    rows.append(",".join(entry.to_row()))
    write_atomically(package.info / "RECORD", "\n".join(rows) + "\n")
    package.rows[:] = rows


def record_origin(package: Distribution, item: Item, folder: Path) -> None:
    """What it was built for and, for pip and doctor, PEP 610's record of its commit or folder (from `folder`)."""
    if item.build.built_for:
        _add_file(package, BUILD_RECORD, json.dumps(build_to_table(item.build), indent=2) + "\n")
    origin = item.artifact.origin
    record: dict[str, object]
    if isinstance(origin, Git):
        record = {"url": origin.url.removeprefix("git+"), "vcs_info": {"vcs": "git", "commit_id": origin.commit}}
    elif isinstance(origin, Local) and not item.artifact.filename:
        record = {"url": (folder / origin.path).resolve().as_uri(), "dir_info": {"editable": origin.editable}}
    else:
        return
    inside = present({"subdirectory": subdirectory_of(origin) or None})
    _add_file(package, "direct_url.json", json.dumps(record | inside))


def _build_order(selection: Selection, names: set[str]) -> list[str]:
    """A setup.py may import what its package depends on."""
    needs = selection.resolution.dependencies
    graph = {name: sorted(names & {*needs.get(name, ())}) for name in sorted(names)}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError:
        return sorted(names)
