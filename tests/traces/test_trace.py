import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoplab import StoplabError, Trace, read_trace, write_trace
from stoplab.traces.csv_file import csv_line
from stoplab.traces.events import event_line, events_path, explain
from stoplab.traces.meta import meta_path

CLEAN = "episode,step,intrusion,severe,logins\na,1,0,3,\na,2,1,1200,4\nb,1,,0,0\n"
ROWS = [["a", 1, 0, 3, -1], ["a", 2, 1, 1200, 4], ["b", 1, -1, 0, 0]]


def rows(trace):
    return np.column_stack([trace.episode.astype(object), trace.step, trace.intrusion, trace.counts]).tolist()


@pytest.fixture
def opened(tmp_path):
    def read(content, name="t.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_trace(tmp_path / name)

    return read


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_version_1_opens(suffix):
    trace = read_trace(Path(__file__).parent / "version_1" / f"trace.{suffix}")
    assert rows(trace) == ROWS
    assert (trace.step_seconds, trace.time[1]) == (30, np.datetime64("2026-03-01T10:00:30"))
    assert [len(episode) for episode in trace.episodes()] == [2, 1]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@given(
    st.lists(
        st.tuples(st.integers(-1, 1), st.integers(-1, 10**12), st.text("a=+@'\",;#é", max_size=5).map(str.strip)),
        min_size=1,
    )
)
def test_what_is_written_is_read(tmp_path_factory, suffix, data):
    intrusion, counts, actions = map(np.array, zip(*data, strict=True))
    steps = np.arange(len(data))
    time = np.where(counts < 0, np.datetime64("NaT"), np.datetime64("2026-03-01", "us") + steps * 250_000)
    trace = Trace(
        steps // 3, steps, intrusion, ("x",), counts[:, None], time, steps % 2, actions, steps > 1, {"seed": 1}
    )
    path = tmp_path_factory.mktemp("trace") / f"t.{suffix}"
    write_trace(trace, path)
    again = read_trace(path)
    for name in ("episode", "step", "intrusion", "counts", "time", "stops_taken", "attacker_action", "late"):
        np.testing.assert_array_equal(getattr(again, name), getattr(trace, name))
    assert again.provenance["seed"] == 1


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("1200", "1200,0"),
        CLEAN.replace(",", "\t").replace("1200", "1.2E+03"),
        CLEAN.replace(",", " , ").replace("1200", "1\xa0200"),
        CLEAN.replace("\n", ",a remark\n"),
        CLEAN.replace("\n", ',a long" remark\n'),
        CLEAN.replace("\n", ',"remark, quoted"\n'),
        CLEAN.replace("episode,step,intrusion,severe", '"Episode",STEP, Intrusion,Severe'),
        "Alerts by step,,,,\n\n" + CLEAN.replace("\nb", "\n,,,,\n \n# a remark\nb") + ",,,,",
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("a,1,0,3,", "a,1,FALSE,3.0,NA").replace("a,2,1", "a,2,True"),
        "episode,step,intrusion,severe,logins\na,2,1,1200,4\nb,1,,0,0\na,1,0,3,",
        ",episode,step,intrusion,severe,logins\n0,a,1,0,3,\n1,a,2,1,1200,4\n2,b,1,,0,0\n",
    ],
)
def test_a_trace_as_people_save_it(opened, saved):
    trace = opened(saved)
    assert (rows(trace), trace.channels) == (ROWS, ("severe", "logins"))


