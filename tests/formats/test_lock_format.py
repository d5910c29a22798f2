import json
import os
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest
import tomli
from hypothesis import given, settings
from hypothesis import strategies as st

from lockgen.formats import toml_text
from lockgen.formats.consistency import inconsistencies
from lockgen.formats.drift import inputs_of, staleness
from lockgen.formats.drift_check import check_locks
from lockgen.formats.lock_format import (
    build_from_table,
    build_to_table,
    lock_digest,
    parse_lock,
    render_lock,
    without_edits,
)
from lockgen.formats.transaction import replace_together
from lockgen.install.selection import select
from lockgen.model.build import Artifact
from lockgen.model.errors import BadInput, Undecided
from lockgen.model.problem import Code
from lockgen.model.spec import NamedTarget
from lockgen.report.findings import render
from lockgen.rules.audit import audit
from tests.support.locks import SPEC, changed, sample_lock, sample_spec
from tests.support.repositories import write_files

LOCK, READ_SPEC = sample_lock(), sample_spec()
DEFAULT, TEXT = LOCK.pick(), render_lock(LOCK)


def edited(old, new):
    assert old in TEXT
    return TEXT.replace(old, new, 1)


def test_a_lock_of_format_1_opens_whole():
    """The file is never regenerated: it stands for those that users have stored."""
    stored = parse_lock((Path(__file__).parent / "data/format-1.lock").read_text())
    assert stored == LOCK
    assert staleness(READ_SPEC, stored) == []


def test_order_makes_no_difference_to_the_bytes():
    shuffled = changed(
        LOCK, roots=DEFAULT.roots[::-1], conda=DEFAULT.conda[::-1], recipes=dict(reversed(DEFAULT.recipes.items()))
    )
    assert render_lock(shuffled) == render_lock(parse_lock(TEXT)) == TEXT
    assert lock_digest(shuffled) == lock_digest(LOCK) != lock_digest(changed(LOCK, runtime_toolchain=None))


def test_a_build_survives_json():
    for build in DEFAULT.stack.values():
        assert build_from_table(json.loads(json.dumps(build_to_table(build)))) == build


@given(st.text(st.characters(max_codepoint=0x2100)))
def test_text_stays_text_in_toml(text):
    assert tomli.loads(toml_text.comment(text) + toml_text.section((text,), {text: [text]})) == {text: {text: [text]}}


def test_no_credential_reaches_a_lock():
    spec = sample_spec(
        SPEC.replace("https://", "https://me:hunter2@") + 'env = { URL = "https://h.example/?token=hunter2" }'
    )
    tool = DEFAULT.stack["tool"]
    tool = replace(tool, artifact=Artifact(replace(tool.origin, url="https://me:hunter2@git.example/tool.git")))
    text = render_lock(changed(replace(LOCK, inputs=inputs_of(spec)), stack=DEFAULT.stack.with_builds(tool)))
    assert "hunter2" not in text
    assert staleness(spec, parse_lock(text)) == []


