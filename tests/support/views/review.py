from sinks.analyses.review import QueueView, ReviewView, ShownCase


def sample_view():
    texts = {"input": "When did the bridge open?", "text": "It opened in <b>1832</b>."}
    shown = ShownCase("q-1841", 1_749_999_000.0, -0.93, texts)
    return ReviewView(0.02, "faithful", 288, 240, 231, (shown,), QueueView(21, 503, 4))
