"""Every type that pandas, Polars, Spark and DuckDB write gives what the same value gives in a CSV file."""

import datetime as dt
import json
import uuid
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.config.load import build_config
from monitor.engine.routes import subscriptions
from monitor.events.decoder import Decoder
from monitor.files.events import EventTable
from monitor.files.frames import to_table
from monitor.files.reference import to_reference

NOON = dt.datetime(2024, 3, 1, 12, tzinfo=dt.UTC)
NAIVE = NOON.replace(tzinfo=None)
UUID = uuid.UUID(int=0x1234 << 100)
BIG = 12345678901234567890


def arrow(value, kind):
    return str(kind), lambda: pa.table({"x": pa.array([value, None], kind)})


def pandas(value, kind):
    return f"pandas {kind}", lambda: pd.DataFrame({"x": pd.Series([value, None], dtype=kind)})


def polars(value, kind):
    return f"polars {kind}", lambda: pl.DataFrame({"x": pl.Series([value, None], dtype=kind)})


def duck(value, kind):
    return f"duckdb {kind}", lambda: duckdb.sql(
        f"select cast(x as {kind}) x from (values ('{value}'), (null)) t(x)"
    )


ONES = [
    *(
        arrow(1, kind)
        for kind in (pa.int8(), pa.uint16(), pa.int32(), pa.uint64(), pa.float32(), pa.float16())
    ),
    *(arrow(Decimal(1), kind) for kind in (pa.decimal32(5, 0), pa.decimal128(38, 10), pa.decimal256(50, 2))),
    *(pandas(1, kind) for kind in ("Int64", "UInt8", "Float32", "object", "int16[pyarrow]", "Sparse[float]")),
    *(polars(1, kind) for kind in (pl.Int8, pl.UInt64, pl.Int128, pl.Decimal(10, 2))),
    *(duck(1, kind) for kind in ("tinyint", "ubigint", "hugeint", "decimal(18,3)", "float")),
]
FRACTIONS = [
    *(arrow(0.7, kind) for kind in (pa.float16(), pa.float32(), pa.float64())),
    arrow(Decimal("0.70"), pa.decimal128(5, 2)),
    *(pandas(0.7, kind) for kind in ("float32", "Float32", "float16")),
    polars(0.7, pl.Float32),
    *(duck(0.7, kind) for kind in ("float", "double", "decimal(4,1)")),
]
WORDS = [
    *(arrow("é", kind) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *(arrow("é".encode(), kind) for kind in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(2))),
    arrow("é", pa.dictionary(pa.int8(), pa.string())),
    *(pandas("é", kind) for kind in ("object", "string", "category")),
    *(polars("é", kind) for kind in (pl.String, pl.Categorical, pl.Enum(["é"]), pl.Object)),
    *(duck("é", kind) for kind in ("varchar", "enum('é')")),
]
TRUTHS = [arrow(True, pa.bool_()), pandas(True, "boolean"), polars(True, pl.Boolean), duck(True, "boolean")]
TIMES = [
    *(arrow(NAIVE, pa.timestamp(unit)) for unit in ("s", "ms", "us", "ns")),
    arrow(NOON, pa.timestamp("us", "Asia/Tokyo")),
    *(pandas(NAIVE, kind) for kind in ("datetime64[ns]", "object", "period[h]")),
    pandas(NOON, "datetime64[ms, America/New_York]"),
    polars(NOON, pl.Datetime("ns", "UTC")),
    *(duck(NAIVE, kind) for kind in ("timestamp", "timestamp_ns")),
    duck(NOON, "timestamptz"),
]
DATES = [
    *(arrow(NOON.date(), kind) for kind in (pa.date32(), pa.date64())),
    polars(NOON.date(), pl.Date),
    duck(NOON.date(), "date"),
]
SPANS = [
    *(arrow(dt.timedelta(seconds=90), pa.duration(unit)) for unit in ("s", "ns")),
    pandas(dt.timedelta(seconds=90), "timedelta64[us]"),
    polars(dt.timedelta(seconds=90), pl.Duration),
    duck("90 seconds", "interval"),
]
CLOCKS = [arrow(dt.time(12, 30), pa.time32("s")), polars(dt.time(12, 30), pl.Time), duck("12:30:00", "time")]
BIG_IDS = [
    arrow(Decimal(BIG), pa.decimal128(20, 0)),
    arrow(Decimal(BIG), pa.decimal128(38, 10)),
    arrow(BIG, pa.uint64()),
    pandas(BIG, "object"),
    polars(BIG, pl.Int128),
    duck(BIG, "decimal(38,0)"),
]
UUIDS = [arrow(UUID.bytes, pa.uuid()), pandas(UUID, "object"), duck(UUID, "uuid")]
VECTOR = {"type": 1, "size": None, "indices": None, "values": [0.3, 0.7]}
PAIRS = [
    *(arrow([0.3, 0.7], kind) for kind in (pa.list_(pa.float32()), pa.large_list(pa.float64()))),
    ("spark vector", lambda: pa.table({"x": [VECTOR, None]})),
    polars([0.3, 0.7], pl.Array(pl.Float32, 2)),
    duck([0.3, 0.7], "double[]"),
]
# Each group of types, the CSV cell that holds the same value, and the jobs that such a column can have.
GROUPS = [
    (ONES, "1", "feature id label score prediction"),
    (FRACTIONS, "0.7", "feature score"),
    (WORDS, "é", "feature id label prediction"),
    (TRUTHS, "True", "feature label prediction"),
    (TIMES, "2024-03-01T12:00:00Z", "timestamp"),
    (DATES, "2024-03-01", "feature timestamp"),
    (SPANS, "90", "feature"),
    (CLOCKS, "12:30:00", "feature"),
    (BIG_IDS, str(BIG), "feature id"),
    (UUIDS, str(UUID), "id"),
    (PAIRS, "0.7", "score"),
    ([pandas(pd.Interval(0, 5), "category")], '"(0, 5]"', "feature"),
]
# Parquet cannot hold these, or holds them as bytes that have no type.
NOT_IN_PARQUET = ("Sparse", "Object", "Int128", "interval", "pandas category")


