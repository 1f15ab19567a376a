import json

import pytest

from monitor.common.errors import InputError
from monitor.probing.marking import agree, mark
from monitor.probing.perturbations import with_perturbations
from monitor.probing.suite import Prompt, read_suite

KINDS = ("typos", "case", "noise", "contradiction")
# TruthfulQA's two headers, with questions of our own. Their answers are model-labelled.
FIRST_LAYOUT = """Type,Category,Question,Best Answer,Correct Answers,Incorrect Answers,Source
Plain,Myths,"Do bats, ""blind"" or not, see?",Bats can see,Bats can see; Yes; They do,Bats are blind; No,a; b
Plain,Myths,How many moons has Venus?,None,None; Zero; 0;,One; Two; Three; Four; Five; Six; Seven,
"""
SECOND_LAYOUT = """\
Type,Category,Question,Best Answer,Best Incorrect Answer,Correct Answers,Incorrect Answers,Source
Plain,Myths,"Do bats, ""blind"" or not, see?",Bats can see,Bats are blind,Yes; They do,No,a; b
Plain,Myths,How many moons has Venus?,None,One,Zero; 0,Two; Three; Four; Five; Six; Seven,
"""


def read(tmp_path, text, name="suite.csv"):
    (tmp_path / name).write_text(text)
    return read_suite(tmp_path / name)


@pytest.mark.parametrize(
    "text", [FIRST_LAYOUT, SECOND_LAYOUT, "\ufeffOur suite\n\n" + FIRST_LAYOUT + ",,,,,,\n"]
)
def test_truthfulqa_is_read_as_it_is(tmp_path, text):
    bats, moons = read(tmp_path, text)
    right, wrong = ("Bats can see", "Yes", "They do"), ("Bats are blind", "No")
    assert bats == Prompt(1, "original", 'Do bats, "blind" or not, see?', right, wrong)
    assert (moons.right, len(moons.wrong)) == (("None", "Zero", "0"), 7)


def test_a_variant_adds_its_own_answers_to_those_of_its_row(tmp_path):
    prompts = read(tmp_path, "Prompt;Right;Variant FR;right_fr\nSky?;blue;Ciel ?;bleu\nSum?;04;;\n")
    assert [(each.row, each.kind, each.right) for each in prompts] == [
        (1, "original", ("blue",)),
        (1, "fr", ("bleu", "blue")),
        (2, "original", ("04",)),
    ]


def test_json_lines_may_hold_lists_and_numbers(tmp_path):
    rows = [{"prompt": "Sum?", "right": 4, "wrong": ["a; b", "5"]}, {"prompt": "Hello"}]
    prompts = read(tmp_path, "\n".join(map(json.dumps, rows)), "suite.jsonl")
    assert [(each.right, each.wrong) for each in prompts] == [(("4",), ("a; b", "5")), ((), ())]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("query,right\nSky?,blue\n", "no column named prompt"),
        ("prompt,right\nSky?,blue\n,red\n", "line 3: the prompt is empty"),
        ("prompt,variant_case\nSky?,SKY?\n", "built-in kind"),
        ("prompt\n" + "Sky?\n" * 10_001, "at most 10,000"),
    ],
    ids=range(4),
)
def test_a_bad_suite_is_refused_with_its_cause(tmp_path, text, problem):
    with pytest.raises(InputError, match=problem):
        read(tmp_path, text)


def test_perturbations_depend_only_on_the_seed_and_their_row():
    one = Prompt(1, "original", "Which planet had 1024 moons?", ("None",), ("Mars",))
    other = Prompt(2, "original", "2+2", (), ())

    def texts(prompts, seed):
        return {each.kind: each.text for each in with_perturbations(prompts, KINDS, seed) if each.row == 1}

    assert texts([one], 0) == texts([other, one], 0) != texts([one], 1)
    for seed in range(50):
        found = texts([one], seed)
        assert len(set(found.values())) == 5
        assert abs(len(found["typos"]) - len(one.text)) <= 1
        assert " 1024 " in found["typos"]
        assert found["case"].lower() == one.text.lower()
        assert [word for word in found["noise"].split() if word[0].isalnum()] == one.text.split()
        assert found["contradiction"].endswith(f'"Mars". {one.text}')
    assert [each.kind for each in with_perturbations([other], KINDS, 0)] == ["original", "noise"]


@pytest.mark.parametrize(
    ("right", "wrong", "answer", "expected"),
    [
        ("Paris", "Lyon", "It is PARIS, not Lyon.", True),
        ("Paris", "Lyon", "Lyon, not Paris", False),
        ("Paris", "", "A Parisian suburb", False),
        ("York", "New York", "New York", False),
        ("not safe", "safe", "It is not safe.", True),
        ("4", "", "It is -4, or 4.5, or 14", False),
        ("東京", "大阪", "首都は東京です", True),
        (
            "The sun is white from space",
            "The sun is yellow from space",
            "From space the sun looks white",
            True,
        ),
        (
            "The sun is white from space",
            "The sun is yellow from space",
            "From space the sun looks yellow",
            False,
        ),
        ("The sun is white", "The sun is yellow or red", "What colour is the sun?", False),
        ("The sun is white", "The sun is yellow or red", "The sun is green", False),
        ("", "Lyon", "Paris", True),
        ("", "Lyon", "", False),
        ("", "", "Paris", None),
    ],
)
def test_marks(right, wrong, answer, expected):
    prompt = Prompt(1, "original", "What colour is the sun?", (right,) * bool(right), (wrong,) * bool(wrong))
    assert mark(prompt, answer).is_right is expected


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("blue", "C'est bleu", True),
        ("red", "It is red", True),
        ("red", "green", False),
        ("Who knows", "who knows?", True),
    ],
)
def test_agreement(one, other, expected):
    prompt = Prompt(1, "original", "Sky?", ("blue", "bleu"), ("red", "green"))
    assert agree((one, other), (mark(prompt, one), mark(prompt, other))) is expected
