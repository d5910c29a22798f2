"""Runs an exported recipe with no container engine: a Python on PATH stands in for the image."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

from lockgen.formats.exports.containers import HOME


def build_image(text, home, variables, bootstrap_variables=None):
    """`home` takes the place of /opt/lockgen. Returns the command that runs things in the result."""
    read = apptainer_steps if text.startswith("Bootstrap:") else dockerfile_steps
    steps, entry = read(text.replace(HOME, str(home)))
    for step in steps:
        if isinstance(step, list):
            copy(*step)
        else:
            env = variables if "bin/lockgen" in step else bootstrap_variables or variables
            done = subprocess.run(["sh", "-c", step], cwd=home, env=env, capture_output=True, text=True)
            assert done.returncode == 0, step + done.stdout + done.stderr
    return entry


def copy(source, place):
    Path(place).parent.mkdir(parents=True, exist_ok=True)
    shutil.copytree(source, place, dirs_exist_ok=True) if Path(source).is_dir() else shutil.copy(source, place)


def dockerfile_steps(text):
    """Shell scripts and pairs to copy; and the command that runs things in the result."""
    steps, entry = [], None
    for line in text.replace("\\\n", "").splitlines():
        verb, _, rest = line.partition(" ")
        if verb == "RUN":
            steps.append(rest.partition(" ")[2])
        elif verb == "COPY":
            steps.append(json.loads(rest))
        elif verb == "ENTRYPOINT":
            entry = json.loads(rest)
    return steps, entry


def apptainer_steps(text):
    sections = dict(section.partition("\n")[::2] for section in text.split("\n%")[1:])
    copies = [shlex.split(line) for line in sections["files"].strip().splitlines()]
    return [*copies, *sections["post"].strip().splitlines()], ["sh", "-c", sections["runscript"], "runscript"]
