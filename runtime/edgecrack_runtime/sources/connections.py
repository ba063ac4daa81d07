"""The interface of one connection to a camera."""

from collections.abc import Iterator
from typing import Any, Protocol

from edgecrack_runtime.yuv import Picture

OPEN_TIMEOUT_S = 15.0
READ_TIMEOUT_S = 5.0


class ConnectionLostError(Exception):
    """Reconnecting may help. The message is a short cause, and never includes the address."""


class Connection(Protocol):
    """One thread calls `receive` and `close`. One other thread may call the other methods."""

    @property
    def nominal_fps(self) -> float: ...

    @property
    def decoder(self) -> str:
        """What decoded the latest picture."""

    def receive(self) -> Iterator[tuple[Any, bool]]:
        """Yield each packet, and whether it is a key frame. Ends with ConnectionLostError."""

    def decode(self, packet: Any) -> Any:
        """The decoded picture, or None if the packet gives no intact one."""

    def to_picture(self, picture: Any) -> Picture: ...

    def close(self) -> None: ...
