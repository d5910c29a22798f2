"""Downloaded files, kept in the cache by their hash."""

from collections.abc import Callable
from pathlib import Path

from lockgen.model.build import Artifact
from lockgen.runtime.files import sha256_of
from lockgen.runtime.runtime import Runtime


def is_fetched(runtime: Runtime, artifact: Artifact) -> bool:
    """Whether the cache has a file for it, intact or not."""
    return (runtime.settings.cache_dir / "files" / str(artifact.sha256) / Path(artifact.filename or "").name).is_file()


def download(runtime: Runtime, artifact: Artifact, url: str | Callable[[], str]) -> Path:
    """The file, under its own name, in a folder named by its sha256. The hash is checked on every call."""
    filename = Path(artifact.filename or "file").name
    if artifact.sha256:
        for root in (runtime.settings.cache_dir / "files", runtime.writable_cache("files")):
            cached = root / artifact.sha256 / filename
            if cached.is_file() and sha256_of(cached) == artifact.sha256:
                return cached
    folder = runtime.writable_cache("files")
    url = url if isinstance(url, str) else url()
    arriving = folder / (artifact.sha256 or runtime.scratch.name) / filename
    with runtime.progress.task(f"Downloading {filename}", artifact.size, in_bytes=True) as advance:
        sha256 = runtime.http.download(url, arriving, sha256=artifact.sha256, advance=advance)
    if artifact.sha256:
        return arriving
    (folder / sha256).mkdir(exist_ok=True)
    return arriving.replace(folder / sha256 / filename)