@pytest.mark.parametrize(
    ("saved", "reason"),
    [
        (CLEAN.replace("1200", "-4"), "line 3: '-4' in column 'severe' is not a count"),
        (CLEAN.replace("1200", "1.000"), "line 3.*no separators"),
        ("Title\n\n" + CLEAN.replace("\na,2,1", "\n\na,2,2"), "line 6.*'intrusion' is not 0, 1"),
        (CLEAN.replace("a,2", "a,1"), "line 3: episode a has step 1 twice"),
        (CLEAN.replace("b,1", ",1"), "line 4: the episode is empty"),
        (CLEAN + "b,2", "line 5: 2 cells, but the header has 5"),
        (CLEAN.replace("3,\n", "3\n").replace(",4", ",4,5"), "line 2: 4 cells, but the header has 5"),
        (CLEAN.replace("1200,4", '"1200,4"'), "line 3: 4 cells, but the header has 5"),
        ("time,intrusion,x\n2026-03-1,0,1\n", "line 2.*year first"),
        ("time,intrusion,x\n2026-03-01 02:00:00 PM,0,1\n", "line 2.*year first"),
        (CLEAN.replace("logins", "Severe"), "two columns named 'severe'"),
        (CLEAN.replace("intrusion", "intrusoin"), "'intrusoin' and none named 'intrusion'"),
        ("time,intrusion,x\n01/02/2026 10:00,0,1\n", "line 2.*year first"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.partition("\n")[2], "no header"),
        (CLEAN.partition("\n")[0], "no rows"),
    ],
)
def test_refusals_name_the_cause(opened, saved, reason):
    with pytest.raises(StoplabError, match=reason):
        opened(saved)


@pytest.mark.parametrize("first", ["", "2026-03-01T08:00:00Z"])
@pytest.mark.parametrize("time", ["09:00", "09:00:00 utc", "10:00:00+01:00", "10:00:00 Europe/Stockholm"])
def test_times_are_read_as_utc(opened, first, time):
    trace = opened(f"intrusion,x,time\n0,1,{first}\n0,1,2026-03-01 {time}\n")
    assert trace.time[1] == np.datetime64("2026-03-01T09:00")


def test_a_data_frames_own_types_are_read(tmp_path):
    path = tmp_path / "t.parquet"
    frame = pl.DataFrame(ROWS, ["episode", "step", "intrusion", "severe", "logins"], orient="row")
    frame = frame.with_columns(pl.col(pl.Int64).replace(-1, None))
    frame.cast({"episode": pl.Categorical, "step": pl.UInt8, "intrusion": bool, "logins": float}).write_parquet(path)
    assert rows(read_trace(path)) == ROWS
    for severe, reason in [(pl.duration(days=1), "row 1.*not a count"), (pl.lit([1]), "holds lists")]:
        frame.with_columns(severe=severe).write_parquet(path)
        with pytest.raises(StoplabError, match=reason):
            read_trace(path)


def test_csv_is_written_as_version_1_was(tmp_path):
    stored = Path(__file__).parent / "version_1" / "trace.csv"
    write_trace(read_trace(stored), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_bytes() == stored.read_bytes()


def test_a_damaged_or_newer_file_is_refused(opened, tmp_path):
    with pytest.raises(StoplabError, match="not a whole Parquet file"):
        opened(CLEAN, "t.parquet")
    with pytest.raises(StoplabError, match="not a whole Parquet file"):
        opened(f"PAR1{CLEAN}PAR1", "t.parquet")
    meta_path(tmp_path / "t.csv").write_text(json.dumps({"format": 2, "provenance": []}))
    with pytest.raises(StoplabError, match="Upgrade"):
        opened(CLEAN)


def test_rows_can_be_appended_and_hold_no_formula(opened):
    row = csv_line([1, 1, True, -1, datetime(2026, 3, 1, tzinfo=UTC), "=1+1"])
    assert row == "1,1,1,,2026-03-01T00:00:00Z,'=1+1\n"
    trace = opened(csv_line(["episode", "step", "intrusion", "x", "time", "attacker_action"]) + row)
    assert trace.attacker_action.tolist() == ["=1+1"]


def test_events_explain_a_span(tmp_path):
    path = tmp_path / "t.csv"
    assert explain(path, [(1, 1, 2)]) == [{"signatures": [], "sources": []}]
    events = [
        (1, 1, "severe", 2, "A", "x"),
        (1, 2, "severe", 5, "B", "x"),
        (1, 2, "stop", 1, "S"),
        (1, 3, "severe", 9, "C"),
    ]
    events_path(path).write_text("".join(event_line(*event, more=1) for event in events) + '{"episo')
    signatures = [{"signature": "B", "count": 5}, {"signature": "A", "count": 2}]
    assert explain(path, [(1, 1, 2)]) == [{"signatures": signatures, "sources": [{"source": "x", "count": 7}]}]
