"""Output for scripts."""

import json
from typing import Any


def print_json(value: Any) -> None:
    """ASCII only, so that no control character reaches a terminal."""
    print(json.dumps(value, indent=2).replace("\x7f", "\\u007f"))
