"""What `lockgen catalogue show` prints."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.catalogue.catalogue import Catalogue
from lockgen.catalogue.labels import label_in, read_label
from lockgen.catalogue.rows import GpuRow
from lockgen.catalogue.store import WrittenRow
from lockgen.cli import output
from lockgen.cli.options import Outcome
from lockgen.model.build import TORCH
from lockgen.model.errors import BadInput, did_you_mean
from lockgen.model.report import Report

_PACKAGE_KINDS = ("package", "torch", "variant", "bound")


def view(catalogue: Catalogue, subject: str | None) -> Outcome:
    if subject is None:
        return _overview(catalogue)
    name = canonicalize_name(subject)
    if name == "gpus":
        rows = sorted(catalogue.store.rows("gpu", GpuRow), key=lambda row: row.arch)
        named = [(f"sm_{row.arch}", ", ".join(row.names)) for row in rows]
        named += [(row.arch, ", ".join(row.names)) for row in catalogue.hardware.amd.rows if row.names]
        return _table("gpus", ("arch", "names"), named)
    if name == "images":
        images = [
            (image.reference, str(image.python), str(image.cuda or ""), str(image.stack[TORCH].version))
            for image in catalogue.images.every()
        ]
        return _table("images", ("image", "python", "cuda", "torch"), images)
    return _package(catalogue, name)


def _table(key: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> Outcome:
    data = {key: [dict(zip(header, row, strict=True)) for row in rows]}
    return Outcome(Report(data=data), before=lambda: output.show_table(header, rows))


def _names(catalogue: Catalogue) -> list[str]:
    return sorted({entry.package for entry in _entries(catalogue) if entry.package})


def _entries(catalogue: Catalogue) -> list[WrittenRow]:
    return [entry for kind in _PACKAGE_KINDS for entry in catalogue.store.entries(kind)]


def _overview(catalogue: Catalogue) -> Outcome:
    rows = [(name, ", ".join(_known_of(catalogue, name))) for name in _names(catalogue)]
    table = _table("covered", ("package", "known"), rows)
    paths = [str(path) for path in catalogue.store.paths]

    def footer() -> None:
        output.echo("\nAlso: lockgen catalogue show gpus, and lockgen catalogue show images.")
        output.echo("Read from, weakest first:\n" + "\n".join(f"  {path}" for path in paths))

    return Outcome(Report(data={**table.report.data, "files": paths}), before=table.before, after=footer)


def _known_of(catalogue: Catalogue, name: str) -> Iterator[str]:
    row = catalogue.package(name)
    if name == TORCH and (releases := sorted(version for version, _ in catalogue.torches.releases)):
        yield f"releases {releases[0]} to {releases[-1]}"
    elif row:
        unlinked = "compiles at run time" if row.compiles_at_run_time else "links no torch"
        yield "links torch" if row.links_torch else unlinked
    if row and row.build:
        yield "source build"
    if wheels := len(catalogue.wheels(name).names):
        yield f"{wheels:,} wheels"
    if dependencies := dict.fromkeys(bound.dependency for bound in catalogue.bounds if bound.package == name):
        yield f"bounds on {' and '.join(dependencies)}"


def _package(catalogue: Catalogue, name: str) -> Outcome:
    entries = [entry for entry in _entries(catalogue) if name in (entry.package, entry.table.get("dependency"))]
    wheels = _wheel_summary(catalogue, name)
    if not entries and not wheels:
        hint = did_you_mean(name, [*_names(catalogue), "gpus", "images"])
        raise BadInput(
            f"the catalogue has no row for {name}",
            fix=hint or "its wheels are checked by their symbols; to add a row, see docs/catalogue.md",
        )
    header = ("version", "wheels", "hashed", "for torch")

    def show() -> None:
        import tomlkit

        for file in dict.fromkeys(entry.document.file for entry in entries):
            output.echo(f"# {file}\n")
            for entry in entries:
                if entry.document.file == file:
                    output.echo(tomlkit.dumps({entry.kind: [entry.table]}).strip() + "\n")
        if wheels:
            output.show_table(header, wheels)

    rows: list[dict[str, Any]] = [
        {"kind": entry.kind, "file": str(entry.document.file), **entry.table} for entry in entries
    ]
    data = {"rows": rows, "wheels": [dict(zip(header, row, strict=True)) for row in wheels]}
    return Outcome(Report(data=data), before=show)


def _wheel_summary(catalogue: Catalogue, name: str) -> list[tuple[str, ...]]:
    listed = catalogue.wheels(name)
    counts: Counter[Version] = Counter()
    hashed: Counter[Version] = Counter()
    torches: dict[Version, set[Version]] = {}
    for wheel in filter(None, map(listed.named, listed.names)):
        counts[wheel.version] += 1
        hashed[wheel.version] += wheel.file.sha256 is not None
        torches.setdefault(wheel.version, set()).update(filter(None, [read_label(label_in(wheel.file.name)).torch]))
    return [
        (str(version), str(counts[version]), str(hashed[version]), " ".join(map(str, sorted(torches[version]))))
        for version in sorted(counts)
    ]
