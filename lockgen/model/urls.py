"""Keeping credentials out of whatever lockgen prints or stores."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit, urlunsplit

MASK = "****"
SECRET_WORDS = "token|key|keyid|sig|signature|secret|pass|password|passwd|pwd|credentials?|auth|jwt|hmac|pat"
REFERENCE = r"\$\{?\w+\}?"
"""A variable's name is no secret."""

_LOGIN = re.compile(r"""(?<=://)(?:[^/\s]*|[^/\s:@\[]+:(?!\d+/)[^\s@:]*)@""")
_HARMLESS_LOGIN = re.compile(rf"([^:@]*:)?{REFERENCE}(:x-oauth-basic)?@")
_QUERY = re.compile(r"""(?<=\S)\?([^\s#?"']*)""")
_SECRET_PARAMETER = re.compile(rf"(?i)[\w-]*({SECRET_WORDS})=.+|(?!ref=|rev)[\w-]+=[\w%+/=~-]{{20,}}")
_CONDA_TOKEN = re.compile(r"(://[^/\s]+)/t/[\w-]+(?=/)")
_LABELLED = re.compile(
    r"""((?<![\w-])(?:--(?:\w+-)?(?:token|password|secret|key)[= ] *|wandb login +(?:--\w+ +)*"""
    r"""|(?:[A-Z\d_]*(?:TOKEN|SECRET|PASSWORD)|[A-Z\d_]+_KEY)(?:=|: +)|(?:-u|--user) +["']?[^\s:]+:(?!//)"""
    r"""|(?i:authorization|private-token|x-api-key): *(?:\w+ +)?|hf_(?=[A-Za-z\d]{30}))["']?)(?![$-])[^\s"']+"""
)


def without_credentials(url: str) -> str:
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    # Over ssh the user name selects the account and is no secret.
    user = f"{parts.username}@" if parts.username and parts.scheme.endswith("ssh") else ""
    return urlunsplit(parts._replace(netloc=user + host)) if "@" in parts.netloc else url


def redact(text: str) -> str:
    """Any text, with the credentials in its URLs masked, and what a flag, variable or header calls a secret."""
    if "://" in text:
        text = _LOGIN.sub(lambda login: login[0] if _is_harmless(login) else f"{MASK}@", text)
        text = _CONDA_TOKEN.sub(rf"\1/t/{MASK}", _QUERY.sub(_masked_query, text))
    return _LABELLED.sub(rf"\1{MASK}", text)


def git_urls(requirements: Iterable[str]) -> frozenset[str]:
    return frozenset(without_credentials(url) for text in requirements for url in re.findall(r"git\+\S+", text))


def host_of(url: str) -> str:
    """With the port, if one is given."""
    return urlsplit(url).netloc.rpartition("@")[2].lower()


def public_text(text: str) -> str:
    """Any text, fit to store: its URLs hold no login or token. An ssh user is no secret."""
    if "://" not in text:
        return text
    text = _LOGIN.sub(lambda login: re.sub(":.*", "@", login[0]) if _is_ssh(login) else "", text)
    return _QUERY.sub(_public_query, text)


def without_secrets(text: str) -> str:
    """As it was typed, with its references to variables, unless it holds a secret."""
    return text if redact(text) == text else public_text(text)


def _is_ssh(login: re.Match[str]) -> bool:
    return login.string.endswith("ssh://", 0, login.start())


def _is_harmless(login: re.Match[str]) -> bool:
    return (_is_ssh(login) and ":" not in login[0]) or login[0] == "git@" or bool(_HARMLESS_LOGIN.fullmatch(login[0]))


def _masked_query(query: re.Match[str]) -> str:
    pairs = query[1].split("&")
    hidden = (_SECRET_PARAMETER.fullmatch(pair) and not re.search(f"={REFERENCE}$", pair) for pair in pairs)
    return "?" + "&".join(
        f"{pair.partition('=')[0]}={MASK}" if hide else pair for pair, hide in zip(pairs, hidden, strict=True)
    )


def _public_query(query: re.Match[str]) -> str:
    kept = [pair for pair in query[1].split("&") if not _SECRET_PARAMETER.fullmatch(pair)]
    return "?" + "&".join(kept) if kept else ""
