"""Scripted models that answer in the real wire formats, with no key and no network."""

from upshift.providers.sim.provider import SimProvider

__all__ = ["SimProvider"]
