"""The folder in which one build runs.

ninja compiles a file again when its command or the date of a header changes. So every path that a compiler sees lies
here or in the cache, and headers are copied here once: the build resumes even if the environment was made anew.
"""

import os
import shutil
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lockgen.artifacts import fetch_artifact
from lockgen.backends.conda.prefix import cached_prefix
from lockgen.backends.git import checkout_artifact
from lockgen.install.build.cache import project_folder
from lockgen.install.build.failure import OFFLINE_PROXY
from lockgen.install.build.local_source import copy_source
from lockgen.install.build.own_toolkit import check_own_toolkit
from lockgen.install.build.toolkit import copy_once, lay_out_toolkit
from lockgen.model.build import TORCH, Artifact
from lockgen.model.errors import Undecided
from lockgen.model.lock import CUDA_HOME, CondaPackage, Resolution
from lockgen.model.origin import Git, Local, is_editable, subdirectory_of
from lockgen.model.problem import Code, Problem
from lockgen.projects.project import UNKNOWN_VERSION
from lockgen.runtime.files import checked_file
from lockgen.scan.installed import read_environment
from lockgen.session import Session

_IMAGE_CUDA_HOME = "/usr/local/cuda"
_KEPT_ON_IMAGES = ("LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "NVIDIA_PRODUCT_NAME", "NVIDIA_PYTORCH_VERSION")
_PROXIES = ("http_proxy", "https_proxy", "ftp_proxy", "all_proxy")
_EARLIEST_ZIP_DATE = "315532800"


@dataclass(frozen=True)
class Workspace:
    session: Session
    resolution: Resolution
    name: str
    root: Path
    local: Path | None = None
    """A bundle, to take every file from."""

    @property
    def python(self) -> Path:
        return self.root / "env" / "bin" / "python"

    @property
    def log(self) -> Path:
        return self.root / "build.log"

    @property
    def finished_files(self) -> int:
        """Objects that ninja has logged; it logs one only when its compiler has succeeded."""
        logs = (self.root / "source").rglob(".ninja_log")
        rows = (line.split("\t") for log in logs for line in log.read_text(errors="replace").splitlines())
        return len({row[3] for row in rows if len(row) > 3 and row[3].endswith(".o")})

    def prepare_source(self, folder: Path) -> Path:
        """The project to build: the user's own folder if it is editable, else a copy."""
        source = self.resolution.recipes[self.name].source
        project, copy = project_folder(source, folder), self.root / "source"
        if project and is_editable(source.origin):
            return project
        if not self.finished_files:
            # Other build tools take a half-written file for a finished one.
            shutil.rmtree(copy, ignore_errors=True)
            draft = self._emptied("tmp") / "source"
            self._bring_source(source, project, folder, draft).rename(copy)
        project = copy / (subdirectory_of(source.origin) or "")
        for linked in (*project.glob("build/lib*"), *project.glob("build/bdist*")):
            if linked.parent.is_symlink():
                linked.parent.unlink()  # what it leads to is not part of the copy
            shutil.rmtree(linked, ignore_errors=True)
        return project

    def prepare_environment(self, python: Path) -> dict[str, str]:
        """Install the build requirements and the toolchain, and return all the variables of the build."""
        resolution, recipe = self.resolution, self.resolution.recipes[self.name]
        if recipe.toolchain and any(package.name == "python" for package in resolution.conda):
            base = self._conda_prefix(resolution.conda, "a Python to build with") / "bin" / "python"
        else:
            base = python
        self._make_venv(base)
        seen = read_environment(python, outside=False).site_dirs if recipe.uses_torch else ()
        sites = [site for site in seen if site.name.endswith("-packages")]
        self._show_stack(sites)
        path = [self.python.parent, base.parent, *os.defpath.split(os.pathsep)]
        env = self._clean_variables()
        if recipe.toolchain:
            toolchain = self._conda_prefix(resolution.toolchains[recipe.toolchain], f"the toolchain {recipe.toolchain}")
            home = self.root / "cuda"
            # CUDA_HOME is set even with no nvcc, or torch would go looking for the machine's.
            env |= {"CUDA_HOME": str(home)} | lay_out_toolkit(home, toolchain, sites, copy_headers=True)
            # Python's own link command would take this machine's glibc in place of the toolchain's.
            env |= {"LDSHARED": "gcc -shared", "LDCXXSHARED": "g++ -shared"}
            env["LIBRARY_PATH"] = f"{home}/lib64:{home}/lib64/stubs"
            path.insert(0, home / "bin")
            if (own := recipe.settings.env.get(CUDA_HOME)) and (cuda := resolution.stack.cuda):
                check_own_toolkit(Path(own), resolution.stack[self.name], cuda, self.session.catalogue)
                env["LIBRARY_PATH"] += f":{own}/lib64:{own}/lib64/stubs:{own}/lib"
                path.insert(1, Path(own, "bin"))
        elif resolution.target.base:
            env |= {name: os.environ[name] for name in _KEPT_ON_IMAGES if name in os.environ}
            env["CUDA_HOME"] = _IMAGE_CUDA_HOME
            path[2:2] = [f"{_IMAGE_CUDA_HOME}/bin", "/usr/local/bin"]
        return env | {"PATH": os.pathsep.join(map(str, path))} | dict(recipe.env)

    def _conda_prefix(self, packages: Sequence[CondaPackage], label: str) -> Path:
        return cached_prefix(self.session, packages, self.resolution.target.platform, label, local=self.local)

    def _clean_variables(self) -> dict[str, str]:
        version = self.resolution.stack[self.name].version
        return {
            "HOME": str(self._emptied("home")),
            "TMPDIR": str(self._emptied("tmp")),
            "LANG": "C.UTF-8",
            "PYTHONUNBUFFERED": "1",
            "SOURCE_DATE_EPOCH": _EARLIEST_ZIP_DATE,
            "SETUPTOOLS_SCM_PRETEND_VERSION": "" if version == UNKNOWN_VERSION else str(version),
            "GIT_CEILING_DIRECTORIES": str(self.root),
            "GIT_ALLOW_PROTOCOL": "file",
            "PIP_NO_INDEX": "1",
            "PIP_CONFIG_FILE": os.devnull,
            "UV_OFFLINE": "1",
            **dict.fromkeys([*_PROXIES, *map(str.upper, _PROXIES)], OFFLINE_PROXY),
        }

    def _make_venv(self, base: Path) -> None:
        venv = self.root / "env"
        made_from = venv / "made-from"
        if self.python.exists() and made_from.exists() and made_from.read_bytes() == bytes(base):
            return
        requires = self.resolution.recipes[self.name].requires
        wheels = [self._file(build.name, build.artifact) for build in requires if build.artifact]
        shutil.rmtree(venv, ignore_errors=True)
        self.session.uv.run(["venv", "--offline", "--no-project", "--python", base, venv])
        if wheels:
            self.session.uv.run(["pip", "install", "--no-index", "--no-deps", "--python", self.python, "--", *wheels])
        made_from.write_bytes(bytes(base))

    def _show_stack(self, sites: Sequence[Path]) -> None:
        """Put the environment's packages behind the build requirements, with torch at a path of the workspace."""
        shown = self.root / "stack" / TORCH
        torch = next((site / TORCH for site in sites if (site / TORCH).is_dir()), None)
        shown.parent.mkdir(exist_ok=True)
        if torch:
            shown.mkdir(exist_ok=True)
            for part in torch.iterdir():
                if part.name == "include":
                    copy_once(part, shown / part.name)
                elif part.name != "__pycache__":
                    (shown / part.name).unlink(missing_ok=True)
                    (shown / part.name).symlink_to(part)
        lines = [f"import site; site.addsitedir({str(site)!a})\n" for site in (shown.parent, *sites)]
        own_site = next(self.root.glob("env/lib/python*/site-packages"))
        (own_site / "stack.pth").write_text("".join(lines), encoding="ascii")

    def _bring_source(self, source: Artifact, project: Path | None, folder: Path, draft: Path) -> Path:
        if isinstance(source.origin, Git):
            repository = checkout_artifact(self.session, Artifact(replace(source.origin, subdirectory=None)))
            return shutil.copytree(repository, draft, symlinks=True)
        if project:
            copy_source(project, draft)
            return draft
        if isinstance(source.origin, Local):
            return _unpack(checked_file(folder / source.origin.path, source.sha256, self.name), draft)
        return _unpack(self._file(self.name, source), draft)

    def _file(self, name: str, artifact: Artifact) -> Path:
        if self.local is None:
            return fetch_artifact(self.session, name, artifact)
        return checked_file(self.local.absolute() / Path(artifact.filename or name).name, artifact.sha256, name)

    def _emptied(self, name: str) -> Path:
        shutil.rmtree(self.root / name, ignore_errors=True)
        (self.root / name).mkdir(parents=True)
        return self.root / name


def _unpack(sdist: Path, draft: Path) -> Path:
    try:
        if sdist.suffix == ".zip":
            shutil.unpack_archive(sdist, draft)
        else:
            with tarfile.open(sdist) as archive:
                # Pythons before mid-2023 have no filter.
                archive.extraction_filter = getattr(tarfile, "data_filter", None)
                archive.extractall(draft)
    except (tarfile.TarError, shutil.ReadError, EOFError) as error:
        raise Undecided(Problem.plain(Code.BUILD_FAILED, f"cannot unpack {sdist.name}: {error}")) from error
    first, *others = draft.iterdir()
    return first if first.is_dir() and not others else draft
