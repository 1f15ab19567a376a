from sinks.analyses.data_quality import QualityView


def sample_view():
    return QualityView(
        count=1000,
        columns={
            "carrier": {"missing_share": 0.0, "bad_format_share": 0.002, "distinct": 15},
            "distance": {"wrong_type_share": 0.01, "out_of_range_share": 0.94},
        },
        duplicate_share=0.007,
        volume_ratio=0.96,
        new_columns=("gate", "trace_id"),
        high_cardinality_columns=("trace_id",),
        vanished_columns=("visib",),
        days_off=(1_364_515_200_000_000, 1_364_860_800_000_000),
    )
