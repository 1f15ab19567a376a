import gzip
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from structlog.testing import capture_logs

from monitor.common.errors import InputError
from monitor.config.load import build_config
from monitor.files.reference import events_per_hour, read_reference
from monitor.tasks.fields import with_none
from tests.support.data import dataset, outside

HEADER = "id,timestamp,city,km,score,label\n"
BODY = (
    "a,2025-01-01T00:00:00Z,Zürich,1400.5,0.25,0\n"
    "b,2025-01-01T01:00:00Z,Oslo,,0.5,1\n"
    "c,2025-01-01T02:00:00Z,,2500,0.75,\n"
    "d,2025-01-01T03:00:00Z,Oslo,7.5,1,1\n"
)
CSV = HEADER + BODY
EUROPEAN = CSV.replace(",", ";").replace(".", ",")
TIMES = [1_735_689_600_000_000 + hour * 3_600_000_000 for hour in range(4)]
CLEAN = {
    "features": {"city": ["Zürich", "Oslo", None, "Oslo"], "km": [1400.5, None, 2500, 7.5]},
    "outputs": {"score": [0.25, 0.5, 0.75, 1]},
    "times": TIMES,
    "labelled": [(0.25, 0), (0.5, 1), (1, 1)],
}


def model(**keys):
    return build_config({"models": {"m": {"task": "binary"} | keys}}, Path("config.yaml")).models["m"]


@pytest.fixture
def read(tmp_path):
    """The reference as plain values. Its warnings are left in `read.warnings`."""

    def read(content, name="reference.csv", **keys):
        path = tmp_path / name
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        with capture_logs() as logs:
            data = read_reference(path, model(**keys))
        read.warnings = "\n".join(" ".join(map(str, log.values())) for log in logs)
        pairs = data.labelled and zip(data.labelled.payloads, data.labelled.outcomes, strict=True)
        return {
            "features": {name: with_none(column) for name, column in data.rows.features.items()},
            "outputs": {name: with_none(column) for name, column in data.rows.outputs.items()},
            "times": None if data.rows.times is None else data.rows.times.tolist(),
            "labelled": pairs and [(payload, outcome["label"]) for payload, outcome in pairs],
        }

    return read


def each_line(text, change):
    return "".join(change(line) + "\n" for line in text.splitlines())


