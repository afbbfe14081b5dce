"""Providers carry requests to a host. These three classes are upshift's public Python API."""

from upshift.providers.base import Call, Provider, Response

__all__ = ["Call", "Provider", "Response"]
