"""Brings one prefix to a selection: changes what differs, looks again, and repeats until nothing does."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from lockgen.backends.conda.solve import install_conda
from lockgen.formats.lock_format import build_to_table
from lockgen.install import uv_install
from lockgen.install.comparison import Drift, Owner, compare
from lockgen.install.integrity import HashPolicy, content_hash
from lockgen.install.removal import finish_removal, uninstall
from lockgen.install.selection import TOOLCHAIN, Item, Selection
from lockgen.install.state import State, clock_of, write_state
from lockgen.install.wheel_provider import Wheel, WheelProvider
from lockgen.model.errors import Undecided
from lockgen.runtime.files import write_atomically
from lockgen.scan.distribution import Distribution, record_digest
from lockgen.scan.installed import pip_packages
from lockgen.session import Session

BUILD_RECORD = "lockgen-build.json"
_ROUNDS = 6


class EnvironmentSync:
    def __init__(
        self,
        session: Session,
        supply: WheelProvider,
        prefix: Path,
        state: State,
        suspects: set[str],
        refetched: set[str],
    ) -> None:
        """`suspects` are files to hash, and `refetched` packages known to be sound in the cache. Both grow."""
        self._session = session
        self._supply = supply
        self._prefix = prefix
        self._state = state
        self._suspects = suspects
        self._refetched = refetched
        self._installs: Counter[Owner] = Counter()

    def fill(self, selection: Selection) -> None:
        finish_removal(self._prefix)
        drift = self._compare(selection)
        unbuilt = {name for name in drift.install if selection.items[name].from_source and not self._supply.built(name)}
        if unbuilt:
            self._converge(selection.only(selection.items.keys() - unbuilt))
            for name in _build_order(selection, unbuilt):
                self._supply.build(name, self._prefix / "bin" / "python")
                self._install(selection, self._supply.wheels([name]))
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
        state, now = self._state, clock_of(self._prefix)
        hash_policy = HashPolicy(written_after_ns=state.checked_ns, suspects=self._suspects, accepted=state.accepted)
        drift = compare(self._prefix, selection, state, hash_policy, self._installs)
        self._suspects.update(*drift.damaged.values())
        if not drift:
            state.checked_ns = now
        return drift

    def _accept(self, drift: Drift) -> bool:
        """What is wrong even when unpacked anew from a hash-checked file is that file's own listing."""
        accepted = {
            path: content_hash(self._prefix / path)
            for (place, name), paths in drift.damaged.items()
            if (self._installs[place, name] > 2 or (name in self._refetched and self._installs[None, name]))
            for path in paths
        }
        self._state.accepted.update(accepted)
        return bool(accepted)

    def _apply(self, selection: Selection, drift: Drift) -> None:
        spoilt = {name for place, name in drift.damaged if place is None and self._installs[None, name]}
        if spoilt:
            uv_install.forget(self._session, spoilt)
            self._refetched |= spoilt
        self._state.forget(drift.install)
        write_state(self._prefix, self._state)
        with ThreadPoolExecutor() as pool:
            wheels = pool.submit(self._supply.wheels, drift.install)
            side = [pool.submit(self._install_conda, selection, drift, place) for place in drift.conda if place]
            uninstall(self._session, self._prefix, drift.remove)
            self._state.forget({package.name for package in drift.remove})
            if "" in drift.conda:
                self._install_conda(selection, drift, "")
            self._install(selection, wheels.result())
            for future in side:
                future.result()

    def _install_conda(self, selection: Selection, drift: Drift, place: str) -> None:
        packages, platform = selection.conda[place], selection.resolution.target.platform
        damaged = {name for within, name in drift.damaged if within == place}
        label = "the run-time compilers" if place == TOOLCHAIN else "conda packages"
        prefix, local = self._prefix / place, self._supply.local
        install_conda(self._session, packages, prefix, platform, local=local, reinstall=damaged, label=label)
        differing = {problem.package for problem in drift.problems}
        self._installs.update((place, package.name) for package in packages if package.name in differing)

    def _install(self, selection: Selection, wheels: list[Wheel]) -> None:
        if not wheels:
            return
        names = {wheel.name for wheel in wheels}
        uninstall(self._session, self._prefix, self._installed(names))
        uv_install.install_wheels(self._session, self._supply, self._prefix, wheels)
        for package in self._installed(names):
            item = selection.items[package.name]
            record_origin(package, item, selection.folder)
            self._state.sources[package.name] = item.identity
            self._state.records[package.name] = package.fingerprint
            self._installs[None, package.name] += 1
        write_state(self._prefix, self._state)

    def _installed(self, names: Collection[str]) -> list[Distribution]:
        return [package for package in pip_packages(self._prefix) if package.name in names]


def _add_file(package: Distribution, name: str, text: str) -> None:
    """Listed in RECORD, so that any installer removes it with the package."""
    write_atomically(package.info / name, text)
    path, content = f"{package.info.name}/{name}", text.encode()
    rows = [row for row in package.rows if not row.startswith(f"{path},")]
    rows.append(f"{path},sha256={record_digest(hashlib.sha256(content).digest())},{len(content)}")
    write_atomically(package.info / "RECORD", "\n".join(rows) + "\n")
    package.rows[:] = rows


def record_origin(package: Distribution, item: Item, folder: Path) -> None:
    """What it was built for and, for pip and doctor, PEP 610's record of its commit or folder (from `folder`)."""
    artifact = item.artifact
    if item.build.built_for:
        _add_file(package, BUILD_RECORD, json.dumps(build_to_table(item.build), indent=2) + "\n")
    origin: dict[str, object]
    if artifact.source == "git":
        url = str(artifact.location).removeprefix("git+")
        origin = {"url": url, "vcs_info": {"vcs": "git", "commit_id": artifact.commit}}
    elif artifact.source == "path" and not artifact.filename:
        url = (folder / str(artifact.location)).resolve().as_uri()
        origin = {"url": url, "dir_info": {"editable": artifact.editable}}
    else:
        return
    inside = {"subdirectory": artifact.subdirectory} if artifact.subdirectory else {}
    _add_file(package, "direct_url.json", json.dumps(origin | inside))


def _build_order(selection: Selection, names: set[str]) -> list[str]:
    """A setup.py may import what its package depends on."""
    needs = selection.resolution.dependencies
    try:
        return list(
            TopologicalSorter({name: sorted(names & {*needs.get(name, ())}) for name in sorted(names)}).static_order()
        )
    except CycleError:
        return sorted(names)