SAME = {
    "plain": CSV,
    "gzip": gzip.compress(CSV.encode()),
    "byte order mark": "\ufeff" + CSV,
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "no final newline": CSV.rstrip(),
    "semicolons": CSV.replace(",", ";"),
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "spaces": CSV.replace(",", " , "),
    "all quoted": each_line(CSV, lambda line: ", ".join(f'"{cell}"' for cell in line.split(","))),
    "header case": " ID,TimeStamp,city ,km, Score ,Label\n" + BODY,
    "empty rows": "\n" + CSV.replace("\nb", "\n\n  \n,,,,,\nb") + "\n,,,,,\n",
    "trailing separator": each_line(CSV, lambda line: line + ","),
    "trailing separator below the header": HEADER + each_line(BODY, lambda line: line + ","),
    "index": "," + HEADER + "".join(f"{row},{line}\n" for row, line in enumerate(BODY.splitlines())),
    "index saved twice": "Unnamed: 0," + HEADER + each_line(BODY, lambda line: "1," + line),
    "header repeated": CSV.replace("\nc", f"\n{HEADER}c"),
    "decomposed accent": CSV.replace("ü", "u\u0308"),
    "missing words": CSV.replace("Oslo,,", "Oslo,N/A,").replace("Z,,", "Z,NULL,").replace("75,", "75,NaN"),
    "infinity": CSV.replace("Oslo,,", "Oslo,-inf,"),
    "exponent": CSV.replace("2500", "2.5E+03"),
    "full-width digits": CSV.replace("2500", "\uff12\uff15\uff10\uff10"),
    "labels as floats": CSV.replace(",0\n", ",0.0\n").replace(",1\n", ",1.0\n"),
    "labels as booleans": CSV.replace(",0\n", ",False\n").replace(",1\n", ",TRUE\n"),
    "times with spaces": CSV.replace("T0", " 0").replace(":00Z", ":00+00:00"),
    "times without zone": CSV.replace(":00Z", ":00"),
    "normalized json": CSV.replace("city,km", "features.city,features.km"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_spellings_give_the_clean_result_in_silence(read, content):
    assert read(content) == CLEAN
    assert not read.warnings


NOTED = {
    "title": ("Scores for March, by city\n\n" + CSV, "above the column names"),
    "details": ("Model,churn,,,,\nExported,today,,,,\n" + CSV, "above the column names"),
    "separator line": ("sep=;\n" + CSV.replace(",", ";"), "above the column names"),
    "groups": ("Event,Event,Input,Input,Output,Output\n" + CSV, "above the column names"),
    "totals": (CSV + "Total,,,3908,2.5,2\n", "totals"),
    "units": (HEADER + "text,UTC,,km,%,\n" + BODY, "line 2: column 'timestamp' holds 'UTC'"),
    "ragged": (CSV + "e,1,2\n", "line 6: the header has 6 cells and this row 3"),
    "text after a quote": (CSV + 'e,"a"b,,,,\n', "line 6: not valid CSV"),
    "word among numbers": (CSV.replace("Oslo,,", "Oslo,far,"), "line 3: column 'km' holds 'far'"),
    "spreadsheet error": (CSV.replace("Oslo,,", "Oslo,#DIV/0!,"), "'#DIV/0!', which is not a number"),
    "bad label": (CSV.replace("75,", "75,maybe"), "line 4: column 'label' holds 'maybe'"),
    "empty column": (each_line(CSV, lambda line: line + ",").replace("label,", "label,note"), "'note'"),
}


@pytest.mark.parametrize(("content", "warning"), NOTED.values(), ids=NOTED)
def test_what_is_left_out_is_named_and_costs_nothing_else(read, content, warning):
    assert read(content) == CLEAN
    assert warning in read.warnings


REFUSED = {
    "empty": ("", "it is empty"),
    "header only": (HEADER, "has no rows"),
    "no header": (BODY, "line 1: this row holds numbers"),
    "repeated name": (CSV.replace("city", "km"), "2 columns are named 'km'"),
    "decimal comma": (EUROPEAN, "line 2: column 'km' holds '1400,5'; set files.decimal"),
    "thousands": (CSV.replace("1400.5", '"1,400.5"').replace("2500", '"2,500"'), "set files.decimal"),
    "thousands points": (
        "km;score\n529;1\n1.400;0\n",
        "line 3: column 'km' holds '1.400'; set files.decimal",
    ),
    "money": (CSV.replace("1400.5", "$1400.5").replace("2500", "$2500"), "save it as a plain number"),
    "percent scores": (
        CSV.replace(",0.", ","),
        "line 2: column 'score' holds '25', which is not from 0 to 1",
    ),
    "worded labels": (CSV.replace(",0\n", ",no\n").replace(",1\n", ",yes\n"), "set positive_label"),
    "day or month first": (CSV.replace("2025-01-01T", "03/04/2025 "), "timestamp_format"),
    "code page": (CSV.encode("cp1252"), "line 2: not UTF-8 text; save it as UTF-8, or set files.encoding"),
    "utf-16": (CSV.encode("utf-16"), "files.encoding"),
    "open quote": (CSV.replace("Zürich", '"Zürich'), "line 2: a quote opens here"),
    "unquoted separators": (CSV + BODY.replace("T0", ",0"), "line 6: the header has 6 cells and this row 7"),
    "cut gzip": (gzip.compress(CSV.encode())[:-12], "cut short"),
    "cut parquet": (b"PAR1\x15\x04", "cut short"),
    "workbook": (b"PK\x03\x04rest", "save the table as CSV"),
    "json array": ('[{"score": 1}, {"score": 0}]', "one JSON array"),
    "only an envelope": ("id,label\n1,0\n", "neither features nor outputs"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_names_the_file_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=r"reference\.csv") as error:
        read(content)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (EUROPEAN, {"files": {"decimal": ","}}),
        (EUROPEAN.replace("1400", "1.400").replace("2500", "2\xa0500"), {"files": {"decimal": ","}}),
        (CSV.replace("2500", '"2,500"'), {"files": {"decimal": "."}}),
        (CSV.encode("cp1252"), {"files": {"encoding": "cp1252"}}),
        (CSV.replace(",", "\t").encode("utf-16"), {"files": {"encoding": "utf-16"}}),
        (CSV.replace("Z,,", "Z,NA,").replace("Oslo,,", "Oslo,-99,"), {"files": {"missing": ["NA", -99]}}),
        (CSV.replace(",0\n", ",no\n").replace(",1\n", ",yes\n"), {"positive_label": "yes"}),
        (CSV.replace("2025-01-01T", "01/01/25 "), {"timestamp_format": "%d/%m/%y %H:%M:%SZ"}),
    ],
)
def test_a_setting_settles_what_is_ambiguous(read, content, keys):
    assert read(content, **keys) == CLEAN
    assert not read.warnings


def test_a_decimal_point_is_not_taken_for_thousands(read):
    with pytest.raises(InputError, match=r"holds '1400\.5'; set files\.decimal"):
        read(CSV, files={"decimal": ","})


@pytest.mark.parametrize("cells", [["2", "1.416"], ["2.000", "1.400"], ["2", "0.400"], ["2", "1.400", "1.5"]])
def test_three_decimals_are_decimals(read, cells):
    assert read("\n".join(["km", *cells]))["features"] == {"km": list(map(float, cells))}


def test_doubtful_categories_are_kept_and_named(read):
    assert read("region,score\nNA,1\nEU,1\neu,0\n")["features"] == {"region": ["NA", "EU", "eu"]}
    assert "files.missing" in read.warnings
    assert "['EU', 'eu']" in read.warnings


def test_declared_features_alone_are_read_under_their_own_names(read):
    content = "Zip Code,KM,rooms,other,score\n007,1,3.0,x,1\n12,2,,y,0\n"
    kinds = {"zip_code": "categorical", "km": "numeric", "rooms": "categorical"}
    expected = {"zip_code": ["007", "12"], "km": [1, 2], "rooms": ["3", None]}
    assert read(content, features=kinds)["features"] == expected


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"miles": "numeric"}, "lacks the feature 'miles'; its columns are 'id', "),
        ({"id": "categorical"}, "call it features.id"),
        ({"city": "numeric"}, r"line 2: column 'city' holds 'Zürich', which is not a number \(3 of 3"),
    ],
)
def test_declared_features_must_fit_the_file(read, features, message):
    with pytest.raises(InputError, match=message):
        read(CSV, features=features)


