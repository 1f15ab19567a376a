import pytest

from monitor.common.errors import InputError
from monitor.config.load import load_config

CONFIG = "models:\n  m:\n    task: binary\n    threshold: 0.4\n    min_count: 10\n"


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config.yaml").write_bytes(text.encode())
        return load_config(tmp_path / "config.yaml").models["m"]

    return load


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CONFIG.replace("\n", "\r\n"),
        CONFIG.replace("\n", "\r"),
        "---\n# Größe\n" + CONFIG.replace("\n", "  # note\n"),
        CONFIG.replace("binary", "BINARY"),
        CONFIG.replace("0.4", '"0.4"').replace("10", "010"),
    ],
)
def test_spellings_give_the_same_settings(load, text):
    assert load(text) == load(CONFIG)


@pytest.mark.parametrize("word", ["yes", "No", "ON", "off", "007", "010", "12:30", "2025-01-01", "true", "1"])
def test_a_label_is_the_word_that_was_typed(load, word):
    settings = load(f"{CONFIG}    positive_label: {word}\n    predictions: {{where: {{kind: {word}}}}}\n")
    assert (settings.positive_label, settings.predictions.where) == (word, {"kind": [word]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CONFIG.replace("    task", "\ttask"), "line 3: .*indent with spaces"),
        (f"```yaml\n{CONFIG}```\n", "line 1: .*remove the code fence"),
        (CONFIG + "    timestamp_format: %d/%m/%Y\n", "line 6: .*put the value in quotes"),
        (CONFIG.replace("task: ", "task:\xa0"), "line 3: .*no-break space"),
        (CONFIG.replace("min_count: ", "min_count:\xa0"), "line 5: .*no-break space"),
        ("kafka:\n  client:\xa0confluent\n" + CONFIG, "line 2: .*no-break space"),
        (CONFIG + "    files: {encoding: klingon}\n", "files.encoding: 'klingon' is not an encoding"),
    ],
)
def test_a_refusal_names_the_cause(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)
