"""Keeping the credentials in a URL out of everything that is printed or stored."""

import re
from urllib.parse import unquote

_USER = re.compile(r"(?<=://)\S*@")
_QUERY = re.compile(r"(://[^\s?]*\?)\S+")
_SECRET_KEY = r"(?:password|passwd|pwd|secret|token|api_?key|access_?key)\s*=\s*"
# As libpq, ODBC and JDBC write it. Without quotes, a value runs to the next key.
_SETTING = re.compile(
    rf"""(?i){_SECRET_KEY}('(?:\\.|[^'])*'|"[^"]*"|\{{[^}}]*\}}|.+?(?=[\s;&]\w+\s*=|$))"""
)
_ECHOED = re.compile(rf"(?i)({_SECRET_KEY})[^\s;&]+")


def redacted(text: str, url: str | None = None) -> str:
    """The text without any URL's user, password or query, nor those of `url` in another form.

    `url` may also be a connection string, such as `host=db password=secret`.
    """
    for value in _SETTING.findall(url or ""):
        text = re.sub(rf"(?i)({_SECRET_KEY}){re.escape(value)}", r"\1***", text)
        if len(inner := value.strip("'\"{}")) > 2:
            text = text.replace(inner, "***")
    user = (url or "").split("://", 1)[-1].rpartition("@")[0]
    password = user.partition(":")[2]
    # A parser splits a password with a bare `@` or `/`, and its errors then quote the pieces.
    pieces = [piece for piece in re.split(r"[@/:?#]", password) if len(piece) > 2]
    for secret in filter(None, [user and f"{user}@", password, unquote(password), *pieces]):
        text = text.replace(secret, "***@" if secret == f"{user}@" else "***")
    return _QUERY.sub(r"\1***", _USER.sub("***@", _ECHOED.sub(r"\1***", text)))


def first_line(error: BaseException, url: str | None = None) -> str:
    """An error's cause, fit to be shown."""
    return redacted(str(error).strip(), url).partition("\n")[0] or type(error).__name__
