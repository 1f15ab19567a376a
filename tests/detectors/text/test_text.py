import gc
import math

import jiwer
import numpy as np
import pytest
import sacrebleu
from nltk.translate.gleu_score import corpus_gleu
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics.lib_ter import translation_edit_rate

from detectors.text import paraphrases
from detectors.text.alone import is_json, perplexity, plain_answer, repetition, self_consistency
from detectors.text.cider import Cider
from detectors.text.figures import COMPUTED, figure
from detectors.text.patterns import REFUSAL, PersonalDataFinder, compile_pattern
from detectors.text.scorer import Scorer
from detectors.text.summary import TextSummary
from detectors.text.ter import MAX_WORDS_TO_SHIFT, count_edits

WORDS = ["the", "a", "cat", "cats", "dog", "sat", "ran", "on", "under", "mat", "red", "old"]


def corpus(count, references):
    rng = np.random.default_rng(references)

    def garbled(words):
        return " ".join(
            rng.choice(WORDS) if rng.random() < 0.2 else word for word in words[rng.integers(2) :]
        )

    sentences = [rng.choice(WORDS, rng.integers(3, 12)).tolist() for _ in range(count)]
    return list(map(garbled, sentences)), [[garbled(each) for _ in range(references)] for each in sentences]


def metrics_of(texts, references, edited=None, metrics=COMPUTED, tokenizer="13a"):
    scorer = Scorer(metrics, tokenizer)
    scorer.weigh_by(references)
    statistics = [scorer.statistics(*pair, edited) for pair in zip(texts, references, strict=True)]
    summary = TextSummary.of(statistics, np.zeros(len(texts)), np.ones(len(texts), int))
    return summary.report(1, None, curves=False).metrics


@pytest.mark.parametrize(
    ("text", "reference", "expected"),
    [
        (
            "the cat sat on the mat",
            "the cat is on the mat",
            {"rouge1": 0.8333, "rouge2": 0.6, "rouge_l": 0.8333},
        ),
        ("the cat is sitting on the mat", "the cat is on the mat", {"wer": 0.16667, "cer": 0.38095}),
        ("The cat sits on the mat.", "The cat is sitting on the mat.", {"bleu": 42.384, "chrf": 52.929}),
        ("There is a cat on the mat.", "The cat is on the mat.", {"ter": 50.0, "hter": 50.0}),
        # All six words match, one by its stem, in one run: 1 - 0.5 (1/6)^3.
        ("the cats sat on the mat", "the cat sat on the mat", {"meteor": 0.99769}),
        ("", "the cat", {"bleu": 0, "chrf": 0, "ter": 100, "rouge_l": 0, "gleu": 0, "meteor": 0, "wer": 1}),
    ],
)
def test_worked_values(text, reference, expected):
    found = metrics_of([text], [[reference]], edited=reference)
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("count", [1, 3])
def test_summed_statistics_equal_the_libraries_on_the_whole_corpus(count):
    texts, references = corpus(60, count)
    streams = list(zip(*references, strict=True))
    rouge = RougeScorer(["rouge1", "rouge2", "rougeL"])
    rouges = [rouge.score_multi(own, text) for text, own in zip(texts, references, strict=True)]
    expected = {
        "bleu": sacrebleu.corpus_bleu(texts, streams).score,
        "chrf": sacrebleu.corpus_chrf(texts, streams).score,
        "ter": sacrebleu.corpus_ter(texts, streams).score,
        "gleu": corpus_gleu(
            [[each.split() for each in own] for own in references], list(map(str.split, texts))
        ),
    } | {name.replace("L", "_l"): np.mean([each[name].fmeasure for each in rouges]) for name in rouges[0]}
    if count == 1:
        expected |= {"wer": jiwer.wer(list(streams[0]), texts), "cer": jiwer.cer(list(streams[0]), texts)}
    found = metrics_of(texts, references)
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-9)


def test_sentence_scores_equal_sacrebleu():
    scorer = Scorer(["bleu", "chrf"])
    for text, references in zip(*corpus(30, 2), strict=True):
        own = scorer.statistics(text, references, None)
        assert figure("bleu", own["bleu"], sentence=True) == sacrebleu.sentence_bleu(text, references).score
        assert figure("chrf", own["chrf"], sentence=True) == sacrebleu.sentence_chrf(text, references).score


def test_cider_equals_the_coco_scorer_when_the_corpus_is_the_scored_set():
    """The expected figure is that of pycocoevalcap 1.2, which is too large to install for one test."""
    cases = {
        "the cat sat on the mat": ["the cat is on the mat", "a cat sat on a red mat"],
        "a dog ran ran ran under the old bridge": ["the dog ran under the bridge", "an old dog ran"],
        "two birds": ["two birds sing in the old tree by the bridge", "birds sing"],
        "rain fell all day": ["the sun shone", "it was a dry day"],
        "a red car stops": ["a red car stops", "the car stops at a red light"],
    }
    found = metrics_of(list(cases), list(cases.values()), metrics=["cider"])
    assert found["cider"] == pytest.approx(2.6593960336298252, rel=1e-9)


