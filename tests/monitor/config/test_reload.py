import pytest

from monitor.common.errors import InputError
from monitor.config.reload import LoadedConfig
from monitor.engine.checks import check_runnable

MODEL = "models:\n  {}:\n    task: binary\n    {}\n"


@pytest.fixture
def loaded(tmp_path):
    (tmp_path / "config.yaml").write_text("include: [team-*.yaml]\n")
    for team in "abc":
        (tmp_path / f"team-{team}.yaml").write_text(MODEL.format(team, "min_count: 1"))
    return LoadedConfig(tmp_path / "config.yaml")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (MODEL.format("b", "min_cuont: 2"), "did you mean min_count"),
        ("models:\n\tb: {}", "not valid YAML"),
        (MODEL.format("b", "predictions: {format: avro}"), "schema_registry"),
        (MODEL.format("a", "min_count: 3"), "already declared"),
        (MODEL.format("c", "min_count: 3"), "already declared"),
    ],
)
def test_a_mistake_in_one_file_holds_back_only_its_models(loaded, tmp_path, text, words):
    for team in "ac":
        (tmp_path / f"team-{team}.yaml").write_text(MODEL.format(team, "min_count: 2"))
    (tmp_path / "team-b.yaml").write_text(text)
    config, _, [problem] = loaded.read_again(check_runnable)
    assert {name: each.min_count for name, each in config.models.items()} == {"a": 2, "b": 1, "c": 2}
    assert words in problem
    assert "team-b.yaml" in problem


def test_a_model_may_move_out_of_a_file_that_is_broken(loaded, tmp_path):
    (tmp_path / "team-b.yaml").write_text("models: [")
    (tmp_path / "team-d.yaml").write_text(MODEL.format("b", "min_count: 4"))
    config, _, problems = loaded.read_again(check_runnable)
    assert (config.models["b"].min_count, len(problems)) == (4, 1)


def test_a_mistake_in_the_main_file_refuses_everything(loaded, tmp_path):
    (tmp_path / "config.yaml").write_text("include: [team-*.yaml]\nlisten: nowhere\n")
    with pytest.raises(InputError, match="is not an address"):
        loaded.read_again(check_runnable)
