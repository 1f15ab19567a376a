"""All that executors need to know of a model. It is sent to each of them once."""

import tempfile
from contextlib import closing
from functools import cached_property
from pathlib import Path

from monitor.common.clock import read_clocks
from monitor.common.errors import InputError
from monitor.config.schema import Config
from monitor.engine.opening import open_model
from monitor.engine.routes import subscriptions, topics_of
from monitor.events.decoder import Decoder
from monitor.spark.generations import Generations
from monitor.spark_merge.summariser import Summariser
from monitor.state.store import Store


class Plan:
    """Raises `InputError` if the reference or a layout cannot be used."""

    def __init__(self, config: Config, name: str) -> None:
        self.name, self.settings = name, config.models[name]
        self.generations = Generations(self.settings)
        self.topics = sorted({topic for _, topic in topics_of(self.settings)})
        self.dead_letter_topic = config.require_kafka("spark").dead_letter_topic
        self._registry = config.schema_registry
        # Other models' subscriptions tell their messages from this one's, as in the daemon.
        self._subscriptions = {
            topic: each for topic, each in subscriptions(config).items() if topic in self.topics
        }
        for each in self._subscriptions.values():
            Decoder(each, self._registry)
        with tempfile.TemporaryDirectory() as scratch, closing(Store(Path(scratch), durable=False)) as store:
            space = store.space("model")
            model = open_model(name, self.settings, space, lambda _: None, read_clocks().wall, backtest=False)
            if model.reference_problem:
                raise InputError(model.reference_problem)
            self.summariser = Summariser(model)

    @cached_property
    def decoders(self) -> dict[str, Decoder]:
        return {topic: Decoder(each, self._registry) for topic, each in self._subscriptions.items()}
