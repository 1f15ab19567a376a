import sys
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import click
import structlog

from monitor.cli.options import config_argument, until_stopped
from monitor.common.errors import InputError
from monitor.common.logs import configure_logs
from monitor.config.load import load_config
from monitor.config.schema import Config
from monitor.kafka.clients import open_producer
from monitor.kafka.sample import sample_topics

log = structlog.get_logger()
_KAFKA_SECONDS = 30


@click.command()
@config_argument
@click.option("--model", metavar="NAME", help="Needed if several models have a spark section.")
@click.option("--master", metavar="URL", help="As for spark-submit. By default, this machine's cores.")
def spark(config_path: Path, model: str | None, master: str | None) -> None:
    """Decode, join and summarise one model's events on Spark.

    `tidegauge run`, with the same CONFIG, merges the summaries and does the scoring, alerting and serving.
    """
    config = load_config(config_path)
    name = _choose_model(config, model)
    if find_spec("pyspark") is None:
        raise InputError("this needs the extra `spark`: install tidegauge[spark]")
    from monitor.spark.job import Job
    from monitor.spark.plan import Plan
    from monitor.spark.session import open_session
    from monitor.spark.source import source_options

    configure_logs(as_json=not sys.stderr.isatty())
    plan, settings = Plan(config, name), config.models[name].spark
    assert settings is not None
    kafka = config.require_kafka("spark")
    options = source_options(kafka, settings, plan.topics)
    found = sample_topics(kafka, [settings.summaries_topic, *plan.topics], 0, _KAFKA_SECONDS)
    if settings.summaries_topic not in found:
        raise InputError(
            f"the topic {settings.summaries_topic} does not exist; create it, with one partition"
        )
    for topic in set(plan.topics) - found.keys():
        log.warning("a topic does not exist yet", topic=topic)
    with (
        closing(open_producer(kafka)) as producer,
        open_session(name, settings, master) as session,
        until_stopped() as stop,
    ):
        job = Job(session, plan, options, producer)
        log.info("starting", model=name, master=session.sparkContext.master, checkpoint=settings.checkpoint)
        job.run(stop)
    log.info("stopped")


def _choose_model(config: Config, name: str | None) -> str:
    names = [each for each, settings in config.models.items() if settings.spark]
    if not names:
        raise InputError("no model has a spark section; give one its summaries_topic and checkpoint")
    if name in names or (name is None and len(names) == 1):
        return name or names[0]
    raise InputError(f"give --model with one of those that have a spark section: {', '.join(names)}")
