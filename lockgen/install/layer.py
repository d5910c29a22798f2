"""An environment on a base image: a venv that sees the image's packages behind its own."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.version import Version

from lockgen.catalogue.images import IMAGE_TAG_VARIABLE
from lockgen.install.removal import uninstall
from lockgen.install.state import is_ours
from lockgen.model.accelerator import CPU, Accelerator, Cuda, Rocm
from lockgen.model.build import TORCH
from lockgen.model.errors import BadInput, Refusal
from lockgen.model.fixes import RunCommand
from lockgen.model.lock import Resolution
from lockgen.model.problem import Code, Message, Problem
from lockgen.model.versions import image_tag_in
from lockgen.runtime.files import head_of, write_atomically
from lockgen.scan.distribution import Distribution
from lockgen.scan.installed import Environment, pip_packages, read_environment
from lockgen.scan.torch_version import read_torch_version
from lockgen.session import Session

_SHIM = "# Runs the base image's script with this layer's Python."


def find_image(session: Session, resolution: Resolution, known_python: str | None = None) -> Environment:
    """The image's Python, after checking that this really is the image."""
    base = resolution.target.base or ""
    image = session.catalogue.images.find(base)
    # sshd and some launchers drop the image's variables, so only a different value counts against it.
    reasons = [
        f"{name} is {os.environ[name]}, not {value}"
        for name, value in (image.env if image else {}).items()
        if os.environ.get(name, value) != value
    ]
    tag = image.env.get(IMAGE_TAG_VARIABLE) if image else None
    for python in () if reasons else _pythons(known_python):
        try:
            environment = read_environment(python, outside=False)
        except BadInput:
            continue
        if (reason := _difference(environment, resolution, tag)) is None:
            return environment
        reasons.append(f"{python} {reason}")
    gpus = "--device /dev/kfd --device /dev/dri" if resolution.target.is_amd else "--gpus all"
    fixes = (
        RunCommand(f'docker run {gpus} -it -v "$PWD:$PWD" -w "$PWD" {shlex.quote(base)}', "then run lockgen there"),
        RunCommand("lockgen export NAME --format dockerfile", "build an image; --format apptainer on a cluster"),
    )
    cause = Message(f"this environment is a layer on the image {base}, and this is not that image")
    raise Refusal(Problem(Code.NOT_IN_IMAGE, cause, fixes=fixes, detail=tuple(reasons[:4] or ["no Python is on PATH"])))


def image_problems(image: Environment, resolution: Resolution) -> list[Problem]:
    """Where the packages that the lock takes from the image are not as the catalogue had them."""
    problems = []
    fix = f"lockgen catalogue record-image {shlex.quote(resolution.target.base or '')}   # then lock again"
    for build in resolution.stack.values():
        if build.is_from_image:
            found = image.distributions.get(build.name)
            if found is None:
                problems.append(Problem.plain(Code.DRIFT, f"the image lacks {build}", package=build.name, fix=fix))
            elif not (build.torch or _same_version(found.version, build.version)):
                message = f"the image has {found}, but the lock expects {build.version}"
                problems.append(Problem.plain(Code.DRIFT, message, "warning", build.name, fix))
    return problems


def make_layer(session: Session, image: Environment, prefix: Path) -> None:
    session.uv.run(["venv", "--allow-existing", "--no-project", "--python", image.python, prefix])
    # uv's scripts would activate it without the guard.
    _remove_marked(prefix.glob("bin/activate?*"), "The virtualenv developers")
    for path, text in layer_files(image).items():
        write_atomically(prefix / path, text)


def remove_layer(session: Session, prefix: Path, files: Iterable[str]) -> None:
    """Takes out what was made for another image's Python. The user's own files stay."""
    uninstall(session, prefix, pip_packages(prefix))
    _remove_marked(prefix.glob("bin/*"), _SHIM)
    for file in (*filter(Path.is_symlink, prefix.glob("bin/python*")), *(prefix / path for path in files)):
        file.unlink(missing_ok=True)


def _remove_marked(files: Iterable[Path], mark: str) -> None:
    for file in [file for file in files if mark in head_of(file)]:
        file.unlink()


def layer_files(image: Environment) -> dict[str, str]:
    """`--system-site-packages` would miss an image whose Python is itself a venv."""
    sites = [str(site) for site in image.site_dirs]
    # The plain lines are for tools that read .pth files; addsitedir runs the image's own .pth files too.
    text = "".join(f"{site}\n" for site in sites) + f"import site; [*map(site.addsitedir, {sites!r})]\n"
    version = image.python_version
    return {f"lib/python{version.major}.{version.minor}/site-packages/zz-lockgen-image.pth": text}


def add_shims(image: Environment, prefix: Path) -> None:
    """The image's torchrun and pip start the image's Python, which does not see the layer."""
    for distribution in image.distributions.values():
        for script in _scripts(distribution):
            shim = prefix / "bin" / script.name
            if not os.path.lexists(shim):
                command = shlex.join([str(prefix / "bin" / "python"), str(script)])
                write_atomically(shim, f'#!/bin/sh\n{_SHIM}\nexec {command} "$@"\n', durable=False)
                shim.chmod(0o755)


def _scripts(distribution: Distribution) -> Iterator[Path]:
    for path in distribution.paths("bin/"):
        script = Path(os.path.normpath(distribution.root / path))
        if path.startswith("../") and script.parent.name == "bin" and script.is_file():
            with script.open("rb") as file:
                if re.match(rb"#!(.*python|/bin/sh\n'''exec')", file.read(512)):
                    yield script


def _pythons(known: str | None) -> list[Path]:
    folders = [Path(entry) for entry in os.get_exec_path() if os.path.isabs(entry) and not is_ours(Path(entry).parent)]
    found = [next(filter(os.path.isfile, (folder / "python", folder / "python3")), None) for folder in folders]
    return list(dict.fromkeys(filter(None, [Path(known) if known else None, *found])))


def _difference(environment: Environment, resolution: Resolution, tag: str | None) -> str | None:
    if environment.python_version.release[:2] != resolution.target.python.release[:2]:
        return f"is Python {environment.python_version}, not {resolution.target.python_minor}"
    locked = resolution.stack.torch
    if locked is None:
        return None
    found = environment.distributions.get(TORCH)
    if found is None:
        return "has no torch"
    # A label that names the image settles it: the vendor's notes, which the lock goes by, may give another commit.
    named = image_tag_in(found.version) if tag else None
    if named not in (None, tag):
        return f"has {found}, which is that of {named}"
    if not (found.version.public == locked.version.public if named else _same_version(found.version, locked.version)):
        return f"has {found}, not {locked.version}"
    # One release has images for several CUDAs.
    stated, expected = read_torch_version(found).accelerator, locked.torch.accelerator if locked.torch else None
    if stated and isinstance(expected, Cuda | Rocm) and not _same_runtime(stated, expected):
        return f"has a torch for {'the CPU' if stated == CPU else stated}, not for {expected}"
    return None


def _same_runtime(stated: Accelerator, expected: Cuda | Rocm) -> bool:
    if not isinstance(stated, Cuda | Rocm) or type(stated) is not type(expected):
        return False
    return not (stated.version and expected.version) or stated.version.release[:2] == expected.version.release[:2]


def _same_version(found: Version, locked: Version) -> bool:
    """Release notes give a vendor's label shorter than its metadata does."""
    one, other = found.local or "", locked.local or ""
    return found.public == locked.public and (one.startswith(other) or other.startswith(one))
