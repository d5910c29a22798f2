"""The variables, arguments and options of one shell process."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from lockgen.plans.shell.tree import Statement
from lockgen.plans.words import Place, Text, copied
from lockgen.plans.workspace import HOME

Value = str | dict[str, str]
"""An array, indexed or associative, is a dict."""

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


class Exit(Exception):
    def __init__(self, status: int | None, place: Place) -> None:
        self.status, self.place = status, place


class Return(Exception):
    def __init__(self, status: int | None) -> None:
        self.status = status


class Break(Exception):
    pass


class Continue(Exception):
    pass


@dataclass
class ShellState:
    variables: dict[str, Value] = field(default_factory=dict)
    exported: set[str] = field(default_factory=set)
    functions: dict[str, tuple[Statement, Text]] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    args: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    """pushd's stack."""
    conda_stack: list[str] = field(default_factory=list)
    """The environments that `conda deactivate` goes back to."""
    scopes: list[dict[str, Value | None]] = field(default_factory=list)
    """For each running function, the values that its locals hide."""
    own_names: set[str] = field(default_factory=set)
    """The variables that the script sets somewhere, and so does not expect from its caller."""
    errexit: bool = False
    """A failed install ends the plan."""
    status: int | None = 0
    inherits: bool = True
    """Variables may come from the caller. Not so in an image."""

    @classmethod
    def starting(cls, cwd: str, env: Mapping[str, str], *, inherits: bool = True) -> "ShellState":
        environment = {"HOME": HOME, "PATH": SYSTEM_PATH, **env, "PWD": cwd}
        own = {"OSTYPE": "linux-gnu", "OPTIND": "1", "BASH_VERSION": "5", "BASH": "/bin/bash"}
        return cls({**own, **environment}, set(environment), inherits=inherits)

    def copy(self) -> "ShellState":
        other = copied(self)
        other.scopes, other.own_names = [dict(scope) for scope in self.scopes], self.own_names
        return other

    def get(self, name: str) -> str | None:
        value = self.variables.get(name)
        return value.get("0", "") if isinstance(value, dict) else value

    def export(self, name: str, value: str) -> None:
        self.variables[name] = value
        self.exported.add(name)

    @property
    def cwd(self) -> str:
        return self.get("PWD") or "/"

    @property
    def environment(self) -> dict[str, str]:
        return {name: value for name in self.exported if isinstance(value := self.variables.get(name), str)}

    def learn_names(self, script: str) -> None:
        self.own_names |= set(re.findall(r"(?m)(?:^|[\s;)])([A-Za-z_]\w{0,99})\+?=", script))

    def merge(self, states: list["ShellState"], marker: str) -> None:
        """Become the state after a condition that could have led to any of these."""
        vars(self).update(vars(states[0].copy()))
        for other in states[1:]:
            for name in self.variables.keys() | other.variables.keys():
                if self.variables.get(name) != other.variables.get(name):
                    self.variables[name] = marker
            self.exported |= other.exported
            self.functions |= other.functions
            if other.args != self.args:
                self.args = [marker]