def test_a_later_format_asks_for_a_later_lockgen():
    with pytest.raises(BadInput, match="format 3") as caught:
        parse_lock("format = 3\n[whatever]\nnew = 1")
    assert render(caught.value.problems[0]).fix == "upgrade lockgen"


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        ("[package.helper]", '[package."--pre"]', "package.--pre"),
        ('"helper-1.2-py3', '"../helper-1.2-py3', "package.helper.file"),
        ('version = "1.2"', 'version = "1.2 --pre"', "package.helper.version"),
        ('sha256 = "', 'sha256 = "../', "package.flash-attn.sha256"),
        ("https://releases.example/", "https://releases.example/\\n--pre ", "package.flash-attn.location"),
        ("https://releases.example/", "https://me:hunter2@releases.example/", "package.flash-attn.location"),
        ('location = "https://git.example', 'location = "ssh://-oProxyCommand=x', "package.tool.location"),
        ('location = "https://git.example', 'location = "ext::x', "package.tool.location"),
        ("ab" * 20, "--upload-pack=x", "package.tool.commit"),
        ('subdirectory = "python"', 'subdirectory = "a/../../b"', "package.tool.subdirectory"),
        ('subdirectory = "python"', 'subdirectory = "/etc"', "package.tool.subdirectory"),
        ("FLASH_ATTN_CUDA_ARCHS", '"A=B"', "recipe.env.A=B"),
        ('subdir = "linux-64"', 'subdir = ".."', "conda.packages.ffmpeg.subdir"),
        ('"ffmpeg-7.1-0.conda"', '"/tmp/x.conda"', "conda.packages.ffmpeg.file"),
        ('runtime-toolchain = "', 'runtime-toolchain = "../', "runtime-toolchain"),
        ('requires = ["torch"]', 'requires = ["-r /etc/passwd"]', "package.flash-attn.requires"),
        ('python = "3.11"', 'python = "3.11"\nbase = "a\\nRUN x"', "target.base"),
    ],
)
def test_a_strangers_lock_cannot_carry_a_path_or_an_option(old, new, field):
    with pytest.raises(BadInput, match=re.escape(field)) as caught:
        parse_lock(edited(old, new))
    assert caught.value.problems[0].line
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "package"),
    [
        (edited('version = "1.2"', 'version = "1.3"'), "helper"),
        (edited(DEFAULT.stack["helper"].artifact.sha256, "0" * 64), "helper"),
        (edited('"80;90"', '"80"'), "flash-attn"),
        (edited('torch = "2.5"', 'torch = "2.6"'), "flash-attn"),
        (re.sub(r"\[package.helper\].*?\n\n", "", TEXT, flags=re.S), "helper"),
        (TEXT + '[package.extra]\nversion = "1"\nsource = "index"', "extra"),
        (edited(DEFAULT.conda[0].md5, "0" * 32), "ffmpeg"),
        (re.sub(r"(?m)^ffmpeg = .*", "", TEXT), "ffmpeg"),
        (re.sub(r"(?m)^cuda-nvcc = .*", "", TEXT), "cuda-nvcc"),
        (edited('roots = ["flash-attn", ', "roots = ["), None),
    ],
    ids=lambda value: None if value is None or len(value) < 20 else "edit",
)
def test_a_hand_edit_is_seen_and_named(text, package):
    findings = staleness(READ_SPEC, parse_lock(text))
    assert {(one.code, one.package, one.file) for one in findings} == {("drift", package, "envs/sample/lockgen.lock")}
    assert render(findings[0]).fix == "lockgen lock sample"


def test_a_new_solve_keeps_nothing_that_was_edited():
    kept = without_edits(parse_lock(edited('version = "1.2"', 'version = "1.3"').replace("12.4.131", "12.4.99")))
    assert list(kept.stack) == ["flash-attn", "tool", "torch"]
    assert (list(kept.recipes), kept.toolchains, kept.conda) == (["tool"], {}, DEFAULT.conda)


def test_a_resealed_lock_must_still_meet_its_pins():
    artifact = replace(DEFAULT.stack["helper"].artifact, filename="helper-1.0-py3-none-any.whl")
    helper = replace(DEFAULT.stack["helper"], version=type(DEFAULT.target.python)("1.0"), artifact=artifact)
    findings = staleness(READ_SPEC, parse_lock(render_lock(changed(LOCK, stack=DEFAULT.stack.with_builds(helper)))))
    assert "lockgen.lock has helper 1.0, but torch 2.5.1 asks for helper>=1.1" in [
        render(one).message for one in findings
    ]


def test_comments_order_and_line_ends_are_not_drift():
    head, *tables = TEXT.replace('["flash-attn", "helper", "tool"]', '["tool", "helper", "flash-attn"]').split("\n\n")
    text = "\ufeff" + "\n\n# a note\n".join([head, *reversed(tables)]).replace("\n", "\r\n")
    spec = sample_spec(
        SPEC.replace('"flash-attn", "helper>=1,<2"', '"Helper <2, >=1", "Flash_Attn"').replace("H200", "sm_90")
    )
    assert staleness(spec, parse_lock(text)) == []


