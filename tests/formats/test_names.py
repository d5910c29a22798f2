import re
from pathlib import Path

import pytest

from lockgen.formats.names import find_environment, shipped_folder, writable_environment
from lockgen.formats.new_spec import described_machine
from lockgen.formats.spec_file import read_spec
from lockgen.model.errors import BadInput
from lockgen.model.progress import Progress
from lockgen.report.findings import render
from tests.support.repositories import write_files

SMI = "Driver Version      : 535.104.05\r\nGPU 00000000:07:00.0\r\n    Product Name    : NVIDIA A100-SXM4-80GB\r\n"


def test_a_name_is_a_folder_then_a_local_environment_then_a_shipped_one(tmp_path):
    assert find_environment("r1v") == shipped_folder() / "r1v"
    assert writable_environment("r1v", Progress()) == find_environment("r1v") == Path("envs/r1v")
    assert Path("envs/r1v/lockgen.lock").read_text() == (shipped_folder() / "r1v/lockgen.lock").read_text()
    write_files(tmp_path, {"r1v/env.toml": ""})
    assert find_environment("r1v") == find_environment("r1v/env.toml") == Path("r1v")
    with pytest.raises(BadInput) as caught:
        find_environment("r1w")
    assert render(caught.value.problems[0]).fix == "did you mean r1v?"


def test_init_takes_the_target_from_saved_nvidia_smi_output(lockgen, session, tmp_path):
    write_files(tmp_path, {"node.txt": SMI, "src/setup.py": ""})
    lockgen(
        "init", "train", "torch", "./src", "--from-nvidia-smi", "node.txt", "--python", "3.10", "--as-of", "2025-02-27"
    )
    spec = read_spec(Path("envs/train"), session.catalogue)
    assert list(map(str, spec.requires)) == ["torch", "../../src"]
    assert ([gpu.arch for gpu in spec.target.gpus], spec.target.python_minor) == ([80], "3.10")
    assert 'driver = "535.104.05"' in Path("envs/train/env.toml").read_text()
    lockgen("init", "dev", "-e", "./src")
    assert '"-e ../../src"' in Path("envs/dev/env.toml").read_text()
    assert "exists already" in lockgen("init", "train", status=2).stderr
    assert (
        "does not name a GPU"
        in lockgen("init", "b", "--from-nvidia-smi", "-", stdin="command not found", status=2).stderr
    )


CSV = "name, driver_version\nNVIDIA H100 80GB HBM3, 550.54.15\nNVIDIA A100-SXM4-80GB, 535.104.05\n"
TABLE = """\
| NVIDIA-SMI 535.104.05   Driver Version: 535.104.05   CUDA Version: 12.2     |
|   0  NVIDIA H100 80GB HBM3          On  |   00000000:18:00.0 Off |        0 |
|   1  NVIDIA A100-SXM4-80GB          On  |   00000000:2A:00.0 Off |        0 |
"""


@pytest.mark.parametrize(
    "text",
    [
        *(CSV.replace(", ", separator) for separator in (",", ";", "\t", " ,  ")),
        CSV.replace("NVIDIA H", "\x1b[1m NVIDIA\xa0H"),
        re.sub(r"([^,\s][^,\n]*)", r'"\1"', CSV),
        re.sub(r"(?m)^", " 0: ", CSV),
        re.sub(r"(?m)^", "node-7: ", TABLE),
        SMI.replace("    Product", "\tProduct") + "\tProduct Name\t: NVIDIA H100 80GB HBM3",
    ],
)
def test_nvidia_smi_output_as_it_is_saved(session, text):
    hints = described_machine(text, "node.txt", session.catalogue)
    assert (hints.driver.release, {gpu.arch for gpu in hints.gpus}) == ((535, 104, 5), {80, 90})


def test_a_row_that_cannot_be_read_is_not_skipped(session):
    with pytest.raises(BadInput):
        described_machine(CSV.replace("NVIDIA H100 80GB HBM3", "Unknown Error"), "node.txt", session.catalogue)


@pytest.mark.parametrize("name", ["../out", "a b", "envs/../../out", ""])
def test_init_writes_nowhere_else(lockgen, tmp_path, name):
    lockgen("init", name, status=2)
    assert list(tmp_path.iterdir()) == []


def test_list_shows_the_state_of_each_lock(lockgen, tmp_path):
    copy = writable_environment("r1v", Progress()).rename("envs/stale")
    write_files(tmp_path, {"envs/new/env.toml": "", "envs/broken/env.toml": "[", copy / "env.toml": ""})
    answer = lockgen("list", "--json").json
    states = {one["name"]: (one["state"], one["shipped"]) for one in answer["environments"]}
    expected = {
        "new": ("none", False),
        "broken": ("unreadable", False),
        "stale": ("stale", False),
        "r1v": ("current", True),
    }
    assert expected.items() <= states.items()
    assert [one["file"] for one in answer["findings"]] == ["envs/broken/env.toml"]
