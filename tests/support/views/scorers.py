from sinks.analyses.scorers import AgreementView, BudgetView, ScorersView, ScorerView


def sample_view():
    cases = {"scored": 5210, "missing": 3, "failed": 0, "skipped": 41, "lost": 0}
    topics = {"topics": {"psi": 0.31, "mauve": 0.62, "centroid_distance": 0.04}, "topics_topic": {"psi": 0.2}}
    scorers = {
        "faithful": ScorerView("faithfulness", 720, 0.58, {"faithful": {"psi": 0.04}}, 0.61, cases, 0.05, 4),
        "topics": ScorerView("embedding", 720, 0.52, topics, 0.47, cases, 0.05, 0),
        "judge": ScorerView("field", 96, 4.2, {}, None, {"scored": 96}, None, None),
    }
    asking = BudgetView(1000, 1000, 612_000, 1_000_000, True), AgreementView(80, 68, 2, 0.58), "no reply"
    scorers["factual"] = ScorerView("judge", 990, 0.9, {}, 0.92, cases | {"over_budget": 7}, 0.01, 0, *asking)
    return ScorersView(scorers, 1)
