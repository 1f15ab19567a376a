from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import click
import msgspec
import structlog
from rich.console import Console
from rich.progress import track

from monitor.cli.options import PATH, config_argument
from monitor.cli.posting import Line, Poster
from monitor.common.clock import read_clocks
from monitor.common.errors import InputError, ServiceError
from monitor.common.values import Side
from monitor.config.layout import Layout
from monitor.config.load import load_config
from monitor.config.schema import Config
from monitor.kafka.clients import open_producer
from monitor.kafka.interface import Outgoing, Undeliverable
from monitor.probing.perturbations import with_perturbations
from monitor.probing.run import Answer, ask_all, events, figures, figures_by_kind
from monitor.probing.suite import read_suite
from sinks.text import printable

log = structlog.get_logger()
_KAFKA_SECONDS = 20
_BATCH = 5_000


@click.command()
@config_argument
@click.argument("model")
@click.option("--suite", required=True, type=PATH, metavar="FILE", help="CSV, JSON Lines or Parquet.")
@click.option(
    "--url",
    metavar="URL",
    help="Post to the daemon at this address. With `kafka: null` the default is the config's `listen`.",
)
@click.option(
    "--output", type=PATH, metavar="FILE.jsonl", help="Add the answers to this file, and publish nothing."
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one JSON object.")
def probe(
    config_path: Path, model: str, suite: Path, url: str | None, output: Path | None, as_json: bool
) -> None:
    """Put a suite of prompts to a language model, and publish the answers as events.

    The model's `probe` section names the endpoint. The status is 1 if any prompt went unanswered.
    """
    if url and output:
        raise click.UsageError("Give --url or --output, not both.")
    config = load_config(config_path)
    if (settings := config.models.get(model)) is None:
        raise InputError(f"{config_path} has no model {model}")
    if settings.probe is None:
        raise InputError(
            f"models.{model} names no endpoint; add probe: {{endpoint: {{url: URL, model: NAME}}}}"
        )
    written = read_suite(suite, settings.files.encoding)
    prompts = list(with_perturbations(written, settings.probe.perturbations, settings.probe.seed))
    marked = sum(bool(each.right or each.wrong) for each in prompts) / len(prompts)
    if settings.has_outcomes and marked < 0.9 * settings.expected_coverage:
        advice = f"expected_coverage: {marked:.2g}" if marked else "outcomes_topic: null"
        log.warning(f"{marked:.0%} of the prompts have right or wrong answers, so set {advice}")
    with ExitStack() as stack:
        # Opened first, so that a wrong path or a missing token costs no requests.
        file = stack.enter_context(output.open("ab")) if output else None
        publisher = None if file else stack.enter_context(closing(_Publisher(config, model, url, suite)))
        console = Console(stderr=True)
        asking = ask_all(prompts, settings.probe)
        answers = list(
            track(
                asking,
                "Asking",
                len(prompts),
                console=console,
                transient=True,
                disable=not console.is_terminal,
            )
        )
        click.echo(_as_json(model, answers) if as_json else _as_table(answers))
        pairs = list(events(answers, model, read_clocks().wall))
        if file:
            file.writelines(msgspec.json.encode(first | (second or {})) + b"\n" for first, second in pairs)
            click.echo(f"Added {len(pairs):,} answers to {output}.", err=True)
        elif publisher and pairs:
            outcomes = [outcome for _, outcome in pairs if outcome and settings.has_outcomes]
            click.echo(publisher.publish([first for first, _ in pairs], outcomes), err=True)
    if errors := Counter(each.error for each in answers if each.error):
        cause = errors.most_common(1)[0][0]
        raise ServiceError(f"{errors.total():,} of {len(answers):,} prompts went unanswered: {cause}")


class _Publisher:
    def __init__(self, config: Config, model: str, url: str | None, suite: Path) -> None:
        self._model, self._settings = model, config.models[model]
        if Layout() != self._settings.predictions or Layout() != self._settings.outcomes:
            raise InputError(f"probe writes the default layout, and models.{model} reads another")
        self._poster = self._producer = None
        if url or config.kafka is None:
            if not (url or config.server.accept_events):
                raise InputError("there is nowhere to publish: set server.accept_events, or give --output")
            self._poster = Poster(config, url, {"predictions": suite, "outcomes": suite})
            self._poster.check_token(model)
        else:
            self._producer = open_producer(config.kafka)

    def publish(self, predictions: list[dict[str, Any]], outcomes: list[dict[str, Any]]) -> str:
        sides: dict[Side, list[dict[str, Any]]] = {"predictions": predictions, "outcomes": outcomes}
        lines = [
            Line(side, number, msgspec.json.encode(event), (self._model,), event["id"].encode())
            for side, each in sides.items()
            for number, event in enumerate(each, 1)
        ]
        if self._poster:
            self._poster.deliver(lines)
            if self._poster.nothing_was_usable:
                raise InputError("the monitor could use none of the events")
            return self._poster.summary()
        assert self._producer is not None
        topics = {
            "predictions": self._settings.predictions_topic,
            "outcomes": str(self._settings.outcomes_topic),
        }
        messages = [Outgoing(topics[line.side], line.value, line.key) for line in lines]
        try:
            for start in range(0, len(messages), _BATCH):
                self._producer.deliver(messages[start : start + _BATCH], _KAFKA_SECONDS)
        except Undeliverable as error:
            raise ServiceError(f"Kafka refused a message: {error}") from None
        return f"Sent {len(predictions):,} predictions and {len(outcomes):,} outcomes to Kafka."

    def close(self) -> None:
        if self._producer:
            self._producer.close()


def _served(answers: Sequence[Answer]) -> list[str]:
    return sorted({each.model for each in answers if each.model})


def _as_json(model: str, answers: Sequence[Answer]) -> bytes:
    whole = {"model": model, "answered_by": _served(answers), **figures(answers)}
    return msgspec.json.encode(whole | {"kinds": figures_by_kind(answers)})


def _as_table(answers: Sequence[Answer]) -> str:
    rows = [*figures_by_kind(answers).items(), ("all", figures(answers))]
    width = max(len(kind) for kind, _ in rows)
    lines = [f"{'kind':<{width}}  prompts  failed  accuracy  agreement"]
    for kind, each in rows:
        accuracy, agreement = (
            "-" if each[name] is None else f"{each[name]:.1%}" for name in ("accuracy", "agreement")
        )
        lines.append(
            f"{kind:<{width}}  {each['prompts']:>7,}  {each['failed']:>6,}  {accuracy:>8}  {agreement:>9}"
        )
    if served := _served(answers):
        lines.append(printable(f"Answered by {', '.join(served)}."))
    return "\n".join(lines)