def test_labels_and_times_are_optional(read):
    assert read("version,model,paid,score\n1,m,True,0.5\n") == {
        "features": {"paid": ["true"]},
        "outputs": {"score": [0.5]},
        "times": None,
        "labelled": None,
    }


def test_lines_are_counted_past_a_cell_with_line_breaks(read):
    read('note,km,score\n"a\nb",1,1\nc,2,1\nd,far,0\n')
    assert "line 5: column 'km'" in read.warnings


def test_classes_keep_their_case_and_declared_scores_stay_features(read):
    content = "score_credit,Score_Cat,score_dog,Label\n700,0.75,0.25,Cat\n650,0.5,0.5,dog\n"
    found = read(content, task="multiclass", features={"score_credit": "numeric"})
    assert found["features"] == {"score_credit": [700, 650]}
    assert found["labelled"][0] == (["Cat", {"Cat": 0.75, "dog": 0.25}], "Cat")


@pytest.mark.parametrize("form", ["parquet", "flat json", "nested json", "nested parquet"])
def test_formats_agree(read, form):
    moments = [datetime.fromtimestamp(time / 1e6, UTC) for time in TIMES]
    outer = {"timestamp": moments, "label": [0, 1, None, 1]} | CLEAN["outputs"]
    features = pd.DataFrame(CLEAN["features"])
    inner = {"features": pa.Table.from_pandas(features).to_pylist(), "trace": list("wxyz")}
    frame = pd.DataFrame(outer | (inner if "nested" in form else CLEAN["features"]), index=[9, 3, 5, 1])
    if "json" in form:
        assert read(frame.to_json(orient="records", lines=True, date_format="iso"), "r.jsonl") == CLEAN
    else:
        assert read(pa.Table.from_pandas(frame), "r.parquet") == CLEAN


