"""What the engine stores beside its models."""

import secrets

import msgspec

from monitor.state.store import Store

_STATE = b"state"


class EngineState(msgspec.Struct):
    models: list[str] = []
    """Every model that has state, configured or not."""
    ignored: dict[str, int] = {}
    unattributed_rejects: dict[str, int] = {}
    private_key: bytes = msgspec.field(default_factory=lambda: secrets.token_bytes(32))

    def save(self, store: Store) -> None:
        store.space("engine").save(_STATE, self)


def load_engine_state(store: Store) -> EngineState:
    return store.space("engine").load(_STATE, EngineState) or EngineState()
