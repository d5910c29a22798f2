"""environment.yml, with the line of every entry."""

import re
from dataclasses import dataclass

import yaml

from lockgen.model.errors import BadInput
from lockgen.plans.masking import masked
from lockgen.plans.words import Place, Text, Word


@dataclass(frozen=True)
class CondaFile:
    name: str | None
    channels: tuple[str, ...]
    specs: tuple[Word, ...]
    pip: tuple[Word, ...]
    """The lines of the pip section, which conda hands to pip as one requirements file."""


def read_conda_file(text: Text) -> CondaFile:
    def bad(message: str, row: int) -> BadInput:
        return text.place_of(row).bad_input(message)

    def words(node: yaml.Node | None, what: str) -> list[Word]:
        for item in items(node, what):
            if not isinstance(item, yaml.ScalarNode):
                raise bad(f"each entry of {what} must be text", item.start_mark.line)
        return [word(item) for item in items(node, what) if item.value]

    def word(node: yaml.Node) -> Word:
        return Word(node.value.strip(), text.place_of(node.start_mark.line), node.value.strip())

    def items(node: yaml.Node | None, what: str) -> list[yaml.Node]:
        if node is None or node.value == "":
            return []
        if not isinstance(node, yaml.SequenceNode):
            raise bad(f"{what} must be a list", node.start_mark.line)
        return list(node.value)

    try:
        root = yaml.compose(text.content, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        raise bad(f"not valid YAML: {error.problem}", error.problem_mark.line if error.problem_mark else 0) from error
    except (yaml.YAMLError, RecursionError) as error:
        raise bad("not valid YAML", 0) from error
    keys = _keys(root)
    if "dependencies" not in keys:
        raise bad("not a conda environment file: it has no `dependencies`", 0)
    entries = items(keys["dependencies"], "dependencies")
    _check_keys(root, text)
    entries = [each for entry in entries for each in _selected(entry, text)]
    sections = dict.fromkeys(_keys(entry).get("pip") for entry in entries)
    name = keys.get("name")
    return CondaFile(
        name.value if isinstance(name, yaml.ScalarNode) else None,
        tuple(channel.text for channel in words(keys.get("channels"), "channels")),
        tuple(word(entry) for entry in entries if isinstance(entry, yaml.ScalarNode) and entry.value),
        tuple(line for section in sections for line in words(section, "pip")),
    )


def _check_keys(root: yaml.Node | None, text: Text) -> None:
    """conda would pass over these, and with them packages that were meant."""
    seen = set()
    for key in (key for key, _ in (root.value if root else ()) if isinstance(key, yaml.ScalarNode)):
        name, place = key.value.lower(), text.place_of(key.start_mark.line)
        if name == "pip":
            raise _misplaced("conda ignores a `pip` at the top", "make it an entry of dependencies: `- pip:`", place)
        if name in ("dependencies", "channels") and (name in seen or name != key.value):
            how = f"a second list of {name}" if name in seen else f"`{key.value}`"
            raise _misplaced(f"conda cannot use {how}", f"write one list, under `{name}:`", place)
        seen.add(name)


def _selected(entry: yaml.Node, text: Text) -> list[yaml.Node]:
    """The entry itself, or what micromamba's `sel(linux): NAME` stands for on Linux."""
    place = text.place_of(entry.start_mark.line)
    if isinstance(entry, yaml.SequenceNode):
        raise _misplaced("a list inside dependencies must stand under `- pip:`", "give each entry one dash", place)
    for key, value in _keys(entry).items():
        if re.fullmatch(r"sel\(\w+\)", key):
            return [value] if key in ("sel(linux)", "sel(unix)") else []
        if key != "pip":
            version = value.value if isinstance(value, yaml.ScalarNode) else ""
            meant = f"{key}{'=' * version[:1].isdigit()}{version}"
            fix = "write `- pip:`" if isinstance(value, yaml.SequenceNode) else f"write `- {masked(meant)[:80]}`"
            raise _misplaced(
                f"conda does not read `{masked(key)[:80]}:` as a package or as the pip section", fix, place
            )
    return [entry]


def _misplaced(message: str, fix: str, place: Place) -> BadInput:
    return BadInput(message, fix=fix, file=place.file, line=place.line)


def _keys(node: yaml.Node | None) -> dict[str, yaml.Node]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return {key.value: value for key, value in pairs if isinstance(key, yaml.ScalarNode)}
