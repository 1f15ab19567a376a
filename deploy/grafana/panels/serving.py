from deploy.grafana.builders import Panel, graph, own

_AMOUNTS = '"text_length|text_perplexity|ranking_length"'


def panels() -> list[Panel]:
    def timings(names: str) -> dict[str, str]:
        return {"{{timing}} p{{percentile}}": own("serving_seconds", f'timing=~"{names}"')}

    throughput = {
        "requests": own("serving_requests_per_second"),
        "{{direction}} tokens": own("serving_tokens_per_second"),
    }
    return [
        graph("Latency and time to first token", "s", timings("latency|time_to_first_token")),
        graph("Time between tokens", "s", timings("time_per_output_token|inter_token_latency")),
        graph("Throughput a second", "none", throughput),
        graph("Failed requests", "percentunit", {"errors": own("serving_error_ratio")}),
        graph("Tokens a request", "none", {"{{direction}}": own("serving_tokens_per_request")}),
        graph("Cost of 1,000 tokens", "none", {"cost": own("serving_cost_per_1k_tokens")}),
        graph(
            "Rates in the outputs", "percentunit", {"{{column}}": own("output_mean", f"column!~{_AMOUNTS}")}
        ),
        graph("Length and perplexity", "none", {"{{column}}": own("output_mean", f"column=~{_AMOUNTS}")}),
    ]
