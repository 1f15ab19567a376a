"""What a route can ask for among its parameters."""

from typing import Annotated

from fastapi import Depends, Path, Request

from monitor.config.server import ServerSettings
from monitor.daemon.calls import EngineCalls
from sinks.server.access import Access

MODEL = "/api/v1/models/{model:path}"
"""The prefix of a model's routes. A name may hold slashes."""


async def _calls(request: Request) -> EngineCalls:
    calls: EngineCalls = request.app.state.calls
    return calls


async def _settings(request: Request) -> ServerSettings:
    settings: ServerSettings = request.app.state.settings
    return settings


async def _access(request: Request) -> Access:
    access: Access = request.state.access
    return access


ModelName = Annotated[str, Path(description="The model's name in the config.")]
Calls = Annotated[EngineCalls, Depends(_calls)]
Settings = Annotated[ServerSettings, Depends(_settings)]
Caller = Annotated[Access, Depends(_access)]
"""For a route that names models elsewhere than in its path, and so has to check them itself."""
