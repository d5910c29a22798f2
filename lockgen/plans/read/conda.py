"""conda's requirements, and environment.yml with the line of every entry."""

import re
from dataclasses import dataclass

import yaml
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.catalogue.plan_rows import PlanFacts
from lockgen.model.errors import BadInput
from lockgen.model.versions import version_or_none
from lockgen.plans.masking import masked
from lockgen.plans.replay_log import Unreadable
from lockgen.plans.words import Text, Word, is_known, shown

_PACKAGE_FILE = re.compile(r"(?:.*/([^/]+)/[^/]+/|.*/)?([^/]+)-([^/-]+)-([^/-]+)\.(?:conda|tar\.bz2)(?:#\w+)?")


@dataclass(frozen=True)
class CondaSpec:
    word: Word
    name: str
    distribution: str
    versions: str
    """In conda's syntax. Empty for any."""
    build: str
    channel: str | None

    @property
    def version(self) -> Version | None:
        """The one that it names, as far as it spells it out."""
        return version_or_none(self.versions.removeprefix("==").removesuffix(".*"))

    def allows(self, version: Version) -> bool:
        import rattler

        return not self.versions or rattler.VersionSpec(self.versions).matches(rattler.Version(version.public))


def parse_spec(word: Word, facts: PlanFacts) -> CondaSpec:
    from rattler import MatchSpec
    from rattler.exceptions import InvalidMatchSpecError

    text = word.text.strip()
    if file := _PACKAGE_FILE.fullmatch(text[:1000]):
        text = f"{f'{file[1]}::' if file[1] else ''}{file[2]} =={file[3]} {file[4]}"
    if not is_known(text):
        # The versions of toolkits and system libraries have no bearing on torch.
        name = re.split(r"[=<> ]", text.rpartition("::")[2])[0]
        is_aside = facts.matches("conda-toolkit", name) or name.startswith(("cuda-", "lib", "gcc", "gxx", "cudnn"))
        text = name if is_aside else ""
    try:
        spec = MatchSpec(text)
    except InvalidMatchSpecError:
        raise Unreadable(f"cannot read {masked(shown(word.raw or word.text))} as a conda spec", word.place) from None
    name, versions = spec.name.normalized, (spec.version or "").removeprefix("*")
    distribution = canonicalize_name(facts.by_conda_name.get(name, name)).strip("-") or "unnamed"
    return CondaSpec(word, name, distribution, versions, spec.build or "", spec.channel.name if spec.channel else None)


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
    sections = dict.fromkeys(_keys(entry).get("pip") for entry in entries)
    name = keys.get("name")
    return CondaFile(
        name.value if isinstance(name, yaml.ScalarNode) else None,
        tuple(channel.text for channel in words(keys.get("channels"), "channels")),
        tuple(word(entry) for entry in entries if isinstance(entry, yaml.ScalarNode) and entry.value),
        tuple(line for section in sections for line in words(section, "pip")),
    )


def _keys(node: yaml.Node | None) -> dict[str, yaml.Node]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return {key.value: value for key, value in pairs if isinstance(key, yaml.ScalarNode)}
