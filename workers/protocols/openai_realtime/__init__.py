"""OpenAI's Realtime API over WebSocket, from the client's side."""

from workers.protocols.openai_realtime.dialect import OpenAIRealtime

__all__ = ["OpenAIRealtime"]
