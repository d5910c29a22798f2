"""Recorded output, and what it means for later output to keep it."""

import json
import os
import sys
from pathlib import Path

DATA = Path(__file__).parent / "data"
RECORDING = "RECORD_WITH" in os.environ
PYTHON = os.environ.get("RECORD_WITH", sys.executable)
"""The Python whose lockgen is run."""

ANY_TEXT, ANY_NUMBER = "<any text>", "<any number>"


def load(name):
    return json.loads((DATA / name).read_text())


def save(name, value):
    (DATA / name).parent.mkdir(parents=True, exist_ok=True)
    (DATA / name).write_text(json.dumps(value, indent=1) + "\n")


def types_only(value):
    """For prose, sizes and whatever else may change: a list keeps one item of each shape."""
    if isinstance(value, dict):
        return {key: types_only(each) for key, each in value.items()}
    if isinstance(value, list):
        return list({json.dumps(shape): shape for shape in map(types_only, value)}.values())
    return {str: ANY_TEXT, int: ANY_NUMBER, float: ANY_NUMBER}.get(type(value), value)


def losses(released, now, path="$"):
    """What `now` lacks or has changed. A table may gain keys, and a list of tables may gain items."""
    if isinstance(released, dict) and isinstance(now, dict):
        return [
            loss
            for key, value in released.items()
            for loss in (losses(value, now[key], f"{path}.{key}") if key in now else [f"{path}.{key} is gone"])
        ]
    if isinstance(released, list) and isinstance(now, list) and any(isinstance(each, dict) for each in released):
        nearest = (
            min((losses(item, other, f"{path}[{at}]") for other in now), key=len, default=[f"{path} is empty"])
            for at, item in enumerate(released)
        )
        return [loss for found in nearest for loss in found]
    return [] if (type(released), released) == (type(now), now) else [f"{path} was {released!r}, and is {now!r}"]


def assert_kept(name, now):
    if RECORDING:
        save(name, now)
    lost = losses(load(name), now)
    assert not lost, "\n".join([f"{name}:", *lost])
