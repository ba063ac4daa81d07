"""A camera's address, as it may be shown."""

import re

_CREDENTIALS = re.compile(r"(?<=://)\S*(?=@)")
_SECRET_SETTING = re.compile(
    r"""(?i)((?:pass\w*|pwd?|pas|token|key|auth\w*|secret|jwt)=)("[^"]*"|'[^']*'|[^&\s]*)"""
)


def without_secrets(address: str) -> str:
    if re.match(r"\s*\w+://", address):  # An address alone: its password may hold a space.
        address = re.sub(r"(?s)(?<=://).*(?=@)", "***", address)
    return _SECRET_SETTING.sub(r"\1***", _CREDENTIALS.sub("***", address))
