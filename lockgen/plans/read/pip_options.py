"""The options of `pip install` and `uv pip install`."""

from collections.abc import Iterator, Mapping, Sequence

from lockgen.plans.replay_log import Unreadable
from lockgen.plans.words import Word, shown


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SHORT = {
    "w": "wheel-dir",
    "d": "dest",
    "r": "requirement",
    "c": "constraint",
    "e": "editable",
    "t": "target",
    "U": "upgrade",
    "I": "ignore-installed",
    "i": "index-url",
    "f": "find-links",
    "C": "config-settings",
    "P": "upgrade-package",
    "p": "python",
    "n": "no-cache-dir",
    "q": "quiet",
    "v": "verbose",
    "y": "yes",
    "h": "help",
    "b": "build-constraint",
}
_SYNONYMS = {
    "requirements": "requirement",
    "constraints": "constraint",
    "override": "overrides",
    "pypi-url": "index-url",
    "no-dependencies": "no-deps",
    "reinstall": "force-reinstall",
    "no-cache": "no-cache-dir",
    "default-index": "index-url",
    "config-setting": "config-settings",
    "default-timeout": "timeout",
}
_WITH_VALUE = _names("""
    requirement constraint editable target index-url extra-index-url find-links config-settings upgrade-package python
    upgrade-strategy no-binary only-binary reinstall-package no-build-isolation-package overrides prerelease
    torch-backend extra group root prefix src platform python-version implementation abi global-option install-option
    build-option progress-bar root-user-action report log proxy retries timeout exists-action trusted-host cert
    client-cert cache-dir use-feature use-deprecated keyring-provider resume-retries build-constraint
    build-constraints index-strategy link-mode refresh-package resolution exclude-newer python-platform color
    allow-insecure-host directory project config-file python-preference hash uploaded-prior-to excludes wheel-dir dest
""")
_FLAGS = _names("""
    upgrade ignore-installed no-cache-dir quiet verbose yes help no-deps pre force-reinstall no-build-isolation
    use-pep517 no-use-pep517 no-index dry-run user no-user ignore-requires-python check-build-dependencies
    break-system-packages compile no-compile no-warn-script-location no-warn-conflicts prefer-binary require-hashes
    no-clean debug isolated require-virtualenv no-input disable-pip-version-check no-color no-python-version-warning
    system all-extras refresh compile-bytecode no-progress offline native-tls no-config no-sources strict exact
    no-build verify-hashes no-verify-hashes no-python-downloads preview version no-verify managed-python
    no-managed-python system-certs
""")
_FROM_VARIABLES = {
    "pip": [
        "index-url",
        "extra-index-url",
        "find-links",
        "constraint",
        "cache-dir",
        "no-cache-dir",
        "no-deps",
        "upgrade",
        "pre",
        "only-binary",
        "no-binary",
        "use-pep517",
        "no-index",
        "force-reinstall",
        "no-build-isolation",
    ],
    "uv": [
        "index-url",
        "default-index",
        "index",
        "extra-index-url",
        "find-links",
        "constraint",
        "override",
        "cache-dir",
        "no-cache",
        "prerelease",
        "python",
        "no-build-isolation",
        "torch-backend",
        "index-strategy",
    ],
}
_FALSE = ("", "0", "false", "no", "off", "n", "f")

Option = tuple[str, Word]
"""Its long name, or "" for an operand, and its value; a flag's value is itself."""


def parse_options(words: Sequence[Word], tool: str) -> Iterator[Option]:
    rest = iter(words)
    for word in rest:
        text = word.text
        if text == "--":
            yield from (("", operand) for operand in rest)
        elif text.startswith("--"):
            name, equals, value = text[2:].partition("=")
            name = _full_name(name, word, tool)
            yield name, word if name in _FLAGS else word.saying(value) if equals else _value(word, rest)
        elif text.startswith("-") and len(text) > 1:
            for index, letter in enumerate(text[1:], 2):
                name = _full_name(_SHORT.get(letter, "?"), word, tool)
                if name in _WITH_VALUE:
                    yield name, word.saying(text[index:].removeprefix("=")) if text[index:] else _value(word, rest)
                    break
                yield name, word
        elif text.strip():
            yield "", word


def _value(option: Word, rest: Iterator[Word]) -> Word:
    if (value := next(rest, None)) is None:
        raise Unreadable(f"{shown(option.text)} needs a value", option.place)
    return value


def _full_name(name: str, word: Word, tool: str) -> str:
    if tool == "uv" and name == "index":
        return "extra-index-url"
    known = _WITH_VALUE | _FLAGS | _SYNONYMS.keys()
    # pip takes any unambiguous beginning of a name.
    matches = [name] if name in known else [each for each in known if each.startswith(name)]
    names = {_SYNONYMS.get(match, match) for match in matches}
    if len(names) > 1:
        names -= {"index-strategy", "no-build-isolation-package", "upgrade-package", "reinstall-package", "extra"}
    if len(names) != 1:
        raise Unreadable(f"{shown(word.text)} is not an option of {tool} that lockgen knows", word.place)
    return names.pop()


def configured_options(env: Mapping[str, str], config: Mapping[str, str], tool: str, at: Word) -> Iterator[Option]:
    """What `pip config set` and the installer's variables add before the command line."""
    for name in _FROM_VARIABLES[tool]:
        value = env.get(f"{tool}_{name}".upper().replace("-", "_"), config.get(name) if tool == "pip" else None)
        if value is None:
            continue
        name = _full_name(name, at, tool)
        if name not in _FLAGS:
            yield from ((name, at.saying(part)) for part in value.split())
            continue
        is_on = value.lower() not in _FALSE
        if tool == "pip" and name in ("no-cache-dir", "no-build-isolation"):
            # pip's own quirks: any value turns the cache off, and only a false one turns isolation off.
            is_on = bool(value) and (name == "no-cache-dir" or not is_on)
        if is_on:
            yield name, at
