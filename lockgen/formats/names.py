"""Find an environment's folder by its name."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from lockgen.formats.safe import Shape
from lockgen.model.errors import BadInput, did_you_mean
from lockgen.model.progress import Progress

SPEC_FILE = "env.toml"
LOCK_FILE = "lockgen.lock"
PYPROJECT_FILE = "pyproject.toml"
UV_LOCK_FILE = "uv.lock"
UV_CONFIG_FILE = "uv.toml"
CONDA_LOCK_FILE = "conda-lock.yml"

LOCAL_FOLDER = Path("envs")
_PLAIN_NAME = Shape("an environment name", r"\w[\w.+-]*")


def shipped_folder() -> Path:
    """Inside the package when it is installed from a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parent.parent
    return package / "envs" if (package / "envs").is_dir() else package.parent / "envs"


def environments_in(folder: Path) -> list[Path]:
    return sorted(spec.parent for spec in folder.glob(f"*/{SPEC_FILE}"))


def adopted_project(name: str) -> Path | None:
    """The folder NAME, if its pyproject.toml has [tool.lockgen]. That beside an env.toml is one that lockgen wrote."""
    folder = Path(name)
    if not name or not os.path.isfile(folder / PYPROJECT_FILE) or os.path.exists(folder / SPEC_FILE):
        return None
    # By its text, so that a file that is not valid TOML gets that message.
    content = (folder / PYPROJECT_FILE).read_bytes()
    found = re.search(rb"""(?m)^[ \t\[]*(["']?tool["']? *\. *)["']?lockgen["']? *[.\]=]|^lockgen\.""", content)
    return folder if found else None


def project_around(folder: Path) -> Path | None:
    """As uv does, from any folder inside it."""
    return next(filter(None, (adopted_project(str(each)) for each in (folder, *folder.parents))), None)


def is_own_environment(name: str) -> bool:
    """A project or a spec of the user's, not a shipped one."""
    places = (Path(name) / SPEC_FILE, LOCAL_FOLDER / name / SPEC_FILE)
    return Path(name).name in (SPEC_FILE, LOCK_FILE) or any(map(os.path.isfile, places)) or bool(adopted_project(name))


def command_in(verb: str, folder: Path) -> str:
    is_here = adopted_project(str(folder)) and project_around(Path.cwd()) == Path(os.path.abspath(folder))
    return f"lockgen {verb}" if is_here else f"lockgen {verb} {shlex.quote(name_of(folder))}"


def find_environment(name: str) -> Path:
    path = Path(name)
    places = [path.parent if path.name in (SPEC_FILE, LOCK_FILE) else path]
    if _PLAIN_NAME.fits(name):
        places += [LOCAL_FOLDER / name, shipped_folder() / name]
    for place in places:
        if name and os.path.isfile(place / SPEC_FILE):
            return place
    if adopted_project(name):
        raise BadInput(
            f"{name} is a uv project, and this command needs an {SPEC_FILE}", fix=f"lockgen init NAME -e {name}"
        )
    if name and os.path.isfile(path / PYPROJECT_FILE):
        raise BadInput(f"the folder {name} holds no {SPEC_FILE}", fix=f"lockgen adopt {shlex.quote(name)}")
    if name and os.path.isdir(path):
        raise BadInput(f"the folder {name} holds no {SPEC_FILE}", fix="`lockgen init NAME` starts one")
    known = [folder.name for root in (LOCAL_FOLDER, shipped_folder()) for folder in environments_in(root)]
    fix = did_you_mean(name, known) or "`lockgen list` shows those that exist, and `lockgen init NAME` starts one"
    raise BadInput(f"there is no environment called {name!r}", fix=fix)


def name_of(folder: Path) -> str:
    """The shortest NAME that finds this folder."""
    by_name = is_shipped(folder) or (folder.parent == LOCAL_FOLDER and not Path(folder.name, SPEC_FILE).exists())
    return folder.name if by_name else str(folder)


def relock_command(folder: Path) -> str:
    return command_in("lock", folder)


def is_shipped(folder: Path) -> bool:
    """In a checkout, ./envs is the user's own."""
    return folder.is_absolute() and folder.parent == shipped_folder() != LOCAL_FOLDER.resolve()


def writable_environment(name: str, progress: Progress) -> Path:
    folder = find_environment(name)
    if folder == Path(name) or not is_shipped(folder):
        return folder
    copy = LOCAL_FOLDER / folder.name
    try:
        LOCAL_FOLDER.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=LOCAL_FOLDER, prefix=".lockgen-") as scratch:
            staged = Path(scratch, folder.name)
            staged.mkdir()
            for file in folder.iterdir():
                if file.is_file() and file.name not in (PYPROJECT_FILE, UV_LOCK_FILE, CONDA_LOCK_FILE):
                    shutil.copyfile(file, staged / file.name)
            staged.rename(copy)
    except OSError as error:
        fix = "run this in a folder of your own"
        raise BadInput(f"cannot copy the shipped {name} to {copy}: {error.strerror}", fix=fix) from None
    progress.say(f"Copied the shipped {name} to {copy}")
    return copy


def new_environment(name: str, may_replace: Callable[[Path], bool] = lambda folder: False) -> Path:
    """Where a new spec goes: ./envs/NAME, or the folder itself if NAME is written as a path. Makes nothing."""
    if _PLAIN_NAME.fits(name):
        folder = LOCAL_FOLDER / name
    elif (
        name.isprintable()
        and (name == "." or name.startswith(("./", "/", f"{LOCAL_FOLDER}/")))
        and ".." not in Path(name).parts
    ):
        folder = Path(name)
    else:
        raise BadInput(f"{name!r} is not an environment name", fix="use letters, digits, - and _, or a ./path")
    if os.path.lexists(folder / SPEC_FILE) and not may_replace(folder):
        fix = "choose another name, or change it with `lockgen add`"
        raise BadInput(f"{folder / SPEC_FILE} exists already", fix=fix)
    return folder
