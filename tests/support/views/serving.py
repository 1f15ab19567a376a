from sinks.analyses.serving import TIMINGS, ServingView


def sample_view():
    timings = {
        f"{name}_{figure}": typical * factor
        for name, typical in zip(TIMINGS, (1.8, 0.31, 0.021, 0.019), strict=True)
        for figure, factor in (("p50", 1), ("p95", 2.4), ("p99", 4.1), ("mean", 1.2))
    }
    return ServingView(
        count=7200,
        serving=timings
        | {"requests_per_second": 2.0, "error_share": 0.004, "cost": 4.32, "cost_per_1k_tokens": 0.0012}
        | {"input_tokens": 2_880_000, "input_tokens_mean": 400.0, "input_tokens_per_second": 800.0}
        | {"output_tokens": 720_000, "output_tokens_mean": 100.0, "output_tokens_per_second": 200.0},
        outputs={"text_length": 412.0, "text_empty": 0.001, "text_refusal": 0.02, "text_matches_cites": 0.8},
    )
