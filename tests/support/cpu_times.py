"""`pytest --cpu-times` lists the tests that cost most CPU time, which a busy machine distorts little."""

import os

import pytest

SHOWN = 60


def pytest_addoption(parser):
    parser.addoption("--cpu-times", action="store_true", help="list the tests that take most CPU time")


def pytest_configure(config):
    if config.getoption("cpu_times"):
        config.pluginmanager.register(CpuTimes())


def cpu_seconds():
    """Of this process and the children that it has waited for."""
    return sum(os.times()[:4])


class CpuTimes:
    def __init__(self):
        self.seconds = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        before = cpu_seconds()
        result = yield
        self.seconds[item.nodeid] = cpu_seconds() - before
        return result

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.section(f"{cpu_seconds():.0f} CPU-seconds in all")
        for name in sorted(self.seconds, key=self.seconds.get, reverse=True)[:SHOWN]:
            terminalreporter.line(f"{self.seconds[name]:6.1f} {name}")
