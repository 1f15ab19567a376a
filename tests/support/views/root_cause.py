from msgspec.structs import replace

from sinks.analyses.root_cause import ColumnShare, Explanation, RootCauseView, SegmentShare


def sample_view():
    shift = ColumnShare("distance", 0.96, "31% of values are above 4,983, normally 0%")
    drift = Explanation(
        alert="input_drift",
        time=1_364_832_300.0,
        summary="distance accounts for 96% of the change: 31% of values are above 4,983, normally 0%."
        " origin=JFK holds 100% of the change, with 33% of the rows."
        " It began suddenly at 2013-04-01 14:20 UTC.",
        column="distance",
        segment=("origin", "JFK"),
        onset=1_364_826_000.0,
        shape="sudden",
        columns=(shift, ColumnShare("temp", 0.04, "62% of values are above 55, normally 10%")),
        segments=(SegmentShare("origin", "JFK", 1.0, 0.33, 0.94, 0.0),),
        changed_inputs=(),
        examples=("f81002", "f80997"),
        rows=112,
    )
    loss = replace(drift, alert="performance", columns=(), changed_inputs=(shift,))
    return RootCauseView((drift,), (loss,), ("prediction_drift",))
