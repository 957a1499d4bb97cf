"""What each protocol can do, as far as planning needs to know."""

from dataclasses import dataclass

from orchestrator.plan.problems import refusal


@dataclass(frozen=True)
class Protocol:
    wire_codec: str
    rate_hz: int
    schemes: tuple[str, ...]
    max_parameter_chars: int
    """Of a parameter's name and value together."""

    def check_parameter(self, chars: int, field: str) -> None:
        if chars > self.max_parameter_chars:
            cause = (
                f"name and value come to {chars} characters; the protocol takes {self.max_parameter_chars}"
            )
            raise refusal(field, cause, "shorten it, or split it over several parameters")


PROTOCOLS = {
    "twilio": Protocol(wire_codec="g711-ulaw", rate_hz=8000, schemes=("ws", "wss"), max_parameter_chars=499),
}
