"""Brings the catalogue up to date. It keeps only what the shipped data lacks, one file for each source."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lockgen.catalogue.catalogue import Catalogue, load_catalogue
from lockgen.catalogue.store import WHEELS_FOLDER
from lockgen.indexes.github import GITHUB_API, GitHub
from lockgen.indexes.release_rows import release_wheel_rows
from lockgen.model.build import TORCH
from lockgen.model.errors import BadInput, Undecided
from lockgen.model.origin import PYTORCH_INDEX_URL
from lockgen.model.problem import Code, Message, Problem
from lockgen.model.report import Report
from lockgen.model.urls import host_of
from lockgen.refresh.default_index import default_index_rows
from lockgen.refresh.pytorch_index import pytorch_index_rows
from lockgen.refresh.writing import Rows, render_rows
from lockgen.runtime.files import read_text, write_atomically
from lockgen.session import Session

HEADER = "# Written by `lockgen catalogue refresh`, which replaces this file."


@dataclass(frozen=True)
class _Source:
    title: str
    url: str | None
    """None for the default index, which may always be contacted."""
    files: dict[str, Path]
    """Where each kind of row goes."""
    read: Callable[[], Rows]


def refresh(session: Session, folder: Path, *, github_api: str = GITHUB_API, token: str | None = None) -> Report:
    sources = list(_sources(session, folder, GitHub(session, github_api, token)))
    for path in {path for source in sources for path in source.files.values()}:
        if path.exists() and not read_text(path).startswith(HEADER):
            raise BadInput("a refresh would replace this file, which it did not write", fix="--output DIR", file=path)
    problems, added = [], {}
    skipped: dict[str, list[str]] = {}
    for source in sources:
        if source.url and not session.http.permits(source.url):
            skipped.setdefault(host_of(source.url), []).append(source.title)
            continue
        try:
            with session.progress.task(f"Reading {source.title}"):
                rows = source.read()
        except Undecided as error:
            problems += [
                Problem(each.code, Message(f"Could not refresh from {source.title}: {each.cause}"), fixes=each.fixes)
                for each in error.problems
            ]
            continue
        for path in dict.fromkeys(source.files.values()):
            kinds = {kind: rows.get(kind, []) for kind, file in source.files.items() if file == path}
            write_atomically(path.resolve(), f"{HEADER}\n\n{render_rows(kinds)}")
        added[source.title] = {
            kind: sum(len(row.get("files", [row])) for row in rows.get(kind, [])) for kind in source.files
        }
    failed = bool(problems)
    problems += [
        Problem.plain(
            Code.SKIPPED,
            f"Skipped {', '.join(titles)}: lockgen is set to contact registries only.",
            severity="note",
            fix=f"--mirror https://{host}=URL",
        )
        for host, titles in skipped.items()
    ]
    return Report(tuple(problems), undecided=failed, data={"folder": str(folder), "added": added})


def _release_rows(github: GitHub, repository: str, name: str, shipped: Catalogue) -> Rows:
    return {"wheel": release_wheel_rows(github.assets(repository), repository, name, shipped)}


def _sources(session: Session, folder: Path, github: GitHub) -> Iterator[_Source]:
    shipped, wheels = load_catalogue(), folder / WHEELS_FOLDER
    index_files = dict.fromkeys(("torch", "package"), folder / "default-index.toml")
    yield _Source("the default index", None, index_files, partial(default_index_rows, session, shipped))
    pytorch_files = {"variant": folder / "pytorch-index.toml", "wheel": wheels / f"{TORCH}.toml"}
    yield _Source(
        "the PyTorch index", f"{PYTORCH_INDEX_URL}/", pytorch_files, partial(pytorch_index_rows, session, shipped)
    )
    for name in session.catalogue.package_names:
        row = session.catalogue.package(name)
        if row and row.releases and (repository := row.releases.github):
            read = partial(_release_rows, github, repository, name, shipped)
            yield _Source(
                f"{name}'s releases", github.releases_url(repository), {"wheel": wheels / f"{name}.toml"}, read
            )
