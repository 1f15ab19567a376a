from sinks.analyses.decisions import DecisionsView, Figure


def sample_view():
    return DecisionsView(
        {"accuracy": Figure(0.74, (0.71, 0.77), -0.05, (-0.08, -0.02)), "recall": Figure(0.8, (0.67, 0.89))},
        0.5,
        {
            "cost": 5600.0,
            "mean_cost": 5.6,
            "best_threshold": 0.031,
            "best_saving": 2100.0,
            "calibrated_threshold": 0.0196,
            "calibrated_saving": -40.0,
        },
        {"reviewed": 50.0, "precision": 0.6, "recall": 0.6},
    )
