"""Redacts the secrets in a camera's address, so that it can be printed and stored.

Cameras use any name for a secret, so everything is redacted unless it is known to be safe. That
includes a mistyped address, which an error message would otherwise quote.
"""

import re
from collections.abc import Iterator
from pathlib import Path

REDACTED = "***"

_ADDRESS = re.compile(
    r"""(?isx) \s*[a-z][\w+.-]+:[/\\]   # A scheme, which is longer than a drive's letter.
    | [^/\\]+:[^/\\]\S*@                # Credentials.
    | .*[?&;\s][\w.-]+= | .*\s!\s       # A query or a pipeline.
    | [\w-]+[.:][\w.:-]+[/\\].*=        # Settings in the path after a host.
    | .*(password|passwd|pwd|psw)="""
)
_SCHEME = re.compile(r"\s*[A-Za-z][\w+.-]*:/+")
_HOST = re.compile(r"(\[[\w:.%]*\]|[\w.-]*)(:\d{1,5}$|:)?")
_NAMED_VALUE = re.compile(r"[A-Za-z_][\w.-]{0,31}=(?=[^=])")
_TOKEN_IN_PATH = re.compile(r"[^\w.-]|[^\W_]{16}|.{24}")
"""A path segment that does not look like an ordinary name, such as a stream key or a signature."""

_PIPELINE = re.compile(r"(?s)\s*[\w-]+(!|\s.*[!=])")
_WORD = re.compile(r"""(?s)(?:\\.?|"(?:\\.?|[^"\\])*"?|'(?:\\.?|[^'\\])*'?|\s*=\s*|[^\s\\"'])+""")
"""A word of a GStreamer pipeline. A quote that is never closed extends to the end."""
_ELEMENTS = re.compile(r"[\w.!-]+")
_CAPS = re.compile(r"""["']?[a-z]+/[\w.+-]+(\(memory:\w+\))?""")
_SAFE_NAMES = (
    "device|sensor[-_]id|sensor[-_]mode|io-mode|width|height|framerate|format|pixel-aspect-ratio|"
    "flip-method|method|latency|protocols|port|is-live|do-timestamp|pattern|num-buffers|drop|"
    "drop-on-latency|max-buffers|max-size-buffers|leaky|sync|media|encoding-name|payload|clock-rate"
)
_SAFE_SETTINGS = re.compile(
    rf"""(,?\s*({_SAFE_NAMES})\s*=\s*(\(\w+\)\s*)?[\w/.+-]+)*["']?,?(![\w!-]*)?"""
)
_SETTING = re.compile(r"(?s)([\w:.-]+\s*=\s*)(.*)")


def redact(address: str) -> str:
    if _PIPELINE.match(address):
        return _redact_pipeline(address)
    if re.fullmatch(r"[^:@?=#]*|/dev/[\w/:.-]+", address):
        return address  # An index or a path.
    return _redact_url(address)


def is_url(path: str | Path) -> bool:
    """Whether a path is really a camera's address, given to the wrong option."""
    return bool(_ADDRESS.match(str(path))) and not Path(path).exists()


def redact_path(path: Path) -> str:
    return redact(str(path)) if is_url(path) else str(path)


def _redact_url(url: str) -> str:
    shown, done = "", 0
    for start, end in sorted(_secret_spans(url)):
        shown += url[done:start] + REDACTED if start > done or not shown else ""
        done = max(done, end)
    return shown + url[done:]


def _secret_spans(url: str) -> Iterator[tuple[int, int]]:
    """The spans to redact. A password may contain `@/?#=`, so each rule scans the whole URL."""
    start = scheme.end() if (scheme := _SCHEME.match(url)) else 0
    host = re.split("[/?#]", url[start:])[0]
    at = url.rfind("@")
    # After a bare host, an `@` that follows a `=` is part of that value.
    if at >= start and (re.search("[:@]", host) or "=" not in url[start:at]):
        yield start, at
    path_start = start + len(host)
    name_start = start + host.rfind("@") + 1
    # If the host was left out, the password is where the port would be.
    name = _HOST.match(url, name_start, path_start)
    if name and name.end() < path_start:
        yield name.end(), path_start

    query_start = path_start + len(re.split("[?#]", url[path_start:])[0])
    for segment in re.finditer("[^/]+", url[path_start:query_start]):
        segment_start = path_start + segment.start()
        if "=" in segment[0]:
            # Cameras separate settings by `&`, `_`, `;`, `/` or `?`. A value may contain these too,
            # so the rest of the URL is redacted.
            named = _NAMED_VALUE.match(url, segment_start)
            yield named.end() if named else segment_start, len(url)
        elif _TOKEN_IN_PATH.search(segment[0].rpartition("@")[2]):
            yield segment_start, path_start + segment.end()

    fragment_start = query_start + len(url[query_start:].partition("#")[0])
    for field in re.compile("[^&]+").finditer(url, query_start + 1, fragment_start):
        named = _NAMED_VALUE.match(url, field.start(), field.end())
        yield named.end() if named else field.start(), field.end()
    if fragment_start < len(url):
        yield fragment_start + 1, len(url)


def _redact_pipeline(pipeline: str) -> str:
    shown, starts_element = [], True
    for word in _WORD.findall(pipeline):
        if word == "!" or (starts_element and _ELEMENTS.fullmatch(word)):
            shown.append(word)
        elif starts_element and (caps := _CAPS.match(word)):
            is_safe = _SAFE_SETTINGS.fullmatch(word, caps.end())
            shown.append(word if is_safe else f"{caps[0]},{REDACTED}")
        else:
            shown.append(_redact_setting(word))
        starts_element = word == "!" or (word.endswith("!") and shown[-1] == word)
    return " ".join(shown)


def _redact_setting(word: str) -> str:
    if _SAFE_SETTINGS.fullmatch(word):
        return word
    if not (setting := _SETTING.fullmatch(word)) or not setting[2].strip("="):
        return REDACTED
    value = setting[2].strip("\"'")
    holds_url = re.match(r"(location|uri)\b", word) and _SCHEME.match(value)
    return setting[1] + (_redact_url(value) if holds_url else REDACTED)
