"""Keeping the credentials in a URL out of everything that is printed or stored."""

import re
from urllib.parse import unquote

_USER = re.compile(r"(?<=://)\S*@")
_QUERY = re.compile(r"(://[^\s?]*\?)\S+")


def redacted(text: str, url: str | None = None) -> str:
    """The text without any URL's user, password or query, nor those of `url` in another form."""
    user = (url or "").split("://", 1)[-1].rpartition("@")[0]
    password = user.partition(":")[2]
    # A parser splits a password with a bare `@` or `/`, and its errors then quote the pieces.
    pieces = [piece for piece in re.split(r"[@/:?#]", password) if len(piece) > 2]
    for secret in filter(None, [user and f"{user}@", password, unquote(password), *pieces]):
        text = text.replace(secret, "***@" if secret == f"{user}@" else "***")
    return _QUERY.sub(r"\1***", _USER.sub("***@", text))


def first_line(error: BaseException, url: str | None = None) -> str:
    """An error's cause, fit to be shown."""
    return redacted(str(error).strip(), url).partition("\n")[0] or type(error).__name__
