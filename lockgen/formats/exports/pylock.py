"""pylock.toml (PEP 751)."""

from typing import Any

from lockgen.formats import toml_text
from lockgen.formats.exports.export import Export, Request
from lockgen.formats.exports.requirements import install_afterwards
from lockgen.formats.foreign.limits import beyond_python, limit
from lockgen.formats.foreign.packages import PipPackage, packages_of, urls_of
from lockgen.model.origin import Git, Url, is_editable, subdirectory_of
from lockgen.runtime.files import sha256_of

_FILE = "pylock.toml"


def export_pylock(request: Request) -> Export:
    import tomli
    from packaging.pylock import Pylock

    target, packages = request.resolution.target, packages_of(request.resolution)
    urls = urls_of(request.session, packages)
    problems = [*beyond_python(_FILE, request.inputs, request.resolution)]
    problems += [install_afterwards(_FILE, request, one, urls) for one in packages if one.needs_torch_to_build]
    held = [package for package in packages if not package.needs_torch_to_build]
    if any(isinstance(one.origin, Git) or (one.path and (request.folder / one.path).is_dir()) for one in held):
        message = f"git and local projects have no hash, so pip refuses this {_FILE} unless told otherwise; uv takes it"
        problems.append(limit(message, fix=f"pip install --no-require-hashes -r {_FILE}"))
    head = {
        "lock-version": "1.0",
        "created-by": "lockgen",
        "requires-python": f"=={target.python_minor}.*",
        "environments": [target.platform.marker],
        **({} if held else {"packages": []}),
    }
    text = request.header(f"uv pip install -r {_FILE}    or    pip install -r {_FILE}", problems)
    text += toml_text.section((), head)
    for package in held:
        text += "\n[[packages]]\n" + toml_text.section((), _entry(request, package, urls.get(package.name)))
    Pylock.from_dict(tomli.loads(text))
    return text, problems


def _entry(request: Request, package: PipPackage, url: str | None) -> dict[str, Any]:
    artifact, origin = package.artifact, package.origin
    inside = toml_text.present({"subdirectory": subdirectory_of(origin)})
    if isinstance(origin, Git):
        return {"name": package.name, "vcs": {"type": "git", "url": url, "commit-id": origin.commit, **inside}}
    if package.path:
        path, local = request.path_to(package.path), request.folder / package.path
        if local.is_file():
            return {"name": package.name, "archive": {"path": path, "hashes": {"sha256": sha256_of(local)}}}
        return {"name": package.name, "directory": {"path": path, "editable": is_editable(origin)}}
    file = toml_text.present({"url": url, "size": artifact.size, "hashes": {"sha256": artifact.sha256}})
    if isinstance(origin, Url):
        # As one of `wheels`, uv rejects a wheel whose file name has a label that its metadata lacks.
        return {"name": package.name, "archive": file | inside}
    file = {"name": artifact.filename, **file}
    files = {"wheels": [file]} if artifact.is_wheel else {"sdist": file}
    return {"name": package.name, "version": str(package.version), **files}
