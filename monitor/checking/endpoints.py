"""What a model's judges and its probe would ask of their endpoints. Nothing is sent: calls cost money."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from monitor.checking.findings import CheckOutput, as_count
from monitor.common.errors import InputError
from monitor.config.endpoint import EndpointSettings
from monitor.config.model import ModelSettings
from monitor.llm.endpoint import Endpoint


def check_endpoints(report: CheckOutput, settings: ModelSettings) -> None:
    for name, scorer in settings.scorers.items():
        if (endpoint := scorer.endpoint) is None:
            continue
        budget, labels = scorer.budget, settings.label_field_of(scorer)
        most_calls = 3 * scorer.claims if scorer.type == "q2" else 1
        report.fact(
            scorer.type,
            f"{name} sends {', '.join(scorer.from_prediction)} of {100 * scorer.sample:g}% of predictions "
            f"to {endpoint.model} at {endpoint.url} (not tried)",
        )
        covered = as_count(int(budget.calls / most_calls / scorer.sample), "prediction")
        report.fact(
            "",
            f"its budget is {as_count(budget.calls, 'call')} and {as_count(budget.tokens, 'token')} a day; "
            f"the calls last for about {covered}",
        )
        report.fact(
            "", f"its kappa is against the outcomes' {labels}" if labels else "it has no labels for a kappa"
        )
        if problem := _check_access(report, endpoint):
            report.error(f"{name}: {problem}")
    if probe := settings.probe:
        report.fact("probe", f"asks {probe.endpoint.model} at {probe.endpoint.url} (not tried)")
        # The daemon does not need this key, so it may well be absent here.
        if problem := _check_access(report, probe.endpoint):
            report.warning(f"`probe` would fail here: {problem}")
        if settings.has_outcomes and settings.quality is None:
            report.warning("for the performance alert to watch the probe's accuracy, set quality: label")


def _check_access(report: CheckOutput, endpoint: EndpointSettings) -> str | None:
    url = urlsplit(endpoint.url)
    if endpoint.key and url.scheme == "http" and not _is_loopback(str(url.hostname)):
        report.warning(f"the key goes to {url.hostname} in the clear; use an https URL")
    try:
        Endpoint(endpoint)
    except InputError as error:
        return str(error)
    return None


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
