from stoplab import read_trace

LOG = "".join(
    f"03/15/2024-10:0{minute}:00.1  [**] [1:7:1] Probe \x1b[2J [**] [Priority: {minute}] {{UDP}} ::9:1 -> ::1:2\n"
    for minute in range(4)
)


def test_standard_input_to_a_trace(cli, tmp_path):
    out = tmp_path / "t.csv"
    result = cli.json(
        "ingest", "-", "--step", "1m", "--intrusion", "2024-03-15T10:02..2m", "--out", out, input=LOG + "?"
    )
    assert [result[key] for key in ("steps", "severe", "warning", "logins", "unread")] == [4, 2, 2, 0, 1]
    assert read_trace(out).intrusion.tolist() == [0, 0, 1, 1]
    assert "--overwrite" in cli.refusal("ingest", "-", "--out", out, input=LOG)


def test_the_summary_shows_unread_lines_and_signatures_as_plain_text(cli, tmp_path):
    done = cli.run("ingest", "-", "--out", tmp_path / "t.csv", input=LOG + "\x1b[2J")
    assert "line 5" in done.stderr
    assert "100%" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr


def test_a_refusal_writes_nothing(cli, tmp_path):
    assert "No such file" in cli.refusal("ingest", tmp_path / "absent.log", "--out", tmp_path / "t.csv")
    assert "no known kind" in cli.refusal("ingest", "-", "--out", tmp_path / "t.csv", input="hello")
    assert not list(tmp_path.iterdir())
