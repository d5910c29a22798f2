"""Checkouts of git requirements, cached by commit."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

from lockgen.model.build import Artifact
from lockgen.model.errors import BadInput, Undecided, Unreachable
from lockgen.model.origin import Git
from lockgen.model.problem import Code, Problem
from lockgen.model.urls import host_of, redact, without_credentials
from lockgen.runtime.files import replacing
from lockgen.runtime.pip_settings import certificate_file, proxy_variables
from lockgen.runtime.runtime import Runtime

_SCHEMES = ("file", "git", "http", "https", "ssh")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_LONGEST_SECONDS = 1800
# Set when lockgen runs inside a git hook, and they would point git at the user's own repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


@dataclass(frozen=True)
class Checkout:
    url: str
    """The repository, without "git+", credentials or a reference."""
    commit: str
    subdirectory: str | None
    folder: Path
    """The project: the subdirectory, if there is one. It is shared, so copy it before building in it."""

    @property
    def artifact(self) -> Artifact:
        return Artifact(Git(self.url, self.commit, self.subdirectory))


def split_git_url(url: str) -> tuple[str, str | None, str | None]:
    """The repository, reference and subdirectory of `git+URL[@REFERENCE][#subdirectory=FOLDER]`."""
    try:
        parts = urlsplit(url.removeprefix("git+"))
    except ValueError:
        raise BadInput(f"{redact(url)!r} is not a git URL") from None
    path, _, reference = parts.path.rpartition("@") if "@" in parts.path else (parts.path, "", "")
    subdirectory = parse_qs(parts.fragment).get("subdirectory", [""])[0].strip("/")
    return f"{parts.scheme}://{parts.netloc}{path}", unquote(reference) or None, subdirectory or None


def checkout(runtime: Runtime, url: str) -> Checkout:
    repository, reference, subdirectory = split_git_url(url)
    commit, tree = runtime.once(f"git {repository} {reference}", lambda: _tree(runtime, repository, reference))
    return Checkout(without_credentials(repository), commit, subdirectory, _project_folder(tree, subdirectory))


def checkout_artifact(runtime: Runtime, artifact: Artifact) -> Path:
    """The project's folder at the locked commit. Credentials come from git's own helpers, or from a mirror."""
    source = artifact.origin
    assert isinstance(source, Git)
    if not _COMMIT.fullmatch(source.commit or ""):
        raise BadInput(f"the git source {redact(source.url)} is not locked to a commit")
    _, tree = _tree(runtime, split_git_url(source.url)[0], source.commit)
    return _project_folder(tree, source.subdirectory)


def _project_folder(tree: Path, subdirectory: str | None) -> Path:
    folder = tree / PurePosixPath(subdirectory or "")
    if not folder.resolve().is_relative_to(tree.resolve()) or not folder.is_dir():
        raise BadInput(f"the repository has no folder {subdirectory!r}")
    return folder


def _tree(runtime: Runtime, repository: str, reference: str | None) -> tuple[str, Path]:
    if urlsplit(repository).scheme not in _SCHEMES or host_of(repository).startswith("-"):
        raise BadInput(f"{redact(repository)!r} is not a git URL", fix="use git+https://, git+ssh:// or git+file://")
    if reference and not re.fullmatch(r"\w[\w./+-]*", reference):
        raise BadInput(f"{reference!r} is not a branch, tag or commit")
    key = hashlib.sha256(without_credentials(repository).encode()).hexdigest()[:16]
    kept = runtime.settings.cache_dir / "git" / key
    if reference and _COMMIT.fullmatch(reference) and (kept / reference).is_dir():
        return reference, kept / reference
    folder = runtime.writable_cache(f"git/{key}")
    with (
        runtime.progress.task(f"Fetching {without_credentials(repository)}"),
        tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch,
    ):
        work = Path(scratch, "checkout")
        work.mkdir()
        git = _Git(runtime, work, repository)
        commit = git.look_up(reference)
        if not (folder / commit).is_dir():
            commit = git.check_out(commit)
            with replacing(folder / commit) as draft:
                work.rename(draft)
    return commit, folder / commit


class _Git:
    def __init__(self, runtime: Runtime, folder: Path, repository: str) -> None:
        self._runtime, self._folder, self._repository = runtime, folder, repository
        public = without_credentials(repository)
        # The login is for the original host, and is not shown to a mirror.
        self._url = repository if (mirrored := runtime.http.route(public)) == public else mirrored

    def look_up(self, reference: str | None) -> str:
        """A commit, or the first digits of one."""
        if reference and _COMMIT.fullmatch(reference):
            return reference
        name = reference or "HEAD"
        listed = self._run("ls-remote", "--", self._url, name, f"{name}^{{}}")
        commits = {line.partition("\t")[2]: line.partition("\t")[0] for line in listed.splitlines()}
        for full in (f"{name}^{{}}", name, f"refs/tags/{name}^{{}}", f"refs/tags/{name}", f"refs/heads/{name}"):
            if _COMMIT.fullmatch(commits.get(full, "")):
                return commits[full]
        if re.fullmatch(r"[0-9a-f]{4,39}", name):
            return name
        raise self._missing(name)

    def check_out(self, commit: str) -> str:
        self._run("init", "--quiet", "--template=")
        try:
            self._run("fetch", "--quiet", "--depth=1", "--", self._url, commit)
        except Unreachable:
            # No server takes a shortened id, and some take no id at all.
            self._run("fetch", "--quiet", "--tags", "--", self._url, "+refs/heads/*:refs/remotes/origin/*")
        try:
            self._run("checkout", "--quiet", "--detach", f"{commit}^{{commit}}", "--")
        except Unreachable:
            raise self._missing(commit) from None
        (self._folder / ".git" / "FETCH_HEAD").unlink(missing_ok=True)
        if (self._folder / ".gitmodules").is_file():
            self._add_submodules()
        return self._run("rev-parse", "HEAD").strip()

    def _add_submodules(self) -> None:
        """Each through this module, so that mirrors and the firewall switch hold for it too."""
        listed = self._run("config", "--file", ".gitmodules", "--null", "--list")
        settings = dict(entry.partition("\n")[::2] for entry in listed.split("\0"))
        urls = {path: settings.get(f"{key[:-5]}.url", "") for key, path in settings.items() if key.endswith(".path")}
        for entry in self._run("ls-files", "--stage", "-z").split("\0"):
            about, _, path = entry.partition("\t")
            if about.startswith("160000 ") and path in urls:
                _, tree = _tree(self._runtime, self._submodule_url(urls[path]), about.split()[1])
                shutil.copytree(tree, self._folder / path, symlinks=True, dirs_exist_ok=True)

    def _submodule_url(self, url: str) -> str:
        if url.startswith(("./", "../")):
            parts = urlsplit(self._repository)
            return f"{parts.scheme}://{parts.netloc}{os.path.normpath(f'{parts.path}/{url}')}"
        if url.startswith(("/", "file:")) and not self._repository.startswith("file:"):
            raise BadInput(f"{redact(self._repository)} has a submodule on the local disk, which is not allowed")
        return f"file://{url}" if url.startswith("/") else re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", url)

    def _missing(self, reference: str) -> BadInput:
        return BadInput(f"{without_credentials(self._repository)} has no branch, tag or commit {reference}")

    def _run(self, *args: str) -> str:
        seconds = str(max(1, round(self._runtime.settings.timeout)))
        variables = {name: text for name, text in os.environ.items() if name not in _REPOSITORY_VARIABLES}
        variables |= {name.lower(): proxy for name, proxy in proxy_variables().items()} | {
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_ALLOW_PROTOCOL": ":".join(_SCHEMES),
            "GIT_LFS_SKIP_SMUDGE": "1",
            "GIT_HTTP_LOW_SPEED_LIMIT": "1",
            "GIT_HTTP_LOW_SPEED_TIME": seconds,
        }
        if certificates := certificate_file():
            variables.setdefault("GIT_SSL_CAINFO", certificates)
        self._runtime.progress.debug(redact(" ".join(["git", *args])))
        try:
            done = subprocess.run(
                ["git", "-c", f"core.hooksPath={os.devnull}", *args],
                cwd=self._folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_LONGEST_SECONDS,
            )
        except FileNotFoundError:
            raise Undecided(
                Problem.plain(Code.UNSUPPORTED, "a git requirement needs git, which is not installed")
            ) from None
        except subprocess.TimeoutExpired:
            raise Unreachable(f"{redact(self._url)} did not finish in {_LONGEST_SECONDS // 60} minutes") from None
        if done.returncode:
            cause = next(iter(done.stderr.strip().splitlines()), "git failed").removeprefix("fatal: ")
            raise Unreachable(redact(f"cannot fetch {self._url}: {cause}"))
        return done.stdout
