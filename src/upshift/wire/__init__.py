"""One module per wire format. Nothing outside this package branches on the endpoint."""

from upshift.wire.base import Message, Reply, Request, Wire
from upshift.wire.chat import Chat
from upshift.wire.messages import Messages
from upshift.wire.responses import Responses

__all__ = ["WIRES", "Message", "Reply", "Request", "Wire", "wire_at"]

WIRES: dict[str, Wire] = {wire.endpoint: wire for wire in (Chat(), Responses(), Messages())}


def wire_at(path: str) -> Wire | None:
    """The format spoken at a URL path, whatever prefix it has."""
    return next((wire for wire in WIRES.values() if path.rstrip("/").endswith(wire.path)), None)
