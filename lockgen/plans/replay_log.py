"""What one replay has to say besides the environments that it leaves."""

import re
from dataclasses import dataclass, field

from lockgen.model.fixes import Advice, Fix
from lockgen.model.problem import Cause, Code, Message, Problem
from lockgen.plans.choices import Branch, Choices
from lockgen.plans.masking import masked
from lockgen.plans.words import Command, Place, shown

MENTIONS_INSTALL = re.compile(
    r"\b(pip[\d.]*|conda|mamba|micromamba|uv|poetry|pdm|pixi|setup\.py)\s[^\n]{0,200}?\b(install|create|sync|develop)\b"
    r"|\b(uv|poetry|pdm|pixi) add\b"
)
RUNS_PIP = re.compile(
    r"""["']pip3?["'],\s*(["']-[\w-]+["'],\s*)*["']install["']|"""
    r"""(system|run|call|Popen|run_cmd)\(\s*f?["'][^\n]{0,80}\bpip3? install|pip\.main\("""
)
"""In Python code."""
GIVE_CWD = "if the plan runs from another folder, pass it with --cwd"


class Unreadable(Exception):
    """Gives up on one step. The replay goes on, and cannot end in a pass."""

    def __init__(self, reason: str | Cause, place: Place, *fixes: str | Fix | None) -> None:
        cause = Message(shown(reason)) if isinstance(reason, str) else reason
        offered = tuple(Advice(fix) if isinstance(fix, str) else fix for fix in fixes if fix)
        self.problem = Problem(Code.UNREADABLE_STEP, cause, fixes=offered, file=place.file, line=place.line)


@dataclass
class ReplayLog:
    choices: Choices
    path: list[Branch] = field(default_factory=list)
    """How it went at the conditions that cannot be decided."""
    warnings: list[Problem] = field(default_factory=list)
    unread: list[Problem] = field(default_factory=list)
    """Steps that might change the verdict and cannot be read."""
    assumptions: dict[str, None] = field(default_factory=dict)
    left_out: dict[Place, dict[str, None]] = field(default_factory=dict)
    """The steps that are not installs."""
    stop: Place | None = None
    """Where the plan gave up with an error while it still had something to install."""
    first_unread: int | None = None
    """The number of the first install that something unreadable may bear on."""
    doubts_python: bool = False
    """A step has failed for a Python that was only a guess."""
    commands: int = 0
    installs: int = 0

    def assume(self, text: str) -> None:
        self.assumptions[shown(text)] = None

    def warn(self, code: Code, message: str, place: Place, fix: str | None = None, package: str | None = None) -> None:
        self.warnings.append(Problem.plain(code, shown(message), "warning", package, fix, place.file, place.line))

    def cannot_read(self, message: str, place: Place, fix: str | None = None) -> None:
        self.skip(Unreadable(message, place, fix))

    def skip(self, step: Unreadable) -> None:
        self.choices.touch()
        self.first_unread = self.first_unread or self.installs + 1
        self.unread.append(step.problem)

    def give_up(self, place: Place) -> None:
        self.choices.touch()
        self.stop = self.stop or place

    def leave_out(self, command: Command) -> None:
        self.left_out.setdefault(command.place, {})[masked(str(command))] = None
