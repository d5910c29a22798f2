"""Running a target of a Makefile."""

from functools import partial

from lockgen.model.errors import BadInput, did_you_mean
from lockgen.plans.read.makefile import Makefile
from lockgen.plans.shell.builtins import operands, option
from lockgen.plans.shell.process import Shell
from lockgen.plans.shell.scripts import run_step
from lockgen.plans.shell.state import State
from lockgen.plans.words import Command, Outcome, Text
from lockgen.plans.workspace import absolute

_USUAL_TARGETS = ("install", "setup", "env", "venv", "deps", "dev")


def make(shell: Shell, command: Command) -> Outcome | None:
    """The command. None where the Makefile is not the project's, as in a build of some C library."""
    cwd = absolute(command.cwd, option(command, "-C", "--directory") or ".")
    text = shell.workspace.read(absolute(cwd, option(command, "-f", "--file") or "Makefile"))
    if text is None:
        return None
    words = [word for word in operands(command, ("-C", "-f")) if not word.isdigit()]
    given = dict(word.split("=", 1) for word in words if "=" in word)
    makefile = read_makefile(shell, text, cwd, dict(command.env), given)
    targets = [word for word in words if "=" not in word] or [makefile.default_target or ""]
    run_targets(shell, makefile, targets, cwd, dict(command.env))
    return Outcome(0, None)


def read_makefile(shell: Shell, text: Text, cwd: str, env: dict[str, str], given: dict[str, str]) -> Makefile:
    def run_shell(script: Text) -> str:
        run = partial(shell.apart, partial(shell.run, script), State.starting(cwd, env))
        return shell.capture(run, script.place)[1].content

    variables = {name: value.replace("$", "$$") for name, value in env.items()}
    variables |= {"MAKE": "make", "CURDIR": cwd, "MAKEFILE_LIST": f"{cwd}/Makefile"}
    makefile = Makefile(
        given,
        variables,
        run_shell,
        lambda name: shell.workspace.read(absolute(cwd, name)),
        shell.journal.choices.marker,
    )
    makefile.read(text)
    return makefile


def choose_target(makefile: Makefile, wanted: str | None, text: Text, shell: Shell) -> str:
    if wanted is None:
        wanted = next((name for name in _USUAL_TARGETS if name in makefile.rules), makefile.default_target)
        shell.journal.assume(f"The target is {wanted} (--make-target).")
    if wanted not in makefile.rules:
        fix = did_you_mean(wanted or "", makefile.rules)
        raise BadInput(
            f"there is no target {wanted}" if wanted else "there are no targets", fix=fix, file=text.place.file
        )
    return wanted


def run_targets(shell: Shell, makefile: Makefile, targets: list[str], cwd: str, env: dict[str, str]) -> None:
    done: set[str] = set()
    for target in [each for wanted in targets for each in makefile.order(wanted, done)]:
        scripts = list(makefile.scripts(target))
        if not scripts:
            continue
        place = scripts[0].place
        exported = {name: makefile.expand(f"$({name})", place) for name in makefile.exported | makefile.given.keys()}
        state = State.starting(cwd, env | exported)
        for script in scripts:
            # Each line has a shell of its own.
            state = state if ".ONESHELL" in makefile.rules else State.starting(cwd, env | exported)
            run_step(shell, partial(shell.run, script), state)
