import pytest
from structlog.testing import capture_logs

from monitor.common.errors import InputError
from tests.support.engine import HOUR, at, write_reference


@pytest.mark.parametrize("timezone", ["Asia/Tokyo", "America/Los_Angeles"])
@pytest.mark.parametrize("stray", ["9999-12-31T23:59:59Z", "2999-01-01T00:00:00Z", "1970-01-01T00:00:00Z"])
def test_a_reference_row_at_a_far_off_time_is_left_out_with_a_warning(bench, tmp_path, stray, timezone):
    times = [*(at(row * HOUR) for row in range(99)), stray]
    name = write_reference(tmp_path, timestamp=times, x=range(100), score=[0.2, 0.7] * 50)
    with capture_logs() as logs:
        model = bench(name, timezone=timezone)
    assert model.snapshot().reference.rows == 99
    assert any("line 101" in each.get("first", "") and "too far off" in each["first"] for each in logs)


def test_a_reference_dated_wholly_in_the_year_9999_is_refused(bench, tmp_path):
    name = write_reference(tmp_path, timestamp=["9999-12-31T23:59:59Z"] * 50, x=range(50), score=[0.2] * 50)
    with pytest.raises(InputError, match="too far off"):
        bench(name, timezone="Asia/Tokyo")
