"""The expected figures are those of transformers 4.57.6 on PyTorch 2.13, and of bert-score 0.3.13."""

from pathlib import Path

import numpy as np
import pytest

from monitor.analyses.scorers.child import load_scorer
from monitor.common.errors import InputError
from monitor.config.analyses.scorers import ScorerSettings
from tests.support.engine import Bench, outcome, prediction
from tests.support.programs import unavailable
from tests.support.transport import mover_score_by_linear_programming

pytestmark = pytest.mark.slow

hub = pytest.importorskip("huggingface_hub", reason="needs the neural extra")
network = pytest.importorskip("monitor.analyses.scorers.neural.network", reason="needs the neural extra")
Tokenizer = network.Tokenizer

MINI = "sentence-transformers/all-MiniLM-L6-v2"
DEBERTA = "cross-encoder/nli-deberta-v3-xsmall"
LONG = " ".join(f"Gate {number} opened on time." for number in range(40)) + " The bridge is closed."


def downloaded(model):
    """The model's folder."""
    try:
        files = [
            hub.hf_hub_download(model, name)
            for name in ("config.json", "tokenizer.json", "model.safetensors")
        ]
    except OSError as error:
        unavailable(f"{model} cannot be downloaded: {error}")
    return Path(files[0]).parent


def scorer(kind, model, **more):
    downloaded(model)
    return load_scorer(ScorerSettings(type=kind, sample=1, model=model, **more))


@pytest.fixture(scope="module", autouse=True)
def _free_the_models():
    yield
    network.load_network.cache_clear()


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (DEBERTA, [[0.492484, 0.349886], [0.999701, 0.000068], [0.011494, 0.026387]]),
        (
            "cross-encoder/nli-MiniLM2-L6-H768",
            [[0.002314, 0.984035], [0.99886, 0.000371], [0.813364, 0.026419]],
        ),
    ],
)
def test_classifiers_match_transformers(model, expected):
    downloaded(model)
    loaded = network.load_network(model)
    pairs = [
        ("The bridge opened in 1932.", "The bridge opened in the thirties."),
        ("She has two cats.", "She has no pets."),
        (LONG, "Gate 3 was late."),
    ]
    assert loaded.encoder.probabilities(loaded.tokens(pairs))[:, :2] == pytest.approx(
        np.array(expected), abs=2e-5
    )


def test_answer_relevance_matches_transformers():
    score = scorer("answer_relevance", MINI)
    answers = ["It opened to traffic in 1932.", "Bake the loaf for an hour.", LONG * 2, " ", None]
    found = [score({"input": "When did the bridge open?", "text": answer}) for answer in answers]
    assert found == pytest.approx([0.422626, -0.053475, 0.469883, 0, None], abs=1e-5)


@pytest.mark.parametrize(
    ("model", "layer", "expected"),
    [(MINI, 6, [0.738064, 0.686178]), ("FacebookAI/roberta-base", 10, [0.969357, 0.931668])],
)
def test_bertscore_matches_its_authors_package(model, layer, expected):
    score = scorer("bertscore", model, layer=layer)
    cases = [
        {"text": "The cat sat on the mat.", "references": ["A dog barked.", "A cat was sitting on the rug."]},
        {"text": "Prices rose sharply in Zürich last year.", "edited": "Last year, Zürich saw prices soar."},
        {"text": "", "references": "Something."},
        {"text": "Something.", "references": []},
    ]
    assert list(map(score, cases)) == pytest.approx([*expected, 0, None], abs=1e-5)


@pytest.mark.parametrize(
    ("model", "layer", "lead", "words"),
    [
        (MINI, 6, "", ["prices tide rose in zurich", "zurich saw prices so"]),
        ("FacebookAI/roberta-base", 10, " ", ["Prices t rose in Z", "Z saw prices soar"]),
    ],
)
def test_moverscore_equals_a_linear_programme_over_the_words(model, layer, lead, words):
    pytest.importorskip("ot", reason="needs the moverscore extra")
    score, loaded = scorer("moverscore", model, layer=layer), network.load_network(model)
    texts, vectors = ['Prices ("tidegauge") rose in Zürich!', "Zürich saw prices soar."], []
    tokenizer = Tokenizer.from_file(str(downloaded(model) / "tokenizer.json")).compile()
    for text, firsts in zip(texts, words, strict=True):
        (tokens,) = loaded.tokens([lead + text])
        pieces = [tokenizer.decode([each]).strip() for each in tokens.ids]
        (states,) = loaded.encoder.states([tokens], layer)
        vectors.append(states[list(map(pieces.index, firsts.split()))])
    expected = mover_score_by_linear_programming(*vectors)
    cases = [
        {"text": texts[0], "references": ["A dog barked.", texts[1]]},
        {"text": texts[0], "edited": texts[0]},
        {"text": "", "references": "Something."},
        {"text": "?!", "references": "Something."},
        {"text": "Something.", "references": []},
    ]
    assert list(map(score, cases)) == pytest.approx([expected, 1, -1, -1, None], abs=1e-5)


def test_faithfulness_tells_support_from_invention_and_contradiction():
    score = scorer("faithfulness", DEBERTA)
    context = ["The bridge opened in 1932. It is made of steel.", "Tolls were abolished last May."]
    texts = [
        "The steel bridge opened in 1932.",
        "The bridge opened in 1932. It is made of wood.",
        "It opened in 1990.",
    ]
    supported, mixed, contradicted = (score({"text": text, "context": context}) for text in texts)
    assert supported > 0.8 > mixed > -0.8 > contradicted
    assert score({"text": texts[0], "context": {"not": "text"}}) is None


def test_models_load_from_a_folder_in_the_worker(tmp_path):
    (tmp_path / "mini").symlink_to(downloaded(MINI))
    own = {"sample": 1, "model": "mini"}
    scorers = {kind: own | {"type": kind} for kind in ("embedding", "bertscore", "moverscore")}
    run = Bench(tmp_path, task="text", text={"metrics": []}, scorers=scorers, learn_for="1h", min_count=4)
    texts = [f"The cat sat on {thing}." for thing in ("the mat", "a hat", "my lap", "a wall") * 2]
    texts += [f"Shares in {firm} fell." for firm in ("banks", "airlines", "mines", "shops")]
    events = [prediction(n, n * 450, text=text) for n, text in enumerate(texts)]
    totals = run.play(events, [outcome(0, 60, references=["A cat was sitting on the rug."])]).finish()
    assert totals["scorers"]["bertscore"]["mean"] == pytest.approx(0.738064, abs=1e-5)
    case = {"text": texts[0], "references": ["A cat was sitting on the rug."]}
    assert totals["scorers"]["moverscore"]["mean"] == pytest.approx(scorer("moverscore", MINI)(case))
    assert run.lines("score", scorer="embedding")[-1]["columns"]["embedding"]["centroid_distance"] > 0.7

    run.restart(scorers={"it": own | {"type": "faithfulness"}})
    with pytest.raises(InputError, match="no label named entailment"):
        run.play([prediction("later", 9000, text="a", context="b")])
    run.close()
