"""The test that CI runs."""

from tests.support.spark import TWO_EXECUTORS, Pair, SparkJob
from tests.support.task_streams import task_stream, write_task_reference


def test_two_executors_give_what_one_daemon_does_across_a_crash_and_a_sweep(broker, topic, tmp_path):
    predictions, outcomes = task_stream("binary", hours=20, late=False, wild_past=False)
    pair = Pair(tmp_path, broker, topic, {"m": write_task_reference(tmp_path, "binary")}, batch_events=1000)
    sides = {"predictions": predictions, "outcomes": outcomes}
    for side, events in sides.items():
        pair.write("m", side, events[:-400])
    with pair, SparkJob(pair.merging.config_path, "--master", TWO_EXECUTORS) as job:
        job.wait_for(lambda: job.events("batch published"), "the first batch")
        assert len(job.executors()) == 2
        job.kill()
        job.start()
        sweeps = job.wait_for(lambda: job.events("expired generations dropped"), "a sweep")
        assert sweeps[0]["entries"] > 300
        for side, events in sides.items():
            pair.write("m", side, events[-400:])
        pair.catch_up(job, "m")
        job.stop()
        results = pair.assert_same()
    assert {"input_drift", "performance"} <= {each["name"] for each in results if each["kind"] == "alert"}
