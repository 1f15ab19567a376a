import pytest

from detectors.text.scorer import Scorer

ROUGE = ("rouge1", "rouge2", "rouge_l")


@pytest.mark.parametrize(
    "text", ["今日は良い天気です。", "Сегодня хорошая погода.", "आज मौसम अच्छा है", "สวัสดีครับ", "오늘 날씨 좋다"]
)
def test_a_text_in_any_script_matches_itself(text):
    assert Scorer(ROUGE).statistics(text, [text], None) == dict.fromkeys(ROUGE, [1, 1])  # noqa: RUF024


@pytest.mark.parametrize(
    ("text", "reference", "expected"),
    [
        ("आज मौसम अच्छा है", "आज मौसम खराब है", 3 / 4),
        ("ЭТО Дом", "это лёд", 1 / 2),
        ("良い天気", "悪い天気", 3 / 4),
    ],
)
def test_words_keep_their_marks_and_unspaced_scripts_count_characters(text, reference, expected):
    assert Scorer(ROUGE).statistics(text, [reference], None)["rouge1"][0] == pytest.approx(expected)
