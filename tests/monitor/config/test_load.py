import pytest

from monitor.common.errors import InputError
from monitor.common.units import DAY, HOUR, MINUTE, SECOND
from monitor.config.load import load_config


@pytest.fixture
def load(tmp_path):
    def load_text(text):
        (tmp_path / "config.yaml").write_text(text)
        return load_config(tmp_path / "config.yaml")

    return load_text


def test_only_a_task_is_required(load, tmp_path):
    config = load("models: {m: {task: binary}}")
    model = config.models["m"]
    assert (config.state_dir, config.listen) == (tmp_path / "state", ("127.0.0.1", 8470))
    assert (model.window, model.step, model.lateness, model.outcome_horizon) == (
        HOUR,
        5 * MINUTE,
        5 * MINUTE,
        7 * DAY,
    )
    assert config.topics == {"predictions", "outcomes"}


@pytest.mark.parametrize(
    ("window", "step"), [("1d", 2 * HOUR), ("1m", 5 * SECOND), ("10s", SECOND), ("13s", 13 * SECOND)]
)
def test_the_default_step_is_whole_seconds(load, window, step):
    assert load(f"models: {{m: {{task: binary, window: {window}}}}}").models["m"].step == step


def test_defaults_and_included_files_apply_to_every_model(load, tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "b.yaml").write_text(
        "models: {7: {task: regression, reference: b.csv, labels: {tier: 1}}}"
    )
    config = load("""
        kafka: {predictions_topic: scored}
        defaults: {window: 1h30m, threshold: 0.3, labels: {team: ops}}
        include: [more/*.yaml]
        models: {a: {task: binary, outcomes_topic: null}}
    """)
    a, b = config.models["a"], config.models["7"]
    assert (a.threshold, a.has_outcomes, a.predictions_topic) == (0.3, False, "scored")
    assert (b.window, b.reference, b.labels) == (
        90 * MINUTE,
        tmp_path / "more" / "b.csv",
        {"team": "ops", "tier": "1"},
    )


def test_the_environment_overrides_what_differs_between_machines(load, monkeypatch):
    monkeypatch.setenv("TIDEGAUGE_LISTEN", "[::1]:1")
    assert load("{listen: '127.0.0.1:2', models: {m: {task: binary}}}").listen == ("::1", 1)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("windw: 1h", "models.m.windw: unknown key; did you mean window?"),
        ("window: 60", "models.m.window: 60 is not a duration"),
        ("window: 1M", "models.m.window: '1M' is not a duration"),
        ("step: 7m", r"models.m: step \(7m\) must divide window \(1h\)"),
        ("quality_window: 1m", "quality_window must be at least one window"),
        ("threshold: 50", "models.m.threshold"),
        ("timezone: Mars/Olympus", "models.m.timezone: 'Mars/Olympus' is not a time zone"),
        ("features: {x: float}", "models.m.features.x"),
        ("detectors: [cusum]", "models.m.detectors: .*cusum"),
        ("detectors: {ddm: {speed: 1}}", "models.m.detectors: .*speed"),
        ("labels: {job: x}", "models.m.labels: 'job' is a label"),
        ("thresholds: [{score: psi}]", "models.m.thresholds.0: give above, below or both"),
        ("thresholds: [{metric: acuracy, below: 1}]", "models.m: thresholds: .*acuracy"),
        ("thresholds: [{metric: mae, above: 1}]", "models.m: thresholds: .*mae"),
        ("window: 1h, window: 2h", "line 1: not valid YAML: window is given twice"),
    ],
)
def test_a_bad_model_setting_is_named(load, model, message):
    with pytest.raises(InputError, match=message):
        load(f"models: {{m: {{task: binary, {model}}}}}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "models: is required"),
        ("[1]", "the file must hold keys and values"),
        ("models: {m: {}}", "models.m.task: is required"),
        ("models: {m: {task: regression, threshold: 0.3}}", "models.m.threshold: does not apply"),
        ("{defaults: {window: x}, models: {m: {task: binary}}}", "defaults.window"),
        ("{kafka: {server: x}, models: {m: {task: binary}}}", "kafka.server: unknown key"),
        ("{listen: everywhere, models: {m: {task: binary}}}", "listen: 'everywhere' is not an address"),
        ("{include: [gone.yaml], models: {m: {task: binary}}}", "include: there is no file gone.yaml"),
        ("{kafka: {output_topic: outcomes}, models: {m: {task: binary}}}", "kafka.output_topic is outcomes"),
    ],
)
def test_a_bad_config_is_refused_by_key(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_a_secret_written_inline_is_refused_without_being_shown(load):
    with pytest.raises(InputError, match=r"server\.token: a secret is not written") as refusal:
        load("{server: {token: hunter2}, models: {m: {task: binary}}}")
    assert "hunter2" not in str(refusal.value)