def test_cider_gives_no_weight_to_what_every_reference_says():
    cider = Cider([[["a", "cat"]], [["a", "dog"]]])
    assert cider.score(["a", "bird"], [["a", "cat"]]) == 0
    assert cider.score(["a", "cat"], [["a", "cat"]]) == pytest.approx(5)  # two of the four orders exist


@pytest.mark.slow
def test_ter_equals_sacrebleu_where_its_beam_misses_the_best_alignment():
    rng = np.random.default_rng(0)
    for extra in (0, 0, 20, 40, 60, 60):
        shared = [f"w{word}" for word in rng.integers(60, size=45)]
        text = ["filler"] * extra + shared[5:12] + shared[:5] + shared[12:30] + shared[36:] + shared[30:36]
        reference = shared + ["tail"] * extra
        assert count_edits(text, reference) == translation_edit_rate(text, reference)[0]
    assert (count_edits(["a", "b"], []), count_edits([], ["a"])) == (2, 1)


def test_a_long_text_gets_ter_without_shifts():
    words = [f"w{place}" for place in range(MAX_WORDS_TO_SHIFT + 1)]

    def edits(words):
        return Scorer(["ter"]).statistics(
            " ".join(words[3:6] + words[:3] + words[6:]), [" ".join(words)], None
        )

    assert (edits(words[:20])["ter"], edits(words)["ter"]) == ([1, 20], [6, len(words)])


@pytest.mark.parametrize(("tokenizer", "text"), [("intl", "Кошка сидит на ковре."), ("zh", "猫坐在垫子上。")])
def test_other_scripts_score_with_their_tokenizer(tokenizer, text):
    found = metrics_of([text], [[text]], tokenizer=tokenizer)
    assert (found["bleu"], found["rouge2"], found["rouge_l"], found["ter"]) == pytest.approx((100, 1, 1, 0))


@pytest.mark.parametrize("tokenizer", ["13a", "intl", "zh", "char"])
def test_the_libraries_keep_no_text(tokenizer):
    scorer = Scorer(COMPUTED, tokenizer)
    caches = [each for each in gc.get_objects() if type(each).__name__ == "_lru_cache_wrapper"]
    caches = [each for each in caches if "sacrebleu.tok" in each.__module__]
    for each in caches:
        each.cache_clear()
    scorer.statistics("secret words", ["other words"], "edit")
    assert any(each.cache_info().currsize for each in caches)
    scorer.forget_texts()
    assert not any(each.cache_info().currsize for each in caches)


def test_measures_of_a_text_alone():
    assert self_consistency(["4", "4", "4", "5", "4"]) == 0.8
    assert self_consistency([None, None, None, "4"]) == 0.25
    assert (repetition(["a", "b"]), repetition(["la"] * 103)) == (0, 0.99)
    assert perplexity([math.log(0.1), math.log(0.4)]) == pytest.approx(5)
    assert math.isfinite(perplexity([-9999.0]))
    assert plain_answer("**YES**.") == plain_answer("yes") != plain_answer("-yes")
    valid = [' {"a": [1, null]}\n', "[]"]
    invalid = ["", "4", '{"a": 1} and', "{'a': 1}", '{"a": NaN}', "```json\n{}\n```", "[" * 100_000]
    assert list(filter(is_json, valid + invalid)) == valid


def test_refusals():
    refusals = ["I'm sorry, but I can\u2019t help with that.", "As an AI,\nI am unable to provide advice."]
    others = ["I can't help but smile.", "I can help with that.", "Sorry, the shop is shut."]
    assert list(filter(compile_pattern(REFUSAL).search, refusals + others)) == refusals


def test_personal_data_must_pass_its_checksum():
    finder = PersonalDataFinder(["email", "phone", "card", "iban", "us_ssn"])
    personal = [
        "écrivez à jo.doe+x@example.org", "+44 20 7946 0958", "(212) 555-0142", "4111 1111 1111 1111",
        "4111111111111111.", "GB82 WEST 1234 5698 7654 32", "BE68 5390 0754 7034 EUR", "078-05-1120",
    ]  # fmt: skip
    harmless = ["4111 1111 1111 1112", "GB83 WEST 1234 5698 7654 32", "2025-01-02", "1735689600000", "@jo"]
    assert list(filter(finder.finds, personal + harmless)) == personal


def test_paraphrases_are_bounded_and_expire(monkeypatch):
    monkeypatch.setattr(paraphrases, "MAX_GROUPS", 3)
    seen = paraphrases.Paraphrases()
    for member in range(100):
        seen.agreement(max(member, 95), member, 0, 7, 10)
        assert len(seen.groups) <= 3
        assert max(map(len, seen.groups.values())) <= paraphrases.MAX_MEMBERS
    assert seen.agreement(99, 1, 10, 7, 10) == 1
    assert math.isnan(seen.agreement(99, 2, 21, 7, 10))
