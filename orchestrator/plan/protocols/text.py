from orchestrator.plan.protocols.base import AnyProtocol

PROTOCOLS: dict[str, AnyProtocol] = {}
