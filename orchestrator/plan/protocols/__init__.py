"""What each protocol can do, as far as planning needs to know."""

from orchestrator.plan.protocols import (
    carriers,
    hosted,
    mrcp,
    openai_realtime,
    pcm,
    pipecat,
    sip,
    text,
    webrtc,
)
from orchestrator.plan.protocols.base import AnyProtocol

PROTOCOLS: dict[str, AnyProtocol] = {
    name: protocol
    for family in (carriers, pipecat, openai_realtime, hosted, pcm, sip, mrcp, webrtc, text)
    for name, protocol in family.PROTOCOLS.items()
}
