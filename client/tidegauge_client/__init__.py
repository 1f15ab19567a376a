"""Logs a model's predictions and outcomes to tidegauge, without slowing or breaking the service."""

from tidegauge_client._client import Client
from tidegauge_client._queue import Stats

__all__ = ["Client", "Stats"]
