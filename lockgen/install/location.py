"""Where an environment goes when no prefix is given, and how it is then activated."""

import os
import re
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

from lockgen.backends.conda.channel import conda_settings
from lockgen.formats.names import SPEC_FILE, is_shipped, name_of
from lockgen.install.state import is_ours, read_state
from lockgen.model.errors import BadInput, Refusal
from lockgen.model.problem import Code, Problem
from lockgen.model.target import DEFAULT_TARGET


def choose_prefix(folder: Path, given: Path | None, *, layer: bool, target: str = DEFAULT_TARGET) -> Path:
    """`layer` is for an environment on a base image, which conda cannot activate."""
    if given is not None:
        prefix = Path(os.path.abspath(given.expanduser()))
    else:
        own = _own_place(folder, target)
        places = [home / own.name for _, home in _managers()]
        made = next(filter(is_ours, [own, *places]), None)
        prefix = made or (places[0] if places and not layer else own)
    if not str(prefix).isprintable() or os.pathsep in str(prefix):
        raise BadInput(f"{str(prefix)!r} cannot be put on PATH", fix="choose a --prefix with no colon or line break")
    # Reached by another spelling, it keeps the one that its scripts hold.
    with suppress(OSError):
        if (recorded := read_state(prefix).prefix) and os.path.samefile(recorded, prefix):
            return Path(recorded)
    return prefix


def require_plain_path(prefix: Path) -> None:
    """Conda packages get the path pasted, unescaped, into their scripts and into Python's own source."""
    state = read_state(prefix)
    if (found := re.search(r"""["'`$\\]""", str(prefix))) and not (state.lock and state.prefix == str(prefix)):
        message = f"conda packages cannot be installed in {prefix}: their scripts would misread the {found[0]}"
        raise BadInput(message, fix="choose a --prefix with no quote, backtick, $ or backslash")


def require_same_spec(folder: Path, prefix: Path) -> None:
    """Two projects may both have an envs/train; neither may take the other's environment unasked."""
    other = Path(read_state(prefix).spec)
    if not other.is_absolute() or not (other / SPEC_FILE).exists() or is_shipped(other) or other.samefile(folder):
        return
    if (other / SPEC_FILE).read_bytes() != (folder / SPEC_FILE).read_bytes():
        fix = f"choose another folder with --prefix, or take this one over with --prefix {shlex.quote(str(prefix))}"
        raise Refusal(Problem.plain(Code.PREFIX_TAKEN, f"{prefix} was made from another spec, {other}", fix=fix))


def remember_prefix(folder: Path, target: str, prefix: Path) -> None:
    """Lets `run` find it from a batch job, where conda is not set up."""
    link = _own_place(folder, target)
    if not link.exists():
        with suppress(OSError):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(prefix)


def activation_command(prefix: Path, *, layer: bool) -> str:
    managers = [] if layer else _managers()
    for program, home in managers:
        if prefix.parent == home:
            return shlex.join([program, "activate", prefix.name])
    if managers:
        return shlex.join([managers[0][0], "activate", str(prefix)])
    return shlex.join(["source", str(prefix / "bin" / "activate")])


def command_line(verb: str, folder: Path, given: Path | None, *more: str) -> str:
    """A lockgen command on this environment, to paste."""
    return shlex.join(["lockgen", verb, name_of(folder), *(["--prefix", str(given)] if given else []), *more])


def _own_place(folder: Path, target: str) -> Path:
    """Each target has its own, since clusters share home folders."""
    suffix = "" if target == DEFAULT_TARGET else f"-{target}"
    return user_data_path("lockgen") / "envs" / f"{folder.resolve().name or 'env'}{suffix}"


def _managers() -> list[tuple[str, Path]]:
    """The conda programs that are set up here, each with a writable folder in which it looks names up."""
    env = os.environ
    found: list[tuple[str, Path]] = []
    listed = (env.get("CONDA_ENVS_PATH") or env.get("CONDA_ENVS_DIRS") or "").split(os.pathsep)
    if conda := env.get("CONDA_EXE") or shutil.which("conda"):
        in_settings = conda_settings().get("envs_dirs")
        listed += map(str, in_settings if isinstance(in_settings, list) else ())
        configured = [Path(os.path.expandvars(entry)).expanduser() for entry in listed if entry]
        root = Path(conda).resolve().parent.parent
        beside = [root / "envs"] if (root / "conda-meta").is_dir() else []
        found += [("conda", home) for home in (*configured, *beside, Path.home() / ".conda" / "envs")]
    # Without the root prefix that its shell hook sets, mamba cannot activate anything.
    if mamba_root := env.get("MAMBA_ROOT_PREFIX"):
        mamba = env.get("MAMBA_EXE") or shutil.which("mamba") or shutil.which("micromamba")
        found += [(Path(mamba).name, Path(mamba_root).expanduser() / "envs")] if mamba else []
    return [(program, home.absolute()) for program, home in found if _can_make(home)]


def _can_make(folder: Path) -> bool:
    return os.access(next(place for place in (folder, *folder.absolute().parents) if os.path.exists(place)), os.W_OK)
