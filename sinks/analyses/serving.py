"""The serving figures of the rolling window, and the means of the outputs' measures."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from detectors.serving import PERCENTILES
from sinks.prometheus.declaration import Metric, Rank, declare

TIMINGS = ("latency", "time_to_first_token", "time_per_output_token", "inter_token_latency")
_AMOUNTS = ("text_length", "text_perplexity", "ranking_length")
_PATTERN = "text_matches_"

SECONDS = declare(
    "serving_seconds",
    "model timing percentile",
    "The percentiles 50, 95 and 99 of each timing in the window.",
    Rank.SCORE,
)
REQUESTS = declare("serving_requests_per_second", "model", "Requests a second in the window.", Rank.HEADLINE)
ERRORS = declare("serving_error_ratio", "model", "Share of the window's requests that failed.", Rank.HEADLINE)
TOKENS = declare(
    "serving_tokens_per_request",
    "model direction",
    "Mean input or output tokens of a request in the window.",
    Rank.SCORE,
)
THROUGHPUT = declare(
    "serving_tokens_per_second", "model direction", "Tokens a second in the window.", Rank.SCORE
)
COST = declare("serving_cost_per_1k_tokens", "model", "Cost of 1,000 tokens in the window.", Rank.HEADLINE)
OUTPUTS = declare(
    "output_mean", "model column", "Mean of a measure of the outputs in the window.", Rank.SCORE
)


@dataclass(frozen=True)
class ServingView:
    """Its fields are also those of a `serving` line."""

    count: int
    serving: Mapping[str, float]
    outputs: Mapping[str, float]

    def timings(self) -> list[tuple[str, list[float]]]:
        """Each timing that was sent, with its percentiles and its mean."""
        suffixes = [*(f"p{each}" for each in PERCENTILES), "mean"]
        sent = [name for name in TIMINGS if f"{name}_mean" in self.serving]
        return [(name, [self.serving[f"{name}_{suffix}"] for suffix in suffixes]) for name in sent]

    def measures(self) -> Iterator[tuple[str, str | None, float, bool]]:
        """Each one's name, its pattern's name if the user gave one, its mean, and whether it is a share."""
        for name, mean in self.outputs.items():
            pattern = name.removeprefix(_PATTERN) if name.startswith(_PATTERN) else None
            yield name.removeprefix("text_"), pattern, mean, name not in _AMOUNTS

    def series(self, model: str) -> Iterator[tuple[Metric, tuple[str, ...], float | None]]:
        figure = self.serving.get
        yield REQUESTS, (model,), figure("requests_per_second")
        yield ERRORS, (model,), figure("error_share")
        yield COST, (model,), figure("cost_per_1k_tokens")
        for name in TIMINGS:
            for each in PERCENTILES:
                yield SECONDS, (model, name, str(each)), figure(f"{name}_p{each}")
        for direction in ("input", "output"):
            yield TOKENS, (model, direction), figure(f"{direction}_tokens_mean")
            yield THROUGHPUT, (model, direction), figure(f"{direction}_tokens_per_second")
        for column, mean in self.outputs.items():
            yield OUTPUTS, (model, column), mean
