"""Finding frames in a stream of bytes. The host uses this; it also defines what a board's kernel does."""

from spikelet_wire import frames


class Parser:
    """Bytes in, frames out, with no I/O. Whatever came before, a whole frame is always found."""

    def __init__(self, kinds: "tuple[int, ...]", max_bytes: int) -> None:
        self._kinds = kinds
        self._max_bytes = max_bytes
        self._held = bytearray()
        self._size = frames.HEAD_BYTES

    @property
    def needed(self) -> int:
        """How many more bytes a frame takes, at least: a read of that many cannot wait in vain."""
        return max(self._size, frames.ENVELOPE_BYTES) - len(self._held)

    def feed(self, data: bytes) -> "list[bytes]":
        """The frames that `data` completes. Their CRCs are not yet checked."""
        found = []
        held = self._held
        for byte in data:
            if byte < frames.MARK:
                self._reset()
            held.append(byte)
            if len(held) == frames.HEAD_BYTES:
                self._size = frames.ENVELOPE_BYTES + frames.number(bytes(held[1:]))
                if held[0] not in self._kinds or self._size > self._max_bytes:
                    self._reset()
            elif len(held) == self._size:
                found.append(bytes(held))
                self._reset()
        return found

    def _reset(self) -> None:
        self._held[:] = b""
        self._size = frames.HEAD_BYTES
