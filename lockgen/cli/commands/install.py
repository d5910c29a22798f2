import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import click
from packaging.utils import canonicalize_name

from lockgen.cli import output
from lockgen.cli.options import Outcome, build_option, editable_option, import_check_option, no_build_option, reporting
from lockgen.model.errors import BadInput
from lockgen.model.fixes import RunCommand
from lockgen.model.problem import Code, Problem, errors_in
from lockgen.model.report import Report
from lockgen.model.spec import Wanted
from lockgen.report.wording import count
from lockgen.session import Session


@click.command("install")
@click.argument("requirements", metavar="REQ...", nargs=-1)
@click.option("-r", "--requirement", "files", multiple=True, metavar="FILE", help="A requirements file.")
@editable_option
@click.option("--prefix", type=click.Path(path_type=Path), metavar="DIR", help="By default, the active environment.")
@click.option("--dry-run", is_flag=True, help="Show the change, and make none.")
@click.option("-U", "--upgrade", is_flag=True, help="Take the newest REQ that fits, even if one is installed.")
@click.option("--as-of", metavar="DATE", help="Ignore uploads after this day or RFC 3339 time.")
@no_build_option
@build_option
@import_check_option
@reporting
def command(
    session: Session,
    requirements: tuple[str, ...],
    files: tuple[str, ...],
    editable: tuple[str, ...],
    prefix: Path | None,
    dry_run: bool,
    upgrade: bool,
    as_of: str | None,
    no_build: bool,
    build: tuple[str, ...],
    no_import_check: bool,
) -> Outcome:
    """Install into any venv or conda environment, unless that would break it.

    It refuses to move torch under an installed extension, or to take away a name that an installed package imports,
    and picks extension wheels that fit.

    \b
    Example:
      lockgen install flash-attn
      lockgen install vllm --prefix ~/envs/train --dry-run
    """
    from packaging.requirements import Requirement

    from lockgen.diagnose.doctor import examine
    from lockgen.formats.values import parse_as_of, parse_wanted
    from lockgen.install.change import apply_change
    from lockgen.model.causes.solver import AlreadyBroken
    from lockgen.scan.installed import active_prefix, read_environment
    from lockgen.scan.loader import Loader
    from lockgen.solver.options import Options
    from lockgen.solver.repair.proposal import solve_change

    wanted = [parse_wanted(text) for text in (*requirements, *(f"-e {path}" for path in editable))]
    wanted += [each for file in files for each in _listed_in(Path(file))]
    if not wanted:
        raise click.UsageError("name at least one requirement")
    names = frozenset(canonicalize_name(each.name) for each in wanted if isinstance(each, Requirement))
    options = Options(no_build, frozenset(map(canonicalize_name, build)), upgrade=names if upgrade else frozenset())
    options = replace(options, import_check=not no_import_check)
    environment = read_environment(prefix or active_prefix(), outside=False)
    diagnosis = examine(session, environment, import_check=options.import_check)
    before = diagnosis.report
    options = replace(options, outside=Loader(environment).has)
    date = parse_as_of(as_of) if as_of else None
    place = [str(prefix)] if prefix else []
    flags = [*["--prefix"] * len(place), *place, *["--no-import-check"] * no_import_check]
    proposal = solve_change(session, diagnosis.installed, wanted, options=options, as_of=date, flags=flags)
    problems, after = list(proposal.solution.problems), before
    if proposal.changes and not dry_run:
        problems += apply_change(session, environment, proposal)
        changed_environment = read_environment(environment.python, outside=False)
        after = examine(session, changed_environment, import_check=options.import_check).report
    problems = _news(problems, before, after)
    changed = {change.name for change in proposal.changes}
    lasting = {(each.code, each.package) for each in errors_in(after.problems)}
    old_faults = {each.package for each in errors_in(before.problems) if (each.code, each.package) in lasting} - changed
    if broken := sorted(filter(None, old_faults)):
        doctor = RunCommand(shlex.join(["lockgen", "doctor", *place]))
        problems.append(Problem(Code.ALREADY_BROKEN, AlreadyBroken(tuple(broken)), "warning", broken[0], (doctor,)))
    changes = [change.as_json() for change in proposal.changes]
    report = Report(tuple(problems), proposal.stack, proposal.solution.assumptions, data={"changes": changes})
    done = f"{'Would change' if dry_run else 'Changed'} {count(len(changes), 'package')} in {environment.prefix}."
    return Outcome(
        report,
        before=lambda: output.show_lines(map(str, proposal.changes)),
        after=lambda: output.echo(done if changes else "Nothing to change."),
    )


def _news(foreseen: list[Problem], before: Report, after: Report) -> list[Problem]:
    """What the solver said and the installed files now show, less what was so already."""
    said = {(problem.code, problem.package) for problem in foreseen}
    seen = [problem for problem in after.problems if (problem.code, problem.package) not in said]
    old = {(problem.code, problem.package) for problem in before.problems}
    return [problem for problem in (*foreseen, *seen) if (problem.code, problem.package) not in old]


def _listed_in(file: Path, parents: tuple[Path, ...] = ()) -> Iterator[Wanted]:
    from lockgen.formats.values import parse_wanted
    from lockgen.plans.read.requirements import requirement_lines
    from lockgen.plans.words import Place, Text
    from lockgen.runtime.files import read_any_text

    if file.resolve() in parents:
        raise BadInput(f"{file} includes itself", file=file)
    for words in requirement_lines(Text(read_any_text(file), Place(str(file), 1)), os.environ):
        line = " ".join(word.text for word in words)
        if included := re.fullmatch(r"(?:-r|--requirement)[ =]?(.+)", line):
            yield from _listed_in(file.parent / included[1], (*parents, file.resolve()))
            continue
        try:
            yield parse_wanted(line)
        except BadInput as error:
            error.problems = tuple(replace(each, file=str(file), line=words[0].place.line) for each in error.problems)
            raise
