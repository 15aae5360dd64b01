"""Hides secrets. Results, errors, events, logs and the `diagnose` archive all pass through this module.

Every pattern is bounded or anchored, so that the time taken grows only with the length of the text.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import islice
from typing import Any
from urllib.parse import unquote

MASK = "(hidden)"
# A shorter secret would turn up by chance in ordinary words and numbers.
SHORTEST_KNOWN = 4

Replace = Callable[[str], str]

_SECRET_WORD = re.compile(
    r"passw|passphrase|secret|token|credential|keydata|(api|access|private|auth|certificate|encryption)key"
)
# A name that ends in one of these is about a secret, and holds none, as in `token-auth-file`.
_ABOUT_A_SECRET = {"file", "path", "dir", "name", "ref", "ttl", "expiration"}
# Under a secret's key these keys are masked too, but their values may be shown elsewhere.
_BESIDE_A_SECRET = {"name", "namespace", "host", "port"}
_NO_SECRET = {"", "true", "false", "null", '""', "''"}
_LONGEST_NAME = 100

_NAME = r"(?:password|passwd|secret|token|credentials?|api[_-]?key|access[_-]?key|key-data|certificate-key)"
_IN_QUERY = r"(?:token|secret|passw|signature|(?<![a-z])sig|key|credential)"
_QUOTED = r"""\\?"[^"\n]{0,4000}"|'[^'\n]{0,4000}'"""
_KEY_END = r"END [A-Z ]{0,20}PRIVATE KEY-----"
# In each rule the first group stays, and the second is the secret.
_RULES = (
    # A log may begin or end in the middle of a private key. Such a part of a key is hidden too.
    rf"()(-----BEGIN [A-Z ]{{0,20}}PRIVATE KEY-----(?:[\s\S]{{0,16000}}?{_KEY_END}|[\s\S]{{0,16000}}))",
    rf"(\A)([\s\S]{{0,16000}}?-----{_KEY_END})",
    r"()(?<![\w-])(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    r"(\b(?:bearer|authorization: basic) )(?=[a-z]{0,20}(?-i:[^a-z\s]))([\w.~+/=-]{8,})",
    rf"([?&](?=[\w.-]{{1,80}}=)(?=[\w.-]{{0,80}}?{_IN_QUERY})[\w.-]+(?<!file)(?<!path)=)([^&\s\"']+)",
    rf"({_NAME}=)({_QUOTED}|[^\s,;&\"']+)",
)
# These would also match a VM's name or a key of a document, so they apply only to messages and logs.
_PROSE_RULES = (
    r"(?-i:()(?<![\w.-])([a-z0-9]{6}\.[a-z0-9]{16})(?![\w-]|\.\w))",  # This is a bootstrap token.
    rf"({_NAME}[\"']?,?\s{{1,40}}[\"']?value[\"']?: ?)([^\n]+)",
    # After "token: ", a word is a secret only if it ends the phrase, unlike "No token: connection refused".
    rf"({_NAME}(?:\\?[\"'])?: ?)({_QUOTED}|(?<! )[^\s,;\"']+|[^\s,;}}]{{1,4000}}(?=[,;}}]|\r?\n|\Z))",
)
_PATTERNS = {
    prose: [re.compile(rule, re.IGNORECASE) for rule in (*_RULES, *(_PROSE_RULES if prose else ()))]
    for prose in (False, True)
}
_BASE64_PEM = re.compile(r"LS0tLS1CRUdJTi[A-Za-z0-9+/]{30,}=*")
_WORD_WITH_AT = re.compile(r"""(?<![^\s"<>])[^\s"<>@]*@[^\s"<>]*""")
_SCHEME = re.compile(r"[A-Za-z][\w+.-]{0,30}://")
_NEXT_URL = re.compile(rf"(?<=[,;|])(?={_SCHEME.pattern})")
# In a document the end of each value is known, so the password in a URL may hold spaces and quotes too.
_LOGIN_IN_VALUE = re.compile(r"(://[^/:@]{0,200}:)([^/\n]{1,500})(?=@)")
_SERVER = re.compile(r"[\w-]+(\.[\w-]+){2,}:\d{1,5}")
_HOST = re.compile(r"([\w.-]+:\d{1,5}|\[[\w:.]+\]|\d+(\.\d+){3}|[\w.-]+\.[A-Za-z]{2,})(?![\w.-])")


def scrub(text: str, known: Iterable[str] = (), *, prose: bool = True) -> str:
    """Hide the `known` secrets in a text, and everything that looks like a secret.

    Pass `prose=False` for a command's result, where the broader rules for messages would hide ordinary names.
    """
    for secret in sorted({form for each in known for form in _forms(each)}, key=len, reverse=True):
        if secret in text and secret not in MASK:
            # A password such as `admin` is also a part of innocent names and paths.
            edge = r"[\w/-]" if re.fullmatch("[a-z]{1,12}", secret) else "[A-Za-z0-9]"
            text = re.sub(rf"(?<!{edge}){re.escape(secret)}(?!{edge})", MASK, text)
    return _in_text(text, lambda _: MASK, prose)


