"""`tidegauge check`: how a config's references and topics would be read."""

import time
from collections import Counter, defaultdict
from pathlib import Path

import click

from monitor.checking.disk import STORE_BYTES
from monitor.checking.endpoints import check_endpoints
from monitor.checking.findings import CheckOutput, as_count, as_seen, as_size
from monitor.checking.model import ModelCheck
from monitor.checking.posting import check_posting
from monitor.common.errors import InputError, ServiceError
from monitor.config.load import load_config
from monitor.engine.routes import subscriptions
from monitor.events.batch import Decoded, Reject
from monitor.events.decoder import Decoder
from monitor.kafka.sample import TopicSample, sample_topics
from sinks.text import printable

_SAMPLED_MESSAGES = 1000


@click.command()
@click.argument("path", metavar="CONFIG", type=click.Path(path_type=Path))
@click.option("--offline", is_flag=True, help="Check the config and the references, without Kafka.")
@click.option("--timeout", default=8.0, show_default=True, type=click.FloatRange(1, 600), metavar="SECONDS",
              help="How long to wait for Kafka.")  # fmt: skip
def check(path: Path, offline: bool, timeout: float) -> None:
    """Validate a config, and show how its references and topics would be read."""
    config = load_config(path)
    readers = subscriptions(config) if config.kafka else {}
    decoders = {topic: Decoder(each, config.schema_registry) for topic, each in readers.items()}
    report = CheckOutput()
    if config.server.accept_events:
        check_posting(report, config)
    topics: dict[str, tuple[TopicSample, Decoded]] = {}
    outage = None
    try:
        if config.kafka and not offline:
            samples = sample_topics(config.kafka, config.topics, _SAMPLED_MESSAGES, timeout)
            for topic, decoder in decoders.items():
                report.heading(f"topic {topic}")
                if sample := samples.get(topic):
                    topics[topic] = sample, decoder.decode(sample.records, time.time_ns() // 1000)
                    _check_topic(report, *topics[topic])
                elif config.server.accept_events:
                    report.fact(
                        "absent", "it does not exist, or may not be read; only posted events would count"
                    )
                else:
                    report.warning("it does not exist, or may not be read; `run` would wait for it")
    except ServiceError as error:
        outage = error
    estimates = []
    for name, settings in config.models.items():
        report.heading(f"model {name} ({settings.task})")
        model = ModelCheck(report, name, settings, topics)
        model.run()
        estimates += [model.disk_bytes] if model.disk_bytes else []
        check_endpoints(report, settings)
    if estimates:
        report.heading(f"state_dir {config.state_dir}")
        size = as_size(sum(estimates) + STORE_BYTES)
        which = as_count(len(estimates), "model")
        which += f" of {len(config.models)}" * (len(estimates) < len(config.models))
        report.fact("disk", f"about {size} for {which} and the store's own files; keep as much again free")
    if report.errors:
        unsampled = [f"the topics were not checked: {outage}"] if outage else []
        raise InputError("\n".join(map(printable, report.errors + unsampled)))
    if outage:
        raise outage
    report.heading(
        f"{path} is valid" + f", with {as_count(report.warnings, 'warning')}" * bool(report.warnings)
    )


def _check_topic(report: CheckOutput, sample: TopicSample, decoded: Decoded) -> None:
    records, events = sample.records, sum(map(len, decoded.events.values()))
    report.fact(
        "holds", f"about {as_count(sample.retained, 'message')} in {as_count(sample.partitions, 'partition')}"
    )
    if not any(records.values):
        report.warning("there is no message to read yet")
        return
    counts = f"{events:,} read, {len(decoded.rejects):,} rejected, {decoded.ignored:,} ignored"
    report.fact("sampled", f"the newest {len(records):,}: {counts}")
    by_cause: dict[tuple[str, str], list[Reject]] = defaultdict(list)
    for reject in decoded.rejects:
        by_cause[reject.model, reject.reason].append(reject)
    rejected = Counter(reject.model for reject in decoded.rejects)
    for (model, reason), rejects in by_cause.items():
        read = sum(len(each) for (name, _), each in decoded.events.items() if model in (name, ""))
        text = f"{len(rejects):,} rejected{f' for {model}' * bool(model)} as {reason}: {rejects[-1].detail}"
        report.fault(text, rejected[model], rejected[model] + read + decoded.ignored * (not model))
        report.fact("", as_seen(records, rejects[-1].record))
    if decoded.ignored and not events and not decoded.rejects:
        report.error("every message is ignored: it names a model that is not configured, or fails `where`")
        report.fact("", as_seen(records, max(row for row, value in enumerate(records.values) if value)))
