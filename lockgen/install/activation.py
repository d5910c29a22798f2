"""The shell scripts that activate an environment: hooks for conda, and bin/activate for those without it."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from shlex import quote

from lockgen.model.errors import BadInput
from lockgen.model.gpu_code import COMPAT, COMPAT_HOOK

SCRIPT = "bin/activate"
_HEADER = "# Written by `lockgen create`.\n"
_SEPARATORS = {"PATH": os.pathsep, "LD_LIBRARY_PATH": os.pathsep, "UV_CONSTRAINT": " "}
_DRIVER_VERSION = Path("/proc/driver/nvidia/version")

_ACTIVATE = """\
# Use it with `source`; `deactivate` undoes it.
if command -v deactivate >/dev/null 2>&1 && [ "$(command -v deactivate)" = deactivate ]; then deactivate; fi
{enter}
_lockgen_hooks() {{
    _lockgen_hook=$1
    shift
    [ -z "${{ZSH_VERSION-}}" ] || setopt local_options null_glob
    for _lockgen_hook in "$_lockgen_hook"/*.sh; do if [ -f "$_lockgen_hook" ]; then . "$_lockgen_hook"; fi; done
    hash -r 2>/dev/null || true
}}
deactivate() {{
{leave_hooks}
{leave}
    if [ -n "${{_LOCKGEN_PS1+set}}" ]; then PS1=$_LOCKGEN_PS1; unset _LOCKGEN_PS1; fi
    hash -r 2>/dev/null || true
    unset -f deactivate _lockgen_hooks
}}
if [ -n "${{PS1-}}" ]; then _LOCKGEN_PS1=$PS1; PS1={prompt}$PS1; fi
{enter_hooks}
"""


def activation_files(
    prefix: Path, variables: Mapping[str, str], constraints: Path, *, layer_conda: Path | None, layer: bool
) -> dict[str, str]:
    """By path from the prefix. `layer_conda` is where a layer keeps its conda packages, if it has any."""
    # Both tools split these at spaces, and take a URL.
    guard = constraints.as_uri()
    # A torch in ~/.local would come before the environment's own.
    hooked = {**variables, "UV_CONSTRAINT": guard, "PYTHONNOUSERSITE": "1"}
    # Either variable overrides pip.conf, and NGC images set the first.
    extend_pip = (
        'if [ -n "${PIP_CONSTRAINT-}${PIP_CONFIG_FILE-}" ]; then '
        f'export PIP_CONSTRAINT={quote(guard)}"${{PIP_CONSTRAINT:+ $PIP_CONSTRAINT}}"; fi\n'
    )
    hook = _keep("HOOK", "PIP_CONSTRAINT") + extend_pip + _enter("HOOK", hooked)

    homes = [prefix, *filter(None, [layer_conda])]
    entered: dict[str, str | None] = {"PATH": os.pathsep.join(str(home / "bin") for home in homes), "PYTHONHOME": None}
    entered["VIRTUAL_ENV"] = str(prefix) if layer else None
    if layer_conda or not layer:
        # uv takes a conda prefix for the base one, and leaves it alone, unless the name is that of its folder.
        entered |= {"CONDA_PREFIX": str(homes[-1]), "CONDA_DEFAULT_ENV": homes[-1].name}
    script = _ACTIVATE.format(
        enter=_enter("OWN", entered),
        leave=_leave("OWN", list(entered)),
        enter_hooks="\n".join(f"_lockgen_hooks {quote(str(home / 'etc/conda/activate.d'))}" for home in homes[::-1]),
        leave_hooks="\n".join(f"_lockgen_hooks {quote(str(home / 'etc/conda/deactivate.d'))}" for home in homes),
        prompt=quote(f"({re.sub(r'[^A-Za-z0-9_.+ -]', '_', prefix.name)}) "),
    )
    return {
        SCRIPT: _HEADER + script,
        "etc/conda/activate.d/zz-lockgen.sh": _HEADER + hook,
        "etc/conda/deactivate.d/00-lockgen.sh": _HEADER + _leave("HOOK", [*hooked, "PIP_CONSTRAINT"], variables),
    }


def compat_files(prefix: Path, branches: Sequence[int], driver_version: Path = _DRIVER_VERSION) -> dict[str, str]:
    """Turns on the forward-compatibility package, on those driver branches alone: it breaks CUDA on a newer one."""
    name, folder = "LD_LIBRARY_PATH", quote(str(prefix / COMPAT))
    is_running = f"grep -Eqs '^NVRM.* ({'|'.join(map(str, branches))})[.][0-9]' {quote(str(driver_version))}"
    enter = f'if {is_running}; then export {name}={folder}"${{{name}:+:${name}}}"; fi\n'
    return {
        COMPAT_HOOK: _HEADER + _keep("COMPAT", name) + enter,
        "etc/conda/deactivate.d/00-cuda-compat.sh": _HEADER + _leave("COMPAT", [name]),
    }


def _keep(scope: str, name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise BadInput(f"{name!r} is not the name of an environment variable")
    kept = f"_LOCKGEN_{scope}_{name}"
    return f'if [ -n "${{{name}+set}}" ]; then export {kept}="${name}"; else unset {kept}; fi\n'


def _enter(scope: str, variables: Mapping[str, str | None]) -> str:
    lines = []
    for name, value in variables.items():
        rest = f'"${{{name}:+{_SEPARATORS[name]}${name}}}"' if name in _SEPARATORS else ""
        lines += [_keep(scope, name), f"unset {name}\n" if value is None else f"export {name}={quote(value)}{rest}\n"]
    return "".join(lines)


def _leave(scope: str, names: list[str], added: Mapping[str, str] | None = None) -> str:
    lines = []
    for name in names:
        kept = f"_LOCKGEN_{scope}_{name}"
        if name == "PATH" and added:
            # conda has already taken its own entries off PATH, so the old value would bring them back.
            entry = quote(added[name] + os.pathsep)
            lines.append(
                f'case $PATH in *{entry}*) PATH="${{PATH%%{entry}*}}${{PATH#*{entry}}}";; esac; unset {kept}\n'
            )
        else:
            lines.append(f'if [ -n "${{{kept}+set}}" ]; then export {name}="${kept}"; unset {kept}; ')
            lines.append(f"else unset {name}; fi\n")
    return "".join(lines)
