import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from monitor.config.analyses.declaration import in_running_order
from monitor.config.analyses.registry import ANALYSES
from monitor.model.analysis import Analysis
from monitor.model.dispatcher import Dispatcher

ROOT, TOY = Path(__file__).parents[3], Path(__file__).parent / "toy"
USE_THE_TOY = """
import json
from pathlib import Path
from deploy.grafana.generate import analysis
from monitor.common.errors import InputError
from monitor.engine.periods import period_figures
from sinks.figures_json import figures_as_json
from sinks.page.render import render_report
from sinks.prometheus.exposition import render
from tests.support.engine import NOW, Bench, prediction

bench = Bench(Path("run"), big_window=3, outcomes_topic=None)
seconds = [0, 1, 2, 3600, 7200, 7201, 7202, 7203, *range(20000, 20020)]
bench.feed("predictions", [prediction(each, each, score=0.5) for each in seconds]).restart().commit()
snapshot = bench.engine.snapshot(NOW.wall)
try:
    Bench(Path("spark"), big_window=3, reference="r.csv", spark={"summaries_topic": "s", "checkpoint": "c"})
except InputError as error:
    refusal = str(error)
panels = [panel.build().title for panel in analysis()]
first_hour = figures_as_json(period_figures(bench.model, None, 1_735_693_200_000_000))["big_windows"]
print(json.dumps([render_report(snapshot), render(snapshot, 1000).decode(), refusal, panels, first_hour]))
"""


@pytest.mark.slow
def test_two_files_and_one_line_add_an_analysis(tmp_path):
    shutil.copytree(ROOT / "monitor", tmp_path / "monitor")
    shutil.copy(TOY / "keys.py", tmp_path / "monitor/config/analyses/big_windows.py")
    shutil.copy(TOY / "analysis.py", tmp_path / "monitor/analyses/big_windows.py")
    registry = tmp_path / "monitor/config/analyses/registry.py"
    line = '    "monitor.config.analyses.big_windows",\n'
    registry.write_text(registry.read_text().replace("_MODULES = (\n", "_MODULES = (\n" + line))

    script = f"import sys; sys.path.insert(1, {str(ROOT)!r})" + USE_THE_TOY
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    page, metrics, refusal, panels, first_hour = json.loads(ran.stdout.splitlines()[-1])
    assert "<h3>Big windows</h3><p>2 in all</p>" in page
    assert 'tidegauge_big_windows{model="m"} 2' in metrics
    assert "the big_windows analysis needs single events" in refusal
    assert "Big windows" in panels
    assert (first_hour["windows"], first_hour["count"]) == (1, 3)


def test_an_analysis_follows_those_it_needs_whatever_the_listed_order():
    names = [each.name for each in in_running_order(reversed(ANALYSES))]
    assert names.index("scorers") < names.index("review")
    assert len(names) == len(ANALYSES)


def test_a_need_that_is_not_registered_is_refused():
    with pytest.raises(ValueError, match=r"not registered.*root_cause"):
        in_running_order([replace(ANALYSES[0], needs=("nothing",))])


def test_a_hook_without_its_group_is_refused():
    class Forgetful(Analysis):
        def on_rows(self, rows): ...

    with pytest.raises(TypeError, match="must inherit RowHooks"):
        Dispatcher().add("forgetful", lambda: Forgetful.__new__(Forgetful))


def test_an_error_in_a_question_is_the_askers_and_switches_nothing_off():
    class Broken(Analysis):
        def figures(self, period):
            raise KeyError(period)

    dispatcher = Dispatcher()
    dispatcher.add("broken", lambda: Broken.__new__(Broken))
    with pytest.raises(KeyError):
        dispatcher.ask(Analysis.figures, None)
    assert list(dispatcher.running) == ["broken"]
