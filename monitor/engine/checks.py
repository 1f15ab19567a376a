"""What must hold of a config before the engine changes anything for it."""

from monitor.config.schema import Config
from monitor.engine.routes import subscriptions
from monitor.events.decoder import Decoder
from monitor.files.corpus import read_column


def check_runnable(config: Config) -> None:
    """Raises `InputError` if a model lacks a library, a file, a secret or the schema registry."""
    for settings in config.models.values():
        if settings.private_key:
            settings.private_key.reveal()
        for scorer in settings.scorers.values():
            if scorer.endpoint:
                from monitor.llm.endpoint import Endpoint

                Endpoint(scorer.endpoint)
        if settings.has_outcomes:
            task = settings.create_task()
            task.prepare()
            task.load_files(read_column)
    read_here = config.daemon_topics
    for topic, readers in subscriptions(config).items():
        if topic in read_here:
            Decoder(readers, config.schema_registry)
