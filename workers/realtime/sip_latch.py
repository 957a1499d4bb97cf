"""Where a SIP call's audio goes, and whose packets count as the agent's."""

from collections.abc import Callable

from workers.realtime.sip_sockets import Address

_SWITCH_AFTER_PACKETS = 3


class Latch:
    def __init__(self, on_first_from_elsewhere: Callable[[Address], None]) -> None:
        """The callback is given the address in the SDP, if the first audio comes from another."""
        self.named: Address | None = None
        self._source: Address | None = None
        self._ignored = 0
        self._on_first_from_elsewhere = on_first_from_elsewhere

    def aim(self, named: Address | None) -> None:
        if named != self.named:
            self.named, self._source = named, None

    def takes(self, source: Address, packet: bytes) -> bool:
        """From the address in the SDP or, until that sends, from one other at a time, as behind NAT."""
        named, current = self.named, self._source
        if not named:
            return False
        if source != current and source[:2] != named:
            self._ignored += 1
            is_taken = current and (current[:2] == named or self._ignored < _SWITCH_AFTER_PACKETS)
            if is_taken or not b"\x80" <= packet[:1] < b"\xc0":
                return False
            if not current:
                self._on_first_from_elsewhere(named)
        self._source, self._ignored = source, 0
        return True
