"""lockgen init"""

import shlex
import sys
from pathlib import Path

import click

from lockgen.cli import output
from lockgen.cli.options import Outcome, TargetFlags, editable_option, reporting, target_options
from lockgen.model.report import Report
from lockgen.session import Session


@click.command()
@click.argument("name")
@click.argument("requirements", nargs=-1, metavar="[REQ]...")
@click.option("--from-nvidia-smi", "smi", metavar="FILE", help="Take GPUs and driver from saved output; - is stdin.")
@editable_option
@target_options
@reporting
def command(
    session: Session,
    name: str,
    requirements: tuple[str, ...],
    editable: tuple[str, ...],
    smi: str | None,
    flags: TargetFlags,
) -> Outcome:
    """Start the spec envs/NAME/env.toml. What is not given comes from this machine.

    \b
    Example:
      lockgen init train torch flash-attn --python 3.11 --gpu H100 --driver 550
      srun --gpus 1 nvidia-smi -q | lockgen init train --from-nvidia-smi -
    """
    from lockgen.formats.new_spec import described_machine, start_spec
    from lockgen.formats.values import logins_in, parse_wanted, secret_left_out
    from lockgen.runtime.files import MAX_FILE_BYTES, read_text

    requirements += tuple(f"-e {path}" for path in editable)
    hints = flags.hints(session)
    if smi:
        text = sys.stdin.buffer.read(MAX_FILE_BYTES).decode(errors="replace") if smi == "-" else read_text(Path(smi))
        hints = hints.over(described_machine(text, smi, session.catalogue))
    file, started = start_spec(session, name, requirements, hints, flags.date())
    step = f"lockgen create {shlex.quote(name)}" if requirements else f"lockgen add {shlex.quote(name)} torch"
    warnings = tuple(map(secret_left_out, logins_in(map(parse_wanted, requirements)).values()))
    report = Report((*warnings, *started.problems), assumptions=started.assumptions, data={"file": file})
    return Outcome(report, after=lambda: output.echo(f"Wrote {file}. Next: {step}"))
