"""A small universe of packages, described in TOML, and served by a loopback index."""

import hashlib
from pathlib import Path

import tomli
import tomlkit

from tests.support.wheels import LINUX, make_wheel

TARGET = ("--python", "3.11", "--glibc", "2.35", "--gpu", "H100", "--driver", "550")
WORLD = tomli.loads((Path(__file__).parent.parent / "solver" / "scenarios.toml").read_text())["world"]
ARCHS = [75, 80, 90]


class Universe:
    """`kernels` is like flash-attn: an sdist on the index, and a wheel for each torch on another host."""

    def __init__(self, index, releases, catalogue_rows):
        self.index, self.releases, self._catalogue_rows = index, releases, catalogue_rows

    def load(self, text):
        """Tables: `torch`, `pure`, `binary` and `sdist` by release; `wheels` of extensions; `catalogue` rows."""
        described = tomli.loads(text) if isinstance(text, str) else text
        rows = {"forget": ["torch"], "torch": [], "package": [], "wheel": []}
        for version, facts in described.get("torch", {}).items():
            facts = {"cuda": "12.4", "cxx11_abi": False, "gpu_archs": ARCHS, "glibc": "2.17", **facts}
            self.index.add("torch", version, facts.pop("requires", ()), tag=LINUX)
            rows["torch"].append({"version": version, **facts})
        for kind, tag in (("pure", "py3-none-any"), ("binary", LINUX)):
            for release, facts in described.get(kind, {}).items():
                options = dict(facts) if isinstance(facts, dict) else {"requires": facts}
                self.index.add(*release.split(), **{"tag": tag, **options})
        for release, requires in described.get("sdist", {}).items():
            self.index.add_sdist(*release.split(), requires)
        for name, wheels in described.get("wheels", {}).items():
            rows["package"].append({"name": name, "links_torch": True, "requires": ["torch"], "build": {"files": 2}})
            rows["wheel"] += [self._release_wheel(name, each) for each in wheels]
        for kind, more in described.get("catalogue", {}).items():
            rows[kind] = [*rows.get(kind, ()), *more]
        self._catalogue_rows(tomlkit.dumps({kind: value for kind, value in rows.items() if value}))

    def _release_wheel(self, name, wheel):
        facts = dict(wheel) if isinstance(wheel, dict) else {"is": wheel}
        version, label = facts.pop("is").split("+")
        filename, content = make_wheel(name, version, ["torch"], tag="cp311-cp311-linux_x86_64", label=label)
        self.releases.put(f"/{name}/{filename}", content)
        file = {"name": filename} | (
            {"sha256": hashlib.sha256(content).hexdigest()} if facts.pop("hashed", True) else {}
        )
        return {"package": name, "url": f"{self.releases.root}/{name}", "files": [file], **facts}


def write_spec(folder, *requires, more=""):
    folder.mkdir(parents=True, exist_ok=True)
    target = '[target]\npython = "3.11"\nglibc = "2.35"\ndriver = "550"\ngpus = ["H100"]\n'
    (folder / "env.toml").write_text(f"# mine\nrequires = {list(requires)!r}\n\n{target}{more}")
    return folder