@pytest.mark.parametrize(
    ("old", "new", "package", "words"),
    [
        (">=1,<2", ">=1", "helper", "now has helper>=1, but lockgen.lock was made for helper<2,>=1"),
        ('"flash-attn", ', "", "flash-attn", "no longer has flash-attn"),
        ('"flash-attn", ', '"flash-attn", "trl", ', "trl", "now has trl"),
        ("@main", "@v2", "tool", "@v2"),
        ("ffmpeg >=6", "ffmpeg >=7", "ffmpeg", "conda's ffmpeg >=7"),
        ("dropout", "alibi", "flash-attn", "[build.flash-attn]"),
        ("550.54", "535", None, 'driver = "535"'),
        ("A100", "L4", None, "sm_89"),
        ("as-of = 2025-02-27", "", None, "no as-of"),
    ],
)
def test_a_changed_spec_says_what_changed(old, new, package, words):
    (finding,) = staleness(sample_spec(SPEC.replace(old, new)), LOCK)
    assert (finding.package, finding.file) == (package, "envs/sample/env.toml")
    assert words in render(finding).message


def test_a_local_project_counts_by_its_requirements(tmp_path):
    setup = "from setuptools import setup\nsetup(name='trainer', version='1', install_requires={})"
    project = write_files(tmp_path / "envs/sample/trainer", {"setup.py": setup.format(["helper", "torch"])})
    spec = sample_spec(SPEC.replace('"flash-attn", ', '"flash-attn", "-e ./trainer", '))
    lock = parse_lock(render_lock(replace(LOCK, inputs=inputs_of(spec))))
    write_files(project, {"setup.py": "# tidied\n" + setup.format(["torch", "Helper"]), "new.py": ""})
    assert staleness(spec, lock) == []
    write_files(project, {"setup.py": setup.format(["helper", "torch>=2.6"])})
    assert [(one.package, one.file) for one in staleness(spec, lock)] == [("torch", "envs/sample/trainer")]


@settings(max_examples=150)
@given(st.integers(0, len(TEXT)), st.integers(0, 30), st.text('"[]{}=#\n\\.,-/ 01ax', max_size=4))
def test_damage_is_refused_or_seen_or_harmless(start, length, insert):
    try:
        lock = parse_lock(TEXT[:start] + insert + TEXT[start + length :])
    except BadInput:
        return
    assert staleness(READ_SPEC, lock) or lock == LOCK


def places(table):
    for key, item in table.items() if isinstance(table, dict) else enumerate(table):
        yield table, key
        yield from places(item) if isinstance(item, dict | list) else ()


def test_any_value_in_any_place_is_refused_or_can_be_checked(session):
    """Sealed anew, as a stranger could, so that the readers behind the seals are reached too."""
    chance = random.Random(0)
    for _ in range(200):
        document = tomli.loads(TEXT)
        table, key = chance.choice(list(places(document)))
        table[key] = chance.choice(["", "x", "1", "index", "git", -1, 10**30, True, [], ["x"], [[]], {}, {"a": {}}])
        if chance.random() < 0.3:
            del table[key]
        try:
            lock = parse_lock(render_lock(parse_lock(toml_text.section((), document))))
        except BadInput as error:
            assert error.problems[0].file == "lockgen.lock"
            continue
        audit(lock.pick().stack, lock.pick().target, session.catalogue)
        if not staleness(READ_SPEC, lock):
            assert select(session, lock.pick(), Path()).items.keys() == lock.pick().stack.keys()


def test_a_failed_rename_puts_the_old_files_back(tmp_path, monkeypatch):
    write_files(tmp_path, {"a": "old a", "c": "old c", "d": "old d"})
    rename = Path.replace

    def failing(source, target):
        if source.name == ".d.lockgen-new":
            raise OSError(28, os.strerror(28))
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(Undecided, match="No space left"):
        replace_together(tmp_path, {"a": "new", "b": "new", "c": None, "d": "new"})
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a": "old a", "c": "old c", "d": "old d"}