def test_parquet_types(read):
    table = pa.table(
        {
            "timestamp": pa.array([datetime.fromisoformat("2025-01-01T01:00")], pa.timestamp("ns")),
            "price": [Decimal("12.30")],
            "kind": pa.array(["a"], pa.large_string()).dictionary_encode(),
            "paid": [True],
            "raw": [b"\xff"],
            "tags": [["x"]],
            "scores": pa.array([[("a", 1.0)]], pa.map_(pa.string(), pa.float64())),
        }
    )
    found = read(table, "r.parquet", task="multiclass", timezone="Europe/Paris")
    assert found["features"] == {"price": [12.3], "kind": ["a"], "paid": ["true"], "raw": ["ff"]}
    assert (found["times"], found["outputs"]["score_a"]) == (TIMES[:1], [1])


def test_json_values_keep_their_types_across_a_long_file(read):
    lines = ['{"km": 1, "zip": "007", "score": NaN}'] * 40_000 + [
        '{"km": "far", "late": 2.5, "score": 1}',
        "{",
    ]
    features = read("\n".join(lines), "r.jsonl")["features"]
    assert {name: values[-2:] for name, values in features.items()} == {
        "km": [1, None],
        "zip": ["007", None],
        "late": [None, 2.5],
    }
    assert all(text in read.warnings for text in ("line 40001", "line 40002", "numbers stored as text"))


def test_the_size_limit(read, monkeypatch):
    monkeypatch.setattr("monitor.files.loading.MAX_TABLE_ROWS", 3)
    with pytest.raises(InputError, match="limit of 3 rows"):
        read(CSV)


def test_an_absent_file(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*No such file"):
        read_reference(tmp_path / "absent.csv", model())


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, len(CSV)), st.text(',;"\n\r\t\0 1.a{['), st.integers(0, 40))
def test_any_damage_gives_whole_columns_or_a_refusal(read, at, inserted, removed):
    try:
        found = read(CSV[:at] + inserted + CSV[at + removed :])
    except InputError:
        return
    assert len(set(map(len, (found["features"] | found["outputs"]).values()))) == 1


def test_the_rate_ignores_a_wild_timestamp():
    assert events_per_hour(np.append(np.arange(1000) * 60_000_000, 2**60)) == 60
    assert events_per_hour(np.array([5])) is None


@pytest.mark.parametrize(
    ("name", "task"),
    [("flights", "binary"), outside("flights_status", "multiclass"), outside("bike_sharing", "regression")],
)
def test_real_references_match_pandas(name, task):
    path = dataset(name) / "reference.csv.gz"
    data, frame = read_reference(path, model(task=task)), pd.read_csv(path)
    columns = data.rows.features | data.rows.outputs
    for column in frame.columns.drop(["id", "timestamp", "label"], errors="ignore"):
        np.testing.assert_array_equal(columns[column], frame[column].to_numpy())
    assert data.rows.times.tolist() == pd.to_datetime(frame.timestamp).dt.as_unit("us").astype(int).tolist()
    assert [outcome["label"] for outcome in data.labelled.outcomes] == frame.label.tolist()
