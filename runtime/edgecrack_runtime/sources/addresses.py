"""A camera's address, as it may be shown. A mistyped one is shown too, in its error."""

import re

_SECRET_SETTING = re.compile(
    r"""(?i)((?:pass\w*|pwd?|pas|token|key|auth\w*|secret|jwt|(?<=[?&])p)\s*=\s*)"""
    r"""("[^"]*"|'[^']*'|[^&\s]*)"""
)
_CREDENTIALS = re.compile(r"(?<=:/)(/?)\S*(?=@)|[^\s=/:]*:(?!/)\S*(?=@)")


def without_secrets(address: str) -> str:
    # A password may hold `@`, or look like a setting. So each rule sees the whole address.
    spans = [found.span(2) for found in _SECRET_SETTING.finditer(address)]
    settings = _SECRET_SETTING.sub(lambda found: found[1] + "*" * len(found[2]), address)
    if alone := re.match(r"(?s)\s*\w+://(.*)@", address):  # Its password may hold a space.
        in_a_setting = "@" not in settings and re.match(r"\s*\w+://[^/:@]*(:\d+)?/", address)
        spans += [] if in_a_setting else [alone.span(1)]
    else:
        spans += [(max(f.start(), f.end(1)), f.end()) for f in _CREDENTIALS.finditer(address)]
    shown, done = "", 0
    for start, end in sorted(spans):
        shown += address[done:start] + "***" if start >= done else ""
        done = max(done, end)
    return shown + address[done:]