def _forms(secret: str) -> list[str]:
    """List the forms in which a secret may turn up.

    These are the secret as typed, the secret with its percent-escapes decoded, and what remains after an
    earlier pass has masked only its start, up to a space, a quote or a separator.
    """
    if len(secret) < SHORTEST_KNOWN:
        return []
    ends = islice(re.finditer(r"""[\s,;&"']""", secret), 3)
    return [secret, unquote(secret), *(MASK + secret[end.start() :] for end in ends)]


def scrub_typed(text: str) -> str:
    """Hide secrets in a value that was refused. It may be a malformed URL, so all before an `@` is hidden."""
    head, at, host = text.rpartition("@")
    if ":" in head:
        text = (scheme[0] if (scheme := _SCHEME.match(head)) else "") + MASK + at + host
    return MASK if "PRIVATE KEY" in text else scrub(text)


def masked(value: Any, name: object = "", *, by_name: bool = True) -> Any:
    """Copy a document, or the value of the key `name`, with its secrets hidden.

    With `by_name`, a value is also hidden because its key has a name such as `password`.
    """
    return _in_value(value, lambda _: MASK, by_name and is_secret_name(name, value), by_name)


def secrets_in(value: Any) -> set[str]:
    """Collect the secrets in a document, so that `scrub` can hide them wherever else they turn up."""
    found: set[str] = set()

    def note(secret: str) -> str:
        found.add(secret)
        return secret

    _in_value(value, note, False, True, _BESIDE_A_SECRET)
    return found


def is_secret_name(name: object, value: object = "") -> bool:
    """Tell whether a key's name marks its value as a secret.

    A key such as `credentialsFile` usually holds a path, but counts if `value` looks like a file's content.
    """
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name)[-_LONGEST_NAME:])]
    is_content = isinstance(value, str) and re.search(r"[\s=]", value)
    if not words or (words[-1] in _ABOUT_A_SECRET and not is_content):
        return False
    return words[-1] in ("pass", "pwd") or bool(_SECRET_WORD.search("".join(words)))


def _in_value(value: Any, replace: Replace, secret: bool, by_name: bool, public: Collection[str] = ()) -> Any:
    """Copy a document, passing each secret through `replace`. `secret` says that an enclosing key is one."""
    if isinstance(value, Mapping):

        def is_secret(key: object) -> bool:
            # In `{name: DB_PASSWORD, value: ...}`, as in a container's environment, `name` tells what it is.
            return by_name and is_secret_name(value.get("name", "") if key == "value" else key, value[key])

        return {
            _in_text(key, replace, False) if isinstance(key, str) else key: _in_value(
                item, replace, (secret and key not in public) or is_secret(key), by_name, public
            )
            for key, item in value.items()
        }
    if type(value) in (list, tuple):
        return type(value)(_in_value(item, replace, secret, by_name, public) for item in value)
    if secret and isinstance(value, str | int | float) and str(value).lower() not in _NO_SECRET:
        return replace(str(value))
    if not isinstance(value, str):
        return value
    if "PRIVATE KEY" in value:
        return replace(value)
    if by_name:
        value = _LOGIN_IN_VALUE.sub(lambda match: match[1] + replace(match[2]), value)
    return _in_text(value, replace, by_name)


def _in_text(text: str, replace: Replace, prose: bool) -> str:
    """Pass each secret that the patterns find in a text through `replace`."""

    def rest(match: re.Match[str]) -> str:
        quote = match[2][0] if match[2][0] in "\"'" and match[2][1:].endswith(match[2][0]) else ""
        secret = match[2].removeprefix(quote).removesuffix(quote)
        return match[0] if secret.lower() in _NO_SECRET else match[1] + quote + replace(secret) + quote

    def key(match: re.Match[str]) -> str:
        digits = match[0].rstrip("=")
        pem = base64.b64decode(digits[: len(digits) // 4 * 4])
        return replace(match[0]) if b"PRIVATE KEY" in pem else match[0]

    def logins(word: re.Match[str]) -> str:
        return "".join(_in_login(url, replace) for url in _NEXT_URL.split(word[0]))

    if "@" in text:
        text = _WORD_WITH_AT.sub(logins, text)
    text = _BASE64_PEM.sub(key, text)
    for pattern in _PATTERNS[prose]:
        text = pattern.sub(rest, text)
    return text


def _in_login(word: str, replace: Replace) -> str:
    """Replace the password or token in a URL.

    People type `@` in a user's name and `/` in a password, so the login may reach as far as the last `@`.
    """
    before, scheme, rest = word.partition("://") if "://" in word else ("", "", word)
    login, at, host = rest.rpartition("@")
    if not at:
        return word
    authority = re.split(r"[/?#]", rest, maxsplit=1)[0]
    if not _HOST.match(host) or (scheme and (":" not in authority or _SERVER.fullmatch(authority))):
        # This `@` may be in a path, as in `chart@sha256:...` and `package@1.0/crds.yml`.
        if scheme and "@" in authority:
            login = authority.rpartition("@")[0]
            host = rest[len(login) + 1 :]
        elif not scheme or ":" not in authority or authority.rpartition(":")[2].isdecimal():
            return word
    user, colon, password = login.partition(":")
    if password:
        return f"{before}{scheme}{user}:{replace(password)}@{host}"
    # In a web URL, a token often stands in place of the user's name. The user of an SSH address is no secret.
    if user and before.lower().endswith(("http", "https", "oci")):
        return f"{before}{scheme}{replace(user)}{colon}@{host}"
    return word
