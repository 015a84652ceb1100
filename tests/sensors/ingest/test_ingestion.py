import gzip
import json
import os
import subprocess
import sys
from collections import Counter
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stoplab import StoplabError, ingest, read_trace
from stoplab.traces.events import explain, read_events


def alert(when, sid=7, priority=1, category="Misc Attack", source="192.0.2.9"):
    classes = f"[Classification: {category}] [Priority: {priority}]"
    return f"{when}.000000  [**] [1:{sid}:1] Rule {sid} [**] {classes} {{TCP}} {source}:1 -> 192.0.2.1:80\n"


def login(when):
    return f"{when} web sshd[7]: Failed password for root from 192.0.2.9 port 1 ssh2\n"


def logins(start, minutes):
    return "".join(
        login((datetime.fromisoformat(start) + timedelta(minutes=each)).isoformat() + "Z") for each in minutes
    )


def times(done):
    return np.datetime_as_string(done.trace.time[(done.trace.counts > 0).any(axis=1)], "m").tolist()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 7200), st.integers(0, 4)), min_size=1), st.sampled_from([1, 30, 420]))
def test_counts_agree_with_a_plain_tally(read, alerts, step):
    start = datetime(2023, 12, 31, 23)
    log = "".join(alert(f"{start + timedelta(seconds=at):%m/%d-%H:%M:%S}", priority=rank) for at, rank in alerts)
    trace = read(log, step=step, year=2023 + (min(alerts)[0] >= 3600)).trace
    origin = int(np.datetime64(start, "s").astype(int))
    tally = Counter(((origin + at) // step * step, int(rank not in (1, 2))) for at, rank in alerts)
    seconds = trace.time.astype("datetime64[s]").astype(int)
    assert {(seconds[row], column): trace.counts[row, column] for row, column in np.argwhere(trace.counts > 0)} == tally


def test_a_missing_year_comes_from_the_files_own_time(tmp_path):
    log = tmp_path / "auth.log"
    log.write_text(login("Jan  1 00:01:00") + login("Dec 31 23:59:00"))
    os.utime(log, (datetime(2022, 1, 5).timestamp(),) * 2)
    done = ingest(log, 60)
    assert times(done) == ["2021-12-31T23:59", "2022-01-01T00:01"]
    assert "--year" in done.notes[0]


def test_a_missing_year_comes_from_other_dates_or_is_asked_for(read):
    assert times(read(login("Mar 15 10:00:00"), alert("03/15/2019-10:01:00")))[0] == "2019-03-15T10:00"
    assert times(read(login("Mar 15 10:00:00"), intrusions=["2018-03-15T10:00..1m"])) == ["2018-03-15T10:00"]
    with pytest.raises(StoplabError, match="--year"):
        read(login("Mar 15 10:00:00"), alert("09/15/2019-10:01:00"))
    with pytest.raises(StoplabError, match=r"29 February.*--year"):
        read(login("Feb 29 10:00:00"), year=2023)
    with pytest.raises(StoplabError, match=r"whole calendar.*--year"):
        read("".join(login(f"{datetime(2023, 1, 1) + timedelta(days):%b %e %T}") for days in range(0, 400, 5)))


def test_an_ambiguous_date_is_asked_about(read):
    with pytest.raises(StoplabError, match="--date-order"):
        read(alert("10/05/11-10:00:00"))
    assert times(read(alert("10/05/11-10:00:00"), date_order="ymd")) == ["2010-05-11T10:00"]
    assert times(read(alert("10/05/11-10:00:00") + alert("10/20/11-10:00:00")))[0] == "2011-10-05T10:00"


def test_a_zone_is_asked_for_where_it_matters(read):
    zoned, bare = login("2024-07-01T12:00:00+02:00"), alert("07/01/2024-12:00:00")
    with pytest.raises(StoplabError, match="--timezone"):
        read(zoned, bare)
    with pytest.raises(StoplabError, match="--timezone"):
        read(zoned, intrusions=["2024-07-01T12:00..1m"])
    with pytest.raises(StoplabError, match="--timezone"):
        read(bare, intrusions=["2024-07-01T12:00Z..1m"])
    done = read(zoned, bare, timezone="Europe/Stockholm", intrusions=["2024-07-01T12:00..1m"])
    assert (times(done), done.trace.counts.tolist()) == (["2024-07-01T10:00"], [[1, 0, 1]])


def test_summer_time_leaves_no_hole(read):
    done = read(login("Mar 31 01:59:00") + login("Mar 31 03:00:00"), year=2024, timezone="Europe/Stockholm")
    assert done.trace.counts[:, 2].tolist() == [1, 1]


def test_the_hour_that_a_clock_repeats_is_missing(read):
    clocks = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    done = read(
        "".join(login(f"Oct 27 {each}:00") for each in clocks), step=1800, year=2024, timezone="Europe/Stockholm"
    )
    assert done.trace.counts[:, 2].tolist() == [1, 2, 2, -1, -1, 1]


def test_each_intrusion_ends_an_episode(read):
    log = logins("2024-03-15T10:00", range(8))
    assert set(read(log).trace.intrusion) == {-1}
    trace = read(log, intrusions=["2024-03-15T10:01:30..2024-03-15T10:03", "2024-03-15 10:05/1m"]).trace
    assert trace.intrusion.tolist() == [0, 1, 1, 0, 0, 1, 0, 0]
    assert trace.episode.tolist() == [1, 1, 1, 2, 2, 2, 3, 3]
    assert trace.step.tolist() == [1, 2, 3, 1, 2, 3, 1, 2]


@pytest.mark.parametrize(
    ("window", "reason"),
    [
        ("2024-04-15T10:00..1h", "outside the logs"),
        ("2024-03-15T10:05..2024-03-15T10:01", "does not end after"),
        ("yesterday..today", "not a time"),
        ("2024-03-15T10:00", "not a window"),
    ],
)
def test_bad_windows(read, window, reason):
    with pytest.raises(StoplabError, match=reason):
        read(logins("2024-03-15T10:00", range(8)), intrusions=[window])


def test_gaps_are_missing_and_calm_is_zero(read):
    def column(*logs, **options):
        return read(*logs, step=3600, **options).trace.counts[:, 2].tolist()

    early, late = logins("2024-03-15T10:00", [0, 60]), logins("2024-03-15T15:00", [0, 60])
    assert column(early + late) == [1, 1, 0, 0, 0, 1, 1]
    assert column(late, early) == [1, 1, -1, -1, -1, 1, 1]
    assert column(early + late, max_silence=7200) == [1, 1, -1, -1, -1, 1, 1]
    assert column(early + late, gaps=["2024-03-15T13:00..1h"]) == [1, 1, 0, -1, 0, 1, 1]
    assert column(early + late, since="2024-03-15T11:00", until="2024-03-15T13:00") == [1, 0]


def test_a_rotation_is_no_gap(read):
    assert read(logins("2024-03-15T10:00", [0, 2]), logins("2024-03-15T10:06", [0])).trace.counts[:, 2].min() == 0


def test_a_feed_is_missing_where_only_another_has_lines(read):
    done = read(logins("2024-03-15T10:00", range(0, 240, 60)), alert("03/15/2024-11:00:00"), step=3600, timezone="UTC")
    assert done.trace.counts[:, 0].tolist() == [-1, 1, -1, -1]


def test_a_feed_that_starts_a_moment_later_was_calm(read):
    done = read(logins("2024-03-15T10:00", range(3)), alert("03/15/2024-10:01:00"), timezone="UTC")
    assert done.trace.counts[:, 0].tolist() == [0, 1, 0]


def test_missed_heartbeats_are_an_outage(read):
    beats = [*range(12), *range(30, 33)]
    log = "".join(f'{{"timestamp":"2024-03-15T10:{at:02}:00.0+0000","event_type":"stats"}}\n' for at in beats)
    done = read(log)
    assert np.flatnonzero(done.trace.counts[:, 0] == 0).tolist() == beats
    assert any("Every count is zero" in note for note in done.notes)


def test_a_stray_date_adds_one_row_and_too_many_steps_are_refused(read):
    assert len(read(logins("1970-01-01T00:00", [0]) + logins("2024-03-15T10:00", [0, 1])).trace) == 3
    with pytest.raises(StoplabError, match=r"limit of 10,000,000.*--step"):
        read(logins("2024-03-15T10:00", [0, 600]), step=0.001)


def test_nothing_counts_twice(read, tmp_path):
    log = logins("2024-03-15T10:00", range(3))
    assert read(log, gzip.compress(log.encode())).totals["logins"] == 3
    assert ingest([tmp_path / "log0", tmp_path / ".." / tmp_path.name / "log0"]).totals["logins"] == 3
    eve = {
        "timestamp": "2024-03-15T10:00:00.123456+0100",
        "event_type": "alert",
        "alert": {"signature_id": 7, "severity": 1},
    }
    with pytest.raises(StoplabError, match="same alerts"):
        read(alert("03/15/2024-10:00:00").replace(".000000", ".123456"), json.dumps(eve))


NOISY = alert("03/15/2024-10:00:00", 1, 3, "Not Suspicious") * 6 + alert("03/15/2024-10:00:00", 2) * 3
NOISY += alert("03/15/2024-10:00:00", 3, source="192.0.2.66")


def test_channels(read):
    def counts(**options):
        trace = read(NOISY, **options).trace
        return {name: count for name, count in zip(trace.channels, trace.counts[0], strict=True) if count > 0}

    assert counts(by_category=True) == {"not_suspicious": 6, "misc_attack": 4}
    assert counts(rare=2) == {"severe": 3, "warning": 6, "rare": 1}
    assert counts(ignore=["1", "rule 3"]) == {"severe": 3}
    noisiest = read(NOISY, ignore=["1:1"]).noisiest
    assert [(each["rule"], each["share"], each["ignored"]) for each in noisiest[:2]] == [
        ("1", 0.6, True),
        ("2", 0.3, False),
    ]


def test_a_long_log_in_workers_with_its_events(read, tmp_path):
    lines = [alert(f"03/15/2024-10:{n % 60:02}:00", n % 7, 1 + n % 3, source=f"192.0.2.{n % 11}") for n in range(4620)]
    done = read("".join(lines) * 50, out=tmp_path / "t.parquet")
    assert done.totals == {"severe": 154_000, "warning": 77_000, "logins": 0}
    assert (read_trace(tmp_path / "t.parquet").counts[:, :2].sum(axis=1) == 3850).all()
    assert sum(event.count for event in read_events(tmp_path / "t.parquet")) == 231_000
    assert explain(tmp_path / "t.parquet", [(1, 1, 2)])[0]["signatures"][0]["count"] == 1100


def test_a_long_log_after_polars_has_started_its_threads(tmp_path):
    """In a process of its own, since another test's threads would keep the workers from being forked."""
    (tmp_path / "fast.log").write_text(alert("03/15/2024-10:00:00") * 210_000)
    code = """
import polars, stoplab
polars.select(n=polars.int_range(10**6) % 7).group_by("n").len()
for out in ("t.parquet", "t.csv"):
    stoplab.ingest("fast.log", out=out)
    print(stoplab.read_trace(out).counts[0, 0])
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.stdout.split(), done.stderr) == (["210000"] * 2, "")
