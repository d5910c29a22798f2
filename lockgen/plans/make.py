"""make: the variables and rules of a Makefile, and the recipe lines that a target comes to."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile

from lockgen.model.errors import BadInput, did_you_mean
from lockgen.plans import limits
from lockgen.plans.shell.expand import closing
from lockgen.plans.shell.process import Shell
from lockgen.plans.shell.state import ShellState
from lockgen.plans.words import UNKNOWN_OUTPUT, Command, Place, Reply, Text, is_known, markers_in
from lockgen.plans.workspace import absolute

_ASSIGNMENT = re.compile(r"(?:(export|override)\s+)?([\w.-]+)\s*(:{0,3}=|\?=|\+=|!=)\s*(.*)", re.DOTALL)
_CONDITIONAL = re.compile(r"(ifeq|ifneq|ifdef|ifndef)\b\s*(.*)")
_USUAL_TARGETS = ("install", "setup", "env", "venv", "deps", "dev")
_FUNCTIONS: dict[str, Callable[..., str]] = {
    "strip": lambda text: " ".join(text.split()),
    "subst": lambda old, new, text: text.replace(old, new) if old else text,
    "findstring": lambda part, text: part if part in text else "",
    "filter": lambda wanted, text: " ".join(word for word in text.split() if word in wanted.split()),
    "firstword": lambda text: "".join(text.split()[:1]),
    "lastword": lambda text: "".join(text.split()[-1:]),
    "addprefix": lambda prefix, text: " ".join(prefix + word for word in text.split()),
    "dir": lambda path: (posixpath.dirname(path) or ".") + "/",
    "notdir": posixpath.basename,
    "abspath": lambda path: path,
    "realpath": lambda path: path,
    "if": lambda condition, then, otherwise="": then if condition.strip() else otherwise,
    "or": lambda *options: next(filter(str.strip, options), ""),
    **dict.fromkeys(("info", "warning", "error"), lambda *_: ""),
}


@dataclass
class Rule:
    needs: list[str] = field(default_factory=list)
    recipe: list[Text] = field(default_factory=list)


def make(shell: Shell, command: Command) -> Reply | None:
    """None where the Makefile is not the project's, as in a build of some C library."""
    cwd = absolute(command.cwd, command.option("-C", "--directory") or ".")
    text = shell.workspace.read(absolute(cwd, command.option("-f", "--file") or "Makefile"))
    if text is None:
        return None
    words = [word for word in command.operands("-C", "-f") if not word.isdigit()]
    makefile = Makefile(shell, text, cwd, command.env, dict(word.split("=", 1) for word in words if "=" in word))
    makefile.run(*[word for word in words if "=" not in word] or [makefile.default_target or ""])
    return UNKNOWN_OUTPUT


