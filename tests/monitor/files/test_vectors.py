"""A column of vectors gives the same feature however its table is saved."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from monitor.common.errors import InputError
from monitor.common.vectors import stack
from monitor.drafting.draft import Draft
from monitor.files.frames import to_table
from monitor.files.reference import to_reference
from tests.support.vectors import embeddings

VECTORS = embeddings(40, 1)
SCORES = np.linspace(0.1, 0.9, 40)


def frame(cells):
    return pd.DataFrame({"emb": [None, *cells], "score": [0.5, *SCORES[: len(cells)]]})


def saved(folder, cells, name, **options):
    if name.endswith("jsonl"):
        frame(cells).to_json(folder / name, orient="records", lines=True, double_precision=15)
    else:
        getattr(frame(cells), f"to_{name.partition('.')[2]}")(folder / name, index=False, **options)
    return folder / name


def spelled(opening, closing, separator=","):
    return [opening + separator.join(map(str, each)) + closing for each in VECTORS]


def typed(kind):
    return pa.table({"emb": pa.array([None, *VECTORS.tolist()], kind), "score": [0.5, *SCORES]})


def drafted(data, **chosen):
    table = to_table(data, "table")
    draft = Draft(table, {"task": "binary"} | chosen, "m")
    draft.fit_features(table)
    return draft, table


FORMS = {
    "jsonl": lambda folder: saved(folder, VECTORS.tolist(), "t.jsonl"),
    "parquet": lambda folder: saved(folder, list(VECTORS), "t.parquet"),
    "csv of lists": lambda folder: saved(folder, VECTORS.tolist(), "t.csv"),
    "csv of arrays": lambda folder: saved(folder, list(VECTORS), "t.csv"),
    "csv of lists of NumPy floats": lambda folder: saved(folder, list(map(list, VECTORS)), "t.csv"),
    "csv with semicolons": lambda folder: saved(folder, VECTORS.tolist(), "t.csv", sep=";"),
    "postgres": lambda folder: saved(folder, spelled("{", "}"), "t.csv"),
    "text in parquet": lambda folder: saved(folder, spelled("[", "]"), "t.parquet"),
    "pandas": lambda _: frame(list(VECTORS)),
    "batches of one": lambda _: frame(VECTORS[:, None].tolist()),
    "polars list": lambda _: pl.from_arrow(typed(pa.list_(pa.float64()))),
    "polars array": lambda _: pl.from_arrow(typed(pa.list_(pa.float32(), 24))),
    "arrow": lambda _: typed(pa.large_list(pa.float32())),
}


@pytest.mark.parametrize("form", FORMS)
def test_vectors_are_recognised_and_read(tmp_path, form):
    draft, table = drafted(FORMS[form](tmp_path))
    assert (draft.features["emb"].kind, draft.features["emb"].remark) == ("vector", "24 dimensions")
    column = to_reference(table, draft.settings).rows.features["emb"]
    assert column[0] is None
    assert stack(column[1:], 24) == pytest.approx(VECTORS, abs=1e-7)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([[1001 + row, 7, 52] for row in range(40)], None),
        ([[0.5] * (2 + row % 5) for row in range(40)], None),
        ([["a", "b"]] * 40, None),
        ([{"a": 0.5}] * 40, None),
        ([[0.5]] * 40, None),
        ((VECTORS * 127).astype(int).tolist(), "vector"),
    ],
)
def test_other_lists_are_left_out_but_a_quantised_embedding_is_not(cells, kind):
    assert drafted(frame(cells))[0].features["emb"].kind == kind


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ([[0.5] * 4097] * 3, "4,097 dimensions, and the limit is 4,096"),
        (list(np.full((3, 1536), 0.5)), "NumPy has left out most of its numbers"),
    ],
)
def test_vectors_that_cannot_be_watched_are_explained_and_refused_if_declared(tmp_path, cells, words):
    path = saved(tmp_path, cells, "t.csv")
    assert words in drafted(path)[0].features["emb"].remark
    with pytest.raises(InputError, match=words):
        drafted(path, features={"emb": "vector"})


def test_a_few_bad_cells_are_left_out_and_two_models_are_refused(tmp_path):
    cells = [*VECTORS[:37].tolist(), [0.5, 0.25], [float("inf")] * 24, []]
    draft, table = drafted(frame(cells))
    assert sum(each is None for each in to_reference(table, draft.settings).rows.features["emb"]) == 4
    with pytest.raises(InputError, match="12 dimensions among those of 24"):
        drafted(frame([*VECTORS[:25], *VECTORS[25:, :12]]), features={"emb": "vector"})
    with pytest.raises(InputError, match="not a list of 2 or more finite numbers"):
        drafted(frame(["red"] * 40), features={"emb": "vector"})
