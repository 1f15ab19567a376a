from sinks.analyses.review import ReviewView, ShownCase


def sample_view():
    texts = {"input": "When did the bridge open?", "text": "It opened in <b>1832</b>."}
    return ReviewView(0.02, "faithful", 288, 240, 231, (ShownCase("q-1841", 1_749_999_000.0, -0.93, texts),))
