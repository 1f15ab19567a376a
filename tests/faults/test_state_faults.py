import json
import resource
import shutil

import pytest

from tests.support.daemon import tidegauge


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="limiting another process's files needs Linux")
def test_a_full_disk_stops_the_daemon_and_loses_nothing(undisturbed, run):
    run.daemon.start()
    run.feed(0.4)
    run.daemon.settle()
    # Writes fail part of the way through, as on a full disk, and no mount is needed.
    room = max(path.stat().st_size for path in (run.state_dir / "store").glob("*.log")) + 5000
    resource.prlimit(run.daemon.process.pid, resource.RLIMIT_FSIZE, (room, room))
    run.feed(0.6)
    assert run.daemon.process.wait(120) == 1
    assert "cannot write the state" in run.daemon.log
    assert "Free some space" in run.daemon.log
    assert "Traceback" not in run.daemon.log
    run.daemon.start()
    run.finish().assert_equals(undisturbed)


def test_damage_is_refused_and_a_backup_taken_while_running_restores_it(undisturbed, run, tmp_path):
    config, backup = run.daemon.config_path, tmp_path / "backup"
    run.daemon.start()
    run.feed(0.4)
    run.daemon.settle()
    assert "in use by another tidegauge process" in tidegauge("run", config, status=1).stderr
    tidegauge("state", "backup", config, backup)
    described = json.loads(tidegauge("state", "inspect", config).stdout)
    assert described["models"]["a"]["counts"]["matched"] == run.figure("matched_total", model="a")
    run.feed(0.6)
    run.daemon.stop()

    for table in (run.state_dir / "store").glob("*.sst"):
        table.write_bytes(table.read_bytes()[::-1])
    assert "tidegauge state restore" in tidegauge("run", config, status=1).stderr
    tidegauge("state", "restore", config, backup)
    run.daemon.start()
    run.feed(0.8)
    run.daemon.settle()

    tidegauge("state", "restore", config, backup)
    run.finish().assert_equals(undisturbed)
    assert "restoring the state" in run.daemon.log


def test_a_torn_log_and_a_lost_volume_are_made_good_from_kafka(undisturbed, run):
    run.daemon.start()
    run.feed(0.3)
    run.daemon.settle()
    created = run.figure("state_created_timestamp_seconds")
    run.daemon.kill()
    shutil.rmtree(run.state_dir)
    run.feed(0.6)
    run.daemon.start()
    assert run.figure("state_created_timestamp_seconds") > created
    assert run.daemon.log.count("no stored state: building it from the earliest records") == 2

    run.daemon.settle()
    run.daemon.kill()
    log = max((run.state_dir / "store").glob("*.log"))
    log.write_bytes(log.read_bytes()[: log.stat().st_size // 3])
    run.daemon.start()
    run.finish().assert_equals(undisturbed)
