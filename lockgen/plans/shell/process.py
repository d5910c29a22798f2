"""One shell process, as its commands see it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from lockgen.catalogue.plan_rows import PlanFacts
from lockgen.plans import limits
from lockgen.plans.replay_log import ReplayLog
from lockgen.plans.shell import tree
from lockgen.plans.shell.conditions import Condition
from lockgen.plans.shell.expand import Expander
from lockgen.plans.shell.parse import parse
from lockgen.plans.shell.state import Break, Continue, Exit, Return, ShellState
from lockgen.plans.words import UNSET, Command, Place, Reply, Text, reply_of
from lockgen.plans.workspace import PlanWorkspace

Status = int | None


@dataclass
class Shell(ABC):
    state: ShellState
    workspace: PlanWorkspace
    log: ReplayLog
    facts: PlanFacts
    dispatch: Callable[["Shell", Command], Reply]
    """Answers for each command."""
    script: Text
    stdin: Text | None = None
    output: list[Text] = field(default_factory=list)
    depth: int = 0
    tested: bool = False
    caller: Command | None = None
    """The call of the function that is running."""
    doubt: str = ""
    """The last thing that was asked and could not be answered. The same doubt is always settled the same way."""

    @abstractmethod
    def execute(self, statement: tree.Statement) -> Status: ...

    def run(self, script: Text) -> Status:
        with self.inside(script):
            self.state.learn_names(script.content)
            return self.execute(parse(script.content)[0])

    @contextmanager
    def inside(self, script: Text) -> Iterator[None]:
        limits.DEPTH.check(self.depth + 1, script.place)
        outer, self.script, self.depth = self.script, script, self.depth + 1
        try:
            yield
        finally:
            self.script, self.depth = outer, self.depth - 1

    def apart(
        self, action: Callable[[], Status], state: ShellState | None = None, *, essential: bool = False
    ) -> Status:
        """In a process of its own, whose variables and `exit` stay there. If an essential one fails, the plan does."""
        outer, self.state = self.state, state or self.state.copy()
        try:
            return action()
        except (Exit, Return) as end:
            if essential and isinstance(end, Exit) and end.status != 0:
                self.log.give_up(end.place)
            return end.status
        except (Break, Continue):
            return 0
        finally:
            self.state = outer

    def step(self, action: Callable[[], Status], state: ShellState) -> None:
        """A line of a recipe, or a RUN."""
        state.errexit = True
        self.apart(action, state, essential=not self.tested)

    def capture(self, action: Callable[[], Status], place: Place) -> tuple[Status, Text]:
        outer, self.output = self.output, []
        try:
            status, parts = action(), self.output
        finally:
            self.output = outer
        limits.VALUE.check(sum(len(part.content) for part in parts), place)
        return status, parts[0] if len(parts) == 1 else Text("".join(p.content for p in parts), place, exact=False)

    def output_of(self, script: Text, state: ShellState | None = None) -> tuple[Status, str]:
        status, output = self.capture(partial(self.apart, partial(self.run, script), state), script.place)
        return status, output.content.rstrip("\n")

    def expander(self, row: int) -> Expander:
        place = self.script.place_of(row)

        def substitute(script: str) -> str:
            self.state.status, output = self.output_of(Text(script, place, self.script.exact))
            return output

        return Expander(self.state, self.log, self.workspace, place, substitute)

    def ask(self, words: list[str], *, extended: bool = False) -> Reply:
        self.doubt = " ".join(["test", *words])
        if UNSET in self.doubt:
            self.log.assume("Variables that the plan tests and never sets are unset.")
        return reply_of(Condition(words, self.state, self.workspace, extended).truth())
