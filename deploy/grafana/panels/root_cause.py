from deploy.grafana.builders import Panel, graph, listing, own


def panels() -> list[Panel]:
    shares = {
        "{{alert}}: {{column}}": own("root_cause_column_ratio"),
        "{{alert}}: {{segment_column}}={{segment}}": own("root_cause_segment_ratio"),
    }
    onsets = f"1000 * max by (alert, shape) ({own('root_cause_onset_timestamp_seconds')})"
    return [
        graph("Share of the change", "percentunit", shares, "Columns and segments, while an alert stands."),
        listing("Onset of the change", onsets, "Began", "dateTimeAsIso"),
    ]
