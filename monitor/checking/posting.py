"""Checking that events can be posted to every model."""

from ipaddress import ip_address

from monitor.checking.findings import CheckOutput, as_list
from monitor.common.errors import InputError
from monitor.common.extras import OTLP_ADVICE, has_otlp
from monitor.config.schema import Config
from sinks.server.access import Access


def check_posting(report: CheckOutput, config: Config) -> None:
    server, (host, port) = config.server, config.listen
    report.heading("events over HTTP" + ", without Kafka" * (config.kafka is None))
    report.fact("post to", f"/api/v1/models/MODEL/predictions and /outcomes, at {host} port {port}")
    presets = {
        layout.preset for each in config.models.values() for layout in (each.predictions, each.outcomes)
    }
    if "opentelemetry" in presets:
        report.fact("", "OTLP exporters post to /v1/traces and /v1/logs")
        if not has_otlp():
            report.warning(OTLP_ADVICE)
    if _is_loopback(host):
        report.fact("", "only this machine can reach that address; set `listen` to change it")
    elif server.certificate is None:
        report.warning("tokens would cross the network unencrypted; set server.certificate, or use a proxy")
    writers = Access()
    for number, token in enumerate(server.tokens):
        try:
            token.secret.reveal()
        except InputError as error:
            report.warning(f"`run` would not start here: {error}")
        if not any(map(Access(read=token.models).may_read, config.models)):
            report.warning(f"server.tokens.{number}.models matches no model")
        if "write" in token.can:
            writers |= Access(write=token.models)
    if config.kafka is None:
        if unfed := [name for name in config.models if not writers.may_write(name)]:
            report.warning(f"no token can write to {as_list(unfed)}, so no event would arrive")
        if reviewed := [name for name, own in config.models.items() if own.review and not own.review.on_page]:
            report.warning(
                f"review is on for {as_list(reviewed)}, but its cases need on_page or a Kafka topic"
            )


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
