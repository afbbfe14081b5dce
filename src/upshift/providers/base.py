"""The interface behind which every provider stands, the built-in ones too."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar


@dataclass(frozen=True, slots=True)
class Call:
    """One request, ready to send, and the episode that it belongs to."""

    endpoint: str
    """`chat_completions`, `responses` or `messages`."""
    body: dict[str, Any]
    """To be sent as it is, and not changed."""
    headers: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] = field(default_factory=dict)
    case_id: str = ""
    rep: int = 1
    seed: int = 0
    """The same for a rep each time that it is run, and different in runs that must be independent."""
    script: Any = None
    """The case's `sim` block. Only the built-in simulator reads it."""


@dataclass(frozen=True, slots=True)
class Response:
    """What came back, whatever the status."""

    status: int
    body: Any
    """Parsed JSON; or the text, of an event stream or of a body that is not JSON."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """With lower-case names."""


class Provider(ABC):
    """Carries requests to a host. upshift builds them, reads the replies, retries and records.

    Register a subclass under the entry-point group `upshift.providers`.
    """

    endpoints: ClassVar[tuple[str, ...]]
    """The wire formats that the host speaks. The first is used when the agent's own is not among them."""
    simulated: ClassVar[bool] = False
    has_flex: ClassVar[bool] = False
    """Whether `--flex` means anything here."""

    def __init__(self, base_url: str | None = None) -> None:
        self.base_url = base_url
        """Where requests go. It is recorded, without any password."""
        self.secrets: Sequence[str] = ()
        """Values to remove from errors before they are shown or recorded."""

    def prepare(self) -> None:  # noqa: B027
        """Called before each attempt is timed. Do slow set-up here, once, such as loading an SDK."""

    @abstractmethod
    async def send(self, call: Call) -> Response:
        """Make one attempt. Raise `ConnectionError` or `TimeoutError` if no reply came."""

    def environment(self) -> dict[str, str]:
        """The variables with which a native runner reaches this host. It inherits no others of the kind."""
        return {}

    async def close(self) -> None:  # noqa: B027
        """Release connections."""