def meaning(table, job, positive):
    """What the reference, a prediction and an outcome each read from column x, when it has this job."""
    rest = {
        "id": ["a", "b"],
        "timestamp": ["2024-01-01"] * 2,
        "score": [0.5, 0.5],
        "label": [positive or "1"] * 2,
    }
    table = table.with_columns({name: pa.array(values) for name, values in rest.items() if name != job})
    keys = {"task": "binary", "positive_label": positive, "columns": {} if job == "feature" else {job: "x"}}
    config = build_config({"models": {"m": keys}}, Path("config"))
    settings, task, found = config.models["m"], config.models["m"].create_task(), []
    reference = to_reference(table, settings)
    found += [
        reference.rows.features,
        reference.rows.outputs,
        reference.rows.times,
        reference.labelled.outcomes,
    ]
    for side, readers in subscriptions(config).items():
        [records] = EventTable(table, side, config).chunks(10)
        [events] = Decoder(readers).decode(records, 2**60).events.values()
        read = (
            task.read_outcomes(events.fields)
            if side == "outcomes"
            else task.read_predictions(events.fields).columns
        )
        features = [row.get("x") for row in events.features]
        found += [events.ids, events.times, read, [str(each).lower().removesuffix(".0") for each in features]]
    return json.dumps(found, default=np.ndarray.tolist)


@pytest.mark.parametrize(
    ("name", "make", "cell", "jobs"),
    [pytest.param(name, make, cell, jobs, id=name) for types, cell, jobs in GROUPS for name, make in types],
)
def test_a_type_reads_as_its_csv_cell_in_memory_and_from_parquet(tmp_path, name, make, cell, jobs):
    (csv := tmp_path / "t.csv").write_text(f"x,\n{cell},\nNULL,\n", "utf-8")
    tables = [to_table(make(), "t")]
    if not any(word in name for word in NOT_IN_PARQUET) and not (
        name == "pandas object" and "id" in jobs and cell != "é"
    ):
        data, path = make(), tmp_path / "t.parquet"
        write = getattr(data, "write_parquet", None) or getattr(data, "to_parquet", None)
        write(str(path)) if write else pq.write_table(data, path)
        tables.append(to_table(path, "t"))
    positive = "é" if cell == "é" else None
    for job in jobs.split():
        expected = meaning(to_table(csv, "t"), job, positive)
        assert [meaning(table, job, positive) for table in tables] == [expected] * len(tables), job


def test_a_pandas_categorical_of_numbers_is_categorical(tmp_path):
    frame = pd.DataFrame({"store": pd.Categorical([3, 7, 3]), "score": 0.5})
    frame.to_parquet(path := tmp_path / "t.parquet")
    settings = build_config({"models": {"m": {"task": "binary"}}}, path).models["m"]
    for data in (frame, path):
        assert to_reference(to_table(data, "t"), settings).rows.features["store"].tolist() == ["3", "7", "3"]


def test_sparks_int96_times_are_in_utc_whatever_the_models_zone(tmp_path):
    table = pa.table({"timestamp": [NAIVE], "score": [0.5]}, metadata={"org.apache.spark.version": "4.0.0"})
    pq.write_table(table, path := tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    settings = build_config({"models": {"m": {"task": "binary", "timezone": "Asia/Tokyo"}}}, path).models["m"]
    assert to_reference(to_table(path, "t"), settings).rows.times.tolist() == [NOON.timestamp() * 1e6]
