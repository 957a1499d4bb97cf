"""Pipecat's protobuf frames and RTVI, from the client's side."""

from workers.protocols.pipecat.dialect import Pipecat

__all__ = ["Pipecat"]
