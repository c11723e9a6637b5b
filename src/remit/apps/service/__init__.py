"""The owner's process: the HTTP API, the console and MCP on one port, over one desk."""

from remit.apps.service.app import Service, open_service
from remit.apps.service.server import Address

__all__ = ["Address", "Service", "open_service"]
