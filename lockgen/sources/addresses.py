"""Keeping credentials out of whatever lockgen prints or stores."""

import re
from urllib.parse import urlsplit, urlunsplit

_USERINFO = re.compile(r"(?<=://)(?!git@)[^/\s]*@")
_SECRET_PARAMETER = re.compile(r"(?i)([?&][\w-]*(?:token|key|sig|signature|secret|password|credential)=)[^&\s#]+")
_CONDA_TOKEN = re.compile(r"(://[^/\s]+)/t/[\w-]+(?=/)")


def without_credentials(url: str) -> str:
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    # Over ssh the user name selects the account and is no secret.
    user = f"{parts.username}@" if parts.username and parts.scheme.endswith("ssh") else ""
    return urlunsplit(parts._replace(netloc=user + host)) if "@" in parts.netloc else url


def redact(text: str) -> str:
    """Any text, with the credentials in its addresses masked."""
    if "://" not in text:
        return text
    text = _USERINFO.sub("****@", text)
    return _CONDA_TOKEN.sub(r"\1/t/****", _SECRET_PARAMETER.sub(r"\1****", text))


def host_of(url: str) -> str:
    """With the port, if one is given."""
    return urlsplit(url).netloc.rpartition("@")[2].lower()


def public_text(text: str) -> str:
    """Any text, fit to store: its addresses still work, but hold no login or token. An ssh user is no secret."""
    if "://" not in text:
        return text
    text = re.sub(r"(ssh://[^\s/:@]+):[^\s/]*@", r"\1@", text)
    text = re.sub(r"(?<!ssh)://[^\s/]*@", "://", text)
    return re.sub(r"(?<=\S)\?([^\s#?]*)", _without_secret_parameters, text)


def _without_secret_parameters(query: re.Match[str]) -> str:
    kept = [pair for pair in query[1].split("&") if not _SECRET_PARAMETER.match(f"?{pair}")]
    return "?" + "&".join(kept) if kept else ""
