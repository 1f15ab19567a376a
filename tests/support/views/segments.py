from sinks.analyses.segments import Breakdown, Drift, Performance, SegmentGap, SegmentsView, SegmentView


def sample_view():
    values = {
        "EWR": Performance(410, 0.31, {"accuracy": 0.69, "roc_auc": 0.64, "selection_rate": 0.12}),
        "JFK": Performance(380, 0.22, {"accuracy": 0.78, "roc_auc": 0.71, "selection_rate": 0.05}),
    }
    segments = tuple(
        SegmentView(
            "origin", value, Drift(40, {"distance": 0.08, "score": 0.2}, True), each, {"accuracy": 0.77}
        )
        for value, each in values.items()
    )
    gaps = {rate: SegmentGap(0.07, "EWR", "JFK") for rate in ("selection_rate", "tpr", "fpr")}
    return SegmentsView(segments, {"origin": Breakdown(values, "EWR", gaps)}, "error rate")