class Makefile:
    def __init__(self, shell: Shell, text: Text, cwd: str, env: Mapping[str, str], given: Mapping[str, str]) -> None:
        """`given` are the variables of the command line, which outrank the file's."""
        self.shell, self.file, self.cwd, self.env, self.given = shell, text.place.file, cwd, dict(env), given
        self.variables = {name: value.replace("$", "$$") for name, value in env.items()}
        self.variables |= {"MAKE": "make", "CURDIR": cwd, "MAKEFILE_LIST": f"{cwd}/Makefile"}
        self.rules: dict[str, Rule] = {}
        self.exported = set(given)
        self.work = 0
        self.read(text)

    def choose_target(self, wanted: str | None) -> str:
        if wanted is None:
            wanted = next((name for name in _USUAL_TARGETS if name in self.rules), self.default_target)
            self.shell.log.assume(f"The target is {wanted} (--make-target).")
        if wanted not in self.rules:
            message = f"there is no target {wanted}" if wanted else "there are no targets"
            raise BadInput(message, fix=did_you_mean(wanted or "", self.rules), file=self.file)
        return wanted

    def run(self, *targets: str) -> None:
        done: set[str] = set()
        for target in [each for wanted in targets for each in self.order(wanted, done)]:
            if scripts := list(self.scripts(target)):
                env = self.env | {name: self.expand(f"$({name})", scripts[0].place) for name in self.exported}
                shared = ShellState.starting(self.cwd, env) if ".ONESHELL" in self.rules else None
                for script in scripts:
                    self.shell.step(partial(self.shell.run, script), shared or ShellState.starting(self.cwd, env))

    def read(self, text: Text, depth: int = 0) -> None:
        limits.DEPTH.check(depth, text.place)
        current: list[Rule] = []
        levels: list[tuple[bool, bool]] = []  # for each open conditional: this branch is taken; one has been
        lines = _logical_lines(text)
        for line in lines:
            active, content = all(taken for taken, _ in levels), line.content
            if content.startswith("\t") and current:
                for rule in current if active else ():
                    rule.recipe.append(Text(content[1:], line.place))
                continue
            content = re.sub(r"(?<!\\)#.*", "", re.sub(r"\\\n\s*", " ", content)).strip()
            if self._conditional(content, levels, line.place) or not content or not active:
                continue
            keyword, _, rest = content.partition(" ")
            if keyword == "define":
                body = takewhile(lambda each: each.strip() != "endef", (each.content for each in lines))
                self.variables[rest.strip(" :=")] = "\n".join(body)
            elif assignment := _ASSIGNMENT.fullmatch(content):
                self._assign(assignment, line.place)
            elif keyword in ("include", "-include"):
                paths = (absolute(self.cwd, name) for name in self.expand(rest, line.place).split())
                for included in filter(None, map(self.shell.workspace.read, paths)):
                    self.read(included, depth + 1)
            elif keyword == "export":
                self.exported.update(rest.split())
            else:
                current = self._rule(content, line.place)

    def _conditional(self, content: str, levels: list[tuple[bool, bool]], place: Place) -> bool:
        done = False
        if content == "endif" or re.match(r"else\b", content):
            done = levels.pop()[1] if levels else False
            if content == "endif":
                return True
            content = content[4:].strip() or "ifeq (,)"
        if not (form := _CONDITIONAL.fullmatch(content)):
            return False
        if form[1].endswith("def"):
            holds = bool(self.expand(f"$({form[2]})", place))
        else:
            parts = _arguments(form[2][1:-1]) if form[2].startswith("(") else [p.strip("'\"") for p in form[2].split()]
            holds = len({self.expand(part, place).strip() for part in parts}) == 1
        holds = holds != (form[1] in ("ifneq", "ifndef")) and not done
        levels.append((holds, holds or done))
        return True

    def _assign(self, assignment: re.Match[str], place: Place) -> None:
        modifier, name, operator, value = assignment.groups()
        if modifier == "export":
            self.exported.add(name)
        if operator == "!=":
            value = f"$(shell {value})"
        if operator[0] in ":!":
            value = self.expand(value, place).replace("$", "$$")
        if operator == "+=":
            value = f"{self.variables.get(name, '')} {value}".strip()
        if operator != "?=" or name not in self.variables:
            self.variables[name] = value

    def _rule(self, content: str, place: Place) -> list[Rule]:
        head, _, inline = content.partition(";")
        targets, colon, needs = self.expand(head, place).partition(":")
        if not colon or "=" in needs:
            return []
        rules = [self.rules.setdefault(target, Rule()) for target in targets.split()]
        for rule in rules:
            rule.needs += needs.lstrip(":").replace("|", " ").split()
            rule.recipe += [Text(inline, place)] if inline.strip() else []
        return rules

    @property
    def default_target(self) -> str | None:
        return self.variables.get(".DEFAULT_GOAL") or next((name for name in self.rules if name[0] != "."), None)

    def order(self, target: str, seen: set[str], depth: int = 0) -> Iterator[str]:
        """A target after what it needs, each once."""
        if target in self.rules and target not in seen and depth < 10 * limits.DEPTH.most:
            seen.add(target)
            for needed in self.rules[target].needs:
                yield from self.order(needed, seen, depth + 1)
            yield target

    def scripts(self, target: str) -> Iterator[Text]:
        """What is given to each shell."""
        rule = self.rules[target]
        self.variables |= {"@": target, "<": "".join(rule.needs[:1]), "^": " ".join(rule.needs)}
        for line in rule.recipe:
            script = re.sub(r"(?m)(?<!\\\n)^[ \t]*[@+-]+", "", self.expand(line.content, line.place))
            if line.content.lstrip("@+ ").startswith("-"):
                script += " || true"
            yield Text(script, line.place, exact=script.count("\n") == line.content.count("\n"))

    def expand(self, text: str, place: Place, depth: int = 0) -> str:
        self.work += len(text) + 1
        if depth > limits.DEPTH.most or self.work > 5 * limits.VALUE.most:
            raise limits.DEPTH.error(place)
        parts, index = [], 0
        while (dollar := text.find("$", index)) >= 0:
            following = text[dollar + 1 : dollar + 2]
            end = closing(text, dollar + 1) if following in ("(", "{") else dollar + 1
            reference = text[dollar + 2 : end] if following in ("(", "{") else following
            parts += [text[index:dollar], "$" if reference == "$" else self._reference(reference, place, depth + 1)]
            index = end + 1
        return "".join([*parts, text[index:]])

    def _reference(self, reference: str, place: Place, depth: int) -> str:
        function, space, rest = reference.partition(" ")
        if not space:
            name = self.expand(reference, place, depth)
            return self.expand(self.given.get(name, self.variables.get(name, "")), place, depth)
        if function == "shell":
            script = Text(self.expand(rest, place, depth), place, exact=False)
            return " ".join(self.shell.output_of(script, ShellState.starting(self.cwd, self.env))[1].split())
        arguments = [self.expand(argument, place, depth) for argument in _arguments(rest)]
        if function == "call":
            self.variables |= {str(number): argument for number, argument in enumerate(arguments)}
            return self._reference(arguments[0].strip(), place, depth)
        if function == "eval" and (assignment := _ASSIGNMENT.fullmatch(",".join(arguments).strip())):
            self._assign(assignment, place)
            return ""
        if function in _FUNCTIONS and is_known(*arguments[:1]) and sum(map(len, arguments)) < 10_000:
            try:
                return _FUNCTIONS[function](*arguments)
            except TypeError:
                pass
        return markers_in(*arguments) + self.shell.log.choices.marker(place)


def _logical_lines(text: Text) -> Iterator[Text]:
    row = 0
    for line in re.split(r"(?<!\\)\n", text.content):
        yield Text(line, text.place_of(row))
        row += line.count("\n") + 1


def _arguments(text: str) -> list[str]:
    parts, depth, start = [], 0, 0
    for index, character in enumerate(text):
        depth += (character in "({") - (character in ")}")
        if character == "," and depth == 0:
            parts.append(text[start:index])
            start = index + 1
    return [*parts, text[start:]]
