"""From a locked artifact to an address, and to a checked file in the cache."""

from pathlib import Path

from lockgen.indexes.simple import pytorch_source
from lockgen.model.build import Artifact
from lockgen.model.errors import Unreachable
from lockgen.model.urls import without_credentials
from lockgen.runtime.files import sha256_of
from lockgen.session import Session


def artifact_url(session: Session, name: str, artifact: Artifact, *, afresh: bool = False) -> str:
    """The address of an "index", "pytorch" or "url" artifact, before mirrors. Only its own index is asked.

    Answers are remembered, so that a node with a warm cache needs no network; `afresh` asks again.
    """
    if artifact.source == "url" and artifact.location:
        return artifact.location
    if artifact.source not in ("index", "pytorch"):
        raise ValueError(f"{name} comes from {artifact.source}, which has no address")
    index = pytorch_source(session, artifact.location or "") if artifact.source == "pytorch" else session.index
    memory = session.store("addresses")
    key = f"{without_credentials(session.settings.rewrite(index.url + '/'))} {artifact.filename} {artifact.sha256}"
    if not afresh and (known := memory.get(key)):
        if artifact.source == "index":
            session.http.trust(known)
        return index.with_login(known)
    for file in index.files(name):
        if file.filename == artifact.filename:
            # An address with a query is signed: a secret, and short-lived.
            if "?" not in file.url:
                memory.put(key, without_credentials(file.url))
            return file.url
    raise Unreachable(f"the index no longer lists {artifact.filename}", package=name)


def is_fetched(session: Session, artifact: Artifact) -> bool:
    """Whether the cache has a file for it, sound or not."""
    return (session.settings.cache_dir / "files" / str(artifact.sha256) / Path(artifact.filename or "").name).is_file()


def fetch_artifact(session: Session, name: str, artifact: Artifact, url: str | None = None) -> Path:
    """The file, under its own name, in a folder named by its sha256. The hash is checked on every call."""
    filename = Path(artifact.filename or name).name
    if artifact.sha256:
        for root in (session.settings.cache_dir / "files", session.writable_cache("files")):
            cached = root / artifact.sha256 / filename
            if cached.is_file() and sha256_of(cached) == artifact.sha256:
                return cached
    folder = session.writable_cache("files")
    url = url or artifact_url(session, name, artifact, afresh=True)
    arriving = folder / (artifact.sha256 or session.scratch.name) / filename
    with session.progress.task(f"Downloading {filename}", artifact.size, in_bytes=True) as advance:
        sha256 = session.http.download(url, arriving, sha256=artifact.sha256, advance=advance)
    if artifact.sha256:
        return arriving
    (folder / sha256).mkdir(exist_ok=True)
    return arriving.replace(folder / sha256 / filename)
