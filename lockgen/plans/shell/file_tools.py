"""Commands that make, fetch and move files. They only leave a record in the workspace."""

import posixpath
import re
from dataclasses import replace
from itertools import pairwise

from lockgen.plans.shell.builtins import Handler
from lockgen.plans.shell.process import Shell
from lockgen.plans.words import DONE, UNKNOWN, UNKNOWN_OUTPUT, Command, Reply, Text, is_known
from lockgen.plans.workspace import Clone, Download, Mark, absolute, repository_root, url_filename

_URL = re.compile(r"\w+://|[\w-]+(\.[\w-]+)+/")


def _value_of(command: Command, letter: str, *long_names: str) -> str | None:
    """Also where the letter ends a cluster, as in -qO FILE, or has its value attached, as in -qO-."""
    for arg, following in pairwise([*command.args, ""]):
        if cluster := re.fullmatch(rf"-[A-Za-z]*?{letter}(.*)", arg):
            return cluster[1] or following
    return command.option(*long_names)


def _download(shell: Shell, command: Command) -> Reply:
    curl = command.name == "curl"
    named = _value_of(command, "O" if command.name == "wget" else "o", "--output", "--output-document")
    folder = command.option("--output-dir", "--directory-prefix", "-P", "--dir") or "."
    urls = [arg for arg in command.operands() if arg != named and (_URL.match(arg) or not is_known(arg))]
    if named == "-" or (curl and named is None and "O" not in command.letters and "--remote-name" not in command.args):
        # The URL stays in the unknown text, so that a shell that is fed with it can say where it came from.
        return Reply(0, shell.log.choices.marker(command.place) + "".join(urls[:1]) + "\n")
    for url in urls:
        shell.workspace.put(absolute(absolute(command.cwd, folder), named or url_filename(url)), Download(url))
    return DONE


def _git(shell: Shell, command: Command) -> Reply:
    values = ("-C", "-c", "-b", "--branch", "--depth", "-j", "--jobs", "--origin", "--filter")
    verb, *rest = command.operands(*values) or [""]
    cwd, workspace = absolute(command.cwd, command.option("-C") or "."), shell.workspace
    if verb == "clone" and rest:
        url, name = rest[0], url_filename(rest[0]).rpartition(":")[2].removesuffix(".git")
        path = absolute(cwd, rest[1] if rest[1:] else name)
        if workspace.is_own_name(name):
            shell.log.assume(f"The clone of {name} on {command.place} is this project.")
            workspace.put(path, workspace.disk.project)
        else:
            workspace.put(path, Clone(url, command.option("-b", "--branch")))
    elif verb in ("checkout", "switch", "reset") and rest and isinstance(clone := workspace.find(cwd), Clone):
        root = cwd.removesuffix(clone.inner).rstrip("/")
        workspace.put(root, replace(clone, ref=rest[0].removeprefix("tags/").removeprefix("origin/"), inner=""))
    elif verb == "rev-parse" and "--show-toplevel" in command.args and workspace.on_host:
        return Reply(0, f"{repository_root(workspace.disk.project) or workspace.disk.project}\n")
    return UNKNOWN_OUTPUT


def _copy(shell: Shell, command: Command) -> Reply:
    *sources, destination = command.operands() or [""]
    workspace, target = shell.workspace, absolute(command.cwd, destination)
    into = workspace.is_folder(target) or destination.endswith("/") or len(sources) > 1
    for source in sources:
        origin = absolute(command.cwd, source)
        path = absolute(target, posixpath.basename(source.rstrip("/"))) if into else target
        workspace.copy(workspace, origin, path)
        if command.name == "mv" and path != origin:
            workspace.put(origin, Mark.REMOVED)
    return DONE


def _each(entry: Mark) -> Handler:
    def run(shell: Shell, command: Command) -> Reply:
        for path in (absolute(command.cwd, name) for name in command.operands("-m") if name):
            if entry is Mark.REMOVED or not shell.workspace.exists(path):
                shell.workspace.put(path, entry)
        return DONE

    return run


def _mktemp(shell: Shell, command: Command) -> Reply:
    path = f"/tmp/tmp.{shell.workspace.moment}"
    shell.workspace.put(path, Mark.FOLDER if "d" in command.letters else Text("", command.place, exact=False))
    return Reply(0, path + "\n")


def _unpack(shell: Shell, command: Command) -> Reply:
    """An archive usually holds a folder of its own name."""
    folder = absolute(command.cwd, command.option("-C", "-d") or ".")
    for name in command.operands():
        stem = re.sub(r"\.(zip|tgz|tar(\.\w+)?)$", "", posixpath.basename(name))
        if stem != posixpath.basename(name) and not shell.workspace.exists(absolute(folder, stem)):
            shell.workspace.put(absolute(folder, stem), Mark.OPAQUE)
    return UNKNOWN_OUTPUT


def _ls(shell: Shell, command: Command) -> Reply:
    names = command.operands()
    paths = [absolute(command.cwd, name) for name in names]
    files = all(shell.workspace.exists(path) and not shell.workspace.is_folder(path) for path in paths)
    if names and files and "l" not in command.letters:
        return Reply(0, "".join(f"{name}\n" for name in names))
    return UNKNOWN if command.tested else UNKNOWN_OUTPUT


FILE_TOOLS: dict[str, Handler] = {
    **dict.fromkeys(("wget", "curl", "aria2c"), _download),
    **dict.fromkeys(("cp", "mv", "ln"), _copy),
    **dict.fromkeys(("tar", "unzip"), _unpack),
    "git": _git,
    "mkdir": _each(Mark.FOLDER),
    "rm": _each(Mark.REMOVED),
    "mktemp": _mktemp,
    "ls": _ls,
}
