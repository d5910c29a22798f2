"""A bundle's layout and its manifest."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from lockgen.model.errors import BadInput
from lockgen.model.target import DEFAULT_TARGET
from lockgen.runtime.files import read_text, write_atomically

MANIFEST = "bundle.json"
FORMAT = 1


@dataclass(frozen=True)
class BuiltWheel:
    filename: str
    sha256: str
    identity: str


@dataclass(frozen=True)
class Bundle:
    root: Path
    name: str
    lock: str = ""
    """The lock's digest. Empty until everything has been gathered."""
    without: tuple[str, ...] = ()
    build: tuple[str, ...] = ()
    built: Mapping[str, BuiltWheel] = field(default_factory=dict)
    spec: str = ""
    """The hash of the spec's copy."""
    target: str = DEFAULT_TARGET

    @property
    def files(self) -> Path:
        return self.root / "files"

    @property
    def spec_folder(self) -> Path:
        return self.root / "envs" / self.name


def write_manifest(bundle: Bundle) -> None:
    table = {key: value for key, value in asdict(bundle).items() if key != "root"}
    write_atomically(bundle.root / MANIFEST, json.dumps({"format": FORMAT, **table}, indent=2) + "\n")


def read_bundle(root: Path, *, unfinished: bool = False) -> Bundle:
    file, fix = root / MANIFEST, "make one with `lockgen bundle NAME DIR`"
    if not file.is_file():
        raise BadInput(f"{root} is not a bundle: it has no {MANIFEST}", fix=fix)
    try:
        table = json.loads(read_text(file))
        if table["format"] > FORMAT:
            raise BadInput("this bundle was made by a later lockgen", fix=f"use its own: {root / 'lockgen'}", file=file)
        built = {name: BuiltWheel(**wheel) for name, wheel in table["built"].items()}
        without, build = (tuple(map(str, table[key])) for key in ("without", "build"))
        bundle = Bundle(
            root.absolute(), table["name"], table["lock"], without, build, built, str(table.get("spec", ""))
        )
        bundle = replace(bundle, target=str(table.get("target", DEFAULT_TARGET)))
        for name in (bundle.name, *(wheel.filename for wheel in built.values())):
            if not re.fullmatch(r"[^/\0]+", name) or name in (".", ".."):
                raise ValueError(name)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise BadInput("the bundle's manifest is malformed", fix=fix, file=file) from None
    if not bundle.lock and not unfinished:
        raise BadInput(f"the bundle in {root} was not finished", fix="run `lockgen bundle` again")
    return bundle