def test_writing_follows_no_link_to_an_unknown_file_and_leaves_equal_files_alone(tmp_path):
    folder = write_files(tmp_path / "env", {"same": "text", "../outside": "kept"})
    (folder / ".linked.lockgen-new").symlink_to(tmp_path / "outside")
    (folder / "linked").symlink_to(tmp_path / "absent")
    before = (folder / "same").stat().st_ino
    replace_together(folder, {"same": "text", "linked": "new"})
    assert (tmp_path / "outside").read_text() == "kept" and not (tmp_path / "absent").exists()
    assert (sorted(os.listdir(folder)), (folder / "same").stat().st_ino) == (["linked", "same"], before)


LAPTOP = replace(
    DEFAULT,
    target=replace(DEFAULT.target, gpus=()),
    stack=DEFAULT.stack.without("flash-attn"),
    roots=("helper", "tool"),
    dependencies={"helper": (), "tool": (), "torch": ("helper",)},
    recipes={"tool": DEFAULT.recipes["tool"]},
)
SEVERAL = replace(LOCK, resolutions={"laptop": LAPTOP, "default": DEFAULT, "conda": DEFAULT})
DEFAULT_PART, _, LAPTOP_PART = render_lock(SEVERAL).partition("[targets.laptop]")
SPEC_OF_SEVERAL = replace(
    READ_SPEC, targets={"laptop": NamedTarget(LAPTOP.target), "conda": NamedTarget(DEFAULT.target)}
)


def test_several_resolutions_are_format_2_and_survive_a_round_trip():
    text = render_lock(SEVERAL)
    assert (tomli.loads(TEXT)["format"], tomli.loads(text)["format"]) == (1, 2)
    assert TEXT[TEXT.index("[target]") :] in text
    read = parse_lock(text)
    assert (read, read.edits, render_lock(read)) == (SEVERAL, (), text)
    assert staleness(SPEC_OF_SEVERAL, read) == []
    assert lock_digest(read) == lock_digest(SEVERAL) != lock_digest(LOCK)
    with pytest.raises(BadInput, match="unknown key"):
        parse_lock(text.replace("format = 2", "format = 1"))


@pytest.mark.parametrize(
    ("old", "new", "package"),
    [
        ('version = "1.2"', 'version = "1.3"', "helper"),
        (DEFAULT.conda[0].md5, "0" * 32, "ffmpeg"),
        ("12.4.131", "12.4.99", "cuda-nvcc"),
        ('python = "3.11"', 'python = "3.12"', None),
        ('roots = ["helper", ', "roots = [", None),
    ],
)
def test_an_edit_of_a_further_resolution_is_seen_and_named(old, new, package):
    text = f"{DEFAULT_PART}[targets.laptop]{LAPTOP_PART.replace(old, new, 1)}"
    lock = parse_lock(text)
    problem, *_ = inconsistencies(lock, READ_SPEC.folder)
    assert problem.package == package and problem.line > DEFAULT_PART.count("\n")
    assert "target laptop" in render(problem).message
    assert without_edits(lock) == DEFAULT


def test_a_removed_resolution_is_seen():
    assert [(edit.target, edit.change) for edit in parse_lock(DEFAULT_PART).edits] == [("laptop", "removed")]


def test_check_audits_every_resolution(session, tmp_path):
    old_driver = replace(LAPTOP, target=replace(DEFAULT.target, driver=type(DEFAULT.target.python)("450")))
    for resolution, table, expected in ((DEFAULT, "", 0), (old_driver, 'driver = "450"', 1)):
        spec = f"{SPEC}\n[targets.other]\n{table}"
        text = render_lock(replace(LOCK, resolutions={"default": DEFAULT, "other": resolution}))
        report = check_locks(session, write_files(tmp_path / "env", {"env.toml": spec, "lockgen.lock": text}))
        assert report.status == expected
    assert any(one.code == Code.DRIVER and "target other" in render(one).message for one in report.problems)
