"""Control flow: lists, pipelines, conditions, loops and functions."""

import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial

from lockgen.plans import limits
from lockgen.plans.choices import Matters
from lockgen.plans.replay_log import MENTIONS_INSTALL
from lockgen.plans.shell import tree
from lockgen.plans.shell.process import Shell, Status
from lockgen.plans.shell.simple import redirected, run_simple
from lockgen.plans.shell.state import Break, Continue, Exit, Return, ShellState
from lockgen.plans.words import UNSET, Place, is_known, markers_in


class Interpreter(Shell):
    def execute(self, statement: tree.Statement) -> Status:
        self.log.commands += 1
        limits.COMMANDS.check(self.log.commands, self.script.place)
        self.state.status = status = self._execute(statement)
        return status

    def _execute(self, statement: tree.Statement) -> Status:
        match statement:
            case tree.Simple():
                return run_simple(self, statement)
            case tree.Block():
                run = partial(self._sequence, statement.body)
                return redirected(self, statement.redirects, partial(self.apart, run) if statement.subshell else run)
            case tree.Pipeline():
                return self._pipeline(statement)
            case tree.AndOr():
                return self._and_or(statement)
            case tree.If():
                status = self._test(statement.condition)
                arms = [partial(self.execute, statement.then), partial(self.execute, statement.otherwise)]
                return self._either(statement.condition, arms) if status is None else arms[status != 0]()
            case tree.Case():
                return self._case(statement)
            case tree.For():
                self._loop(self._for_turns(statement), statement.body, statement.variable.row)
            case tree.While():
                self._loop(self._while_turns(statement), statement.body, _first_row(statement.condition))
            case tree.Function():
                self.state.functions[statement.name] = (statement.body, self.script)
            case tree.Test():
                return self._extended_test(statement)
            case tree.Arithmetic():
                text = statement.source.text
                self.doubt = self.expander(statement.source.row).number(text[2:-2] if text[:2] == "((" else text)
                return int(self.doubt == "0") if is_known(self.doubt) else None
            case tree.Unparsed(source) if MENTIONS_INSTALL.search(source.text):
                self.log.cannot_read("this shell syntax cannot be read", self.script.place_of(source.row))
        return 0

    def _sequence(self, statements: Sequence[tree.Statement]) -> Status:
        status: Status = 0
        for statement in statements:
            status = self.execute(statement)
        return status

    def _test(self, statement: tree.Statement) -> Status:
        outer, self.tested = self.tested, True
        try:
            return self.execute(statement)
        finally:
            self.tested = outer

    def _pipeline(self, pipeline: tree.Pipeline) -> Status:
        outer = self.stdin
        status: Status = 0
        try:
            for part in pipeline.parts[:-1]:
                run = partial(self.apart, partial(self.execute, part))
                self.stdin = self.capture(run, self.script.place_of(_first_row(part)))[1]
            for part in pipeline.parts[-1:]:
                status = self.apart(partial(self.execute, part)) if pipeline.parts[1:] else self.execute(part)
        finally:
            self.stdin = outer if pipeline.parts[1:] else self.stdin
        if pipeline.negated and status is None:
            self.doubt = self.doubt[1:] if self.doubt.startswith("!") else f"!{self.doubt}"
        return int(not status) if pipeline.negated and status is not None else status

    def _and_or(self, chain: tree.AndOr) -> Status:
        last_or = max((index for index, (operator, _) in enumerate(chain.rest) if operator == "||"), default=-1)
        status = self._test(chain.first) if last_or >= 0 else self.execute(chain.first)
        previous = chain.first
        for index, (operator, statement) in enumerate(chain.rest):
            run = partial(self._test if index < last_or else self.execute, statement)
            if status is None:
                arms: list[Callable[[], Status]] = [run, lambda: 1] if operator == "&&" else [lambda: 0, run]
                status = self._either(previous, arms)
            elif (status == 0) == (operator == "&&"):
                status = run()
            previous = statement
        return status

    def _either(self, condition: tree.Statement, arms: Sequence[Callable[[], Status]]) -> Status:
        labels = ("the condition holds", "the condition fails")
        step = -1 if self.doubt.startswith("!") else 1
        place = self.script.place_of(_first_row(condition))
        return self._branch(self.doubt.removeprefix("!"), place, arms[::step], labels[::step])

    def _branch(
        self, doubt: str, place: Place, arms: Sequence[Callable[[], Status]], labels: tuple[str, ...]
    ) -> Status:
        choices, before, moment, stdin = self.log.choices, self.state, self.workspace.moment, self.stdin
        if not choices.forks(doubt):
            choices.trying += 1
            try:
                ends = [end for arm in arms if (end := self._try(arm, before))]
            except Matters:
                self.workspace.rewind(moment)
                self.stdin = stdin
            else:
                if ends:
                    before.merge([state for state, _ in ends], choices.marker(doubt, condition=True))
                    self.doubt = doubt
                    return ends[0][1] if len({status for _, status in ends}) == 1 else None
            finally:
                choices.trying -= 1
                self.state = before
        return arms[choices.pick(doubt, place, labels)]()

    def _try(self, arm: Callable[[], Status], before: ShellState) -> tuple[ShellState, Status] | None:
        """None for a guard: a branch that gives up with an error."""
        self.state = before.copy()
        try:
            status = arm()
        except Exit as end:
            if end.status == 0:
                raise Matters from None
            return None
        except (Return, Break, Continue):
            raise Matters from None
        return self.state, status

    def _case(self, case: tree.Case) -> Status:
        expander = self.expander(case.subject.row)
        subject = expander.text(case.subject.text).replace(UNSET, "")
        arms: list[Callable[[], Status]] = []
        labels: list[str] = []
        for patterns, body in [*case.arms, ((tree.Raw("*", 0),), tree.Block())]:
            texts = [expander.pattern(pattern.text) for pattern in patterns]
            certain = "*" in texts or (is_known(subject) and any(fnmatchcase(subject, text) for text in texts))
            if certain or not is_known(subject, *texts):
                arms.append(partial(self.execute, body))
                labels.append(f"the case is {'|'.join(pattern.text for pattern in patterns)}")
            if certain:
                break
        if len(arms) == 1:
            return arms[0]()
        return self._branch(f"{subject} {labels}", expander.place, arms, tuple(labels))

    def _extended_test(self, test: tree.Test) -> Status:
        expander, words = self.expander(test.source.row), []
        for before, raw in zip(["", *(word.text for word in test.words)], test.words, strict=False):
            if before in ("=", "==", "!=", "=~"):
                words.append(expander.pattern(raw.text, re.escape) if before == "=~" else expander.pattern(raw.text))
            else:
                words.append(expander.text(raw.text))
        return self.ask(words, extended=True).status

    def _loop(self, turns: Iterator[None], body: tree.Block, row: int) -> None:
        """A long loop is cut short, unless it has touched the Python stack."""
        touches = self.log.choices.touches
        for count, _ in enumerate(turns):
            if count >= limits.LOOP_TURNS.most:
                if self.log.choices.touches == touches:
                    return
                raise limits.LOOP_TURNS.error(self.script.place_of(row))
            try:
                self.execute(body)
            except Break:
                return
            except Continue:
                continue

    def _for_turns(self, loop: tree.For) -> Iterator[None]:
        for value in [value for raw in loop.values for value in self.expander(raw.row).fields(raw.text)]:
            self.state.variables[loop.variable.text] = value
            yield None

    def _while_turns(self, loop: tree.While) -> Iterator[None]:
        while (status := self._test(loop.condition)) is not None and (status == 0) != loop.until:
            yield None
            if loop.step:
                self.execute(loop.step)
        if status is None:
            # One turn stands for however many there are; what it sets is unknown afterwards.
            before, marker = self.state.copy(), markers_in(self.doubt) or self.log.choices.marker(self.script.place)
            yield None
            self.state.merge([self.state, before], marker)


def _first_row(statement: tree.Statement) -> int:
    match statement:
        case tree.Block(body=(first, *_)) | tree.Pipeline(parts=(first, *_)) | tree.AndOr(first=first):
            return _first_row(first)
        case tree.Simple() | tree.Test() | tree.Arithmetic() | tree.Unparsed():
            return statement.source.row
    return 0
