"""From a locked artifact to its URL, and to a checked file in the cache."""

from pathlib import Path

from lockgen.indexes.downloads import download
from lockgen.indexes.seen import seen_files
from lockgen.model.build import Artifact
from lockgen.model.origin import FromIndex, Local, Url
from lockgen.session import Session


def artifact_url(session: Session, name: str, artifact: Artifact, *, afresh: bool = False) -> str:
    """Before mirrors. Only its own index is asked, and with a warm cache not even that, unless `afresh`."""
    if not afresh and (file := seen_files(session).get(artifact)):
        return file.url
    if isinstance(artifact.origin, FromIndex):
        return session.source(artifact.origin.index).url_of(name, artifact, afresh=afresh)
    if isinstance(artifact.origin, Url):
        return artifact.origin.url
    if isinstance(artifact.origin, Local) and artifact.filename:
        return (session.folder / artifact.origin.path).absolute().as_uri()
    raise ValueError(f"{name} comes from {artifact.origin}, which has no URL")


def fetch_artifact(session: Session, name: str, artifact: Artifact) -> Path:
    return download(session, artifact, lambda: artifact_url(session, name, artifact, afresh=True))
