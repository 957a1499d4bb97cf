"""What a reader must know before trusting a run's figures."""

from sqlalchemy import Connection, select

from orchestrator.plan.protocols.openai_realtime import OPENAI_REALTIME
from orchestrator.store.tables import calls


def caveats(connection: Connection, run_id: str) -> list[str]:
    realtime = select(calls.c.route).where(calls.c.run_id == run_id, calls.c.protocol == OPENAI_REALTIME)
    return [
        f"On the route {route}, talkover's client makes the cut when the server reports speech. "
        "Stop times show the server's detector and the network, not your own client."
        for route in sorted(connection.scalars(realtime.distinct()))
    ]
