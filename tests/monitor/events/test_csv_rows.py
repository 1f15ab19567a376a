"""Features and scores that come as a row of CSV, as in SageMaker's capture of a CSV endpoint."""

import json

import numpy as np
import pytest

from monitor.config.layout import Layout
from monitor.events.decoder import Decoder, Subscription
from monitor.events.records import Records

LAYOUT = Layout(
    id="eventMetadata.eventId",
    timestamp="eventMetadata.inferenceTime",
    features="captureData.endpointInput.data",
    scores="captureData.endpointOutput.data",
    feature_names=["a", "b", "c"],
    class_names=["no", "yes"],
)


def decode(row):
    message = {
        "captureData": {"endpointInput": {"data": row}, "endpointOutput": {"data": "0.25,0.75\n"}},
        "eventMetadata": {"eventId": "e1", "inferenceTime": "2024-01-01T00:00:00Z"},
    }
    decoder = Decoder([Subscription("m", "predictions", ("scores",), LAYOUT, True, "UTC", None, 0)])
    return decoder.decode(Records("t", [json.dumps(message).encode()], np.zeros(1, int), [None]), 2**60)


@pytest.mark.parametrize(
    ("row", "values"),
    [("3,14,1.5", [3, 14, 1.5]), ('007, "York, UK",\r\n', ["007", "York, UK", None])],
)
def test_a_row_of_csv_takes_the_names(row, values):
    [events] = decode(row).events.values()
    assert list(events.features) == [dict(zip("abc", values, strict=True))]
    assert events.fields["scores"] == [{"no": 0.25, "yes": 0.75}]


@pytest.mark.parametrize("row", ["3,14", "1,2,3\n4,5,6"])
def test_a_row_of_another_length_or_several_rows_are_rejected(row):
    assert [reject.reason for reject in decode(row).rejects] == ["bad_features"]
