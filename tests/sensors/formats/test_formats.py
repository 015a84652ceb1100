"""Each sample holds the same three records, at 10:00, 10:01 and 10:03 on 15 March 2024."""

import bz2
import gzip
import json
import lzma
import random

import numpy as np
import pytest

from stoplab import StoplabError
from stoplab.sensors.formats import log_files

ALERTS = [("10:00:05", 101, 1), ("10:01:59", 102, 3), ("10:03:00", 103, 2)]
ALERT_COUNTS = [[1, 0, -1], [0, 1, -1], [0, 0, -1], [1, 0, -1]]
LOGIN_COUNTS = [[-1, -1, 1], [-1, -1, 1], [-1, -1, 0], [-1, -1, 1]]
FLOW = "192.0.2.9:4000 -> 192.0.2.1:80"
CLASSES = "[Classification: Misc Attack] [Priority: PRI]"
EVE = '"event_type":"alert","src_ip":"192.0.2.9","alert":{"signature_id":SID,"signature":"Probe","severity":PRI}'
FAILED = "Failed password for root from 192.0.2.9 port 4000 ssh2"

ALERT_FORMS = {
    "suricata fast": f"03/15/2024-CLOCK.000100  [**] [1:SID:1] Probe [**] {CLASSES} {{TCP}} {FLOW}",
    "snort 2 fast": f"03/15-CLOCK.000100  [Drop] [**] [1:SID:1] Probe [**] {CLASSES} {{TCP}} {FLOW}",
    "snort 2 with year": f"03/15/24-CLOCK.000100  [**] [1:SID:1] Probe [**] {CLASSES} {{TCP}} {FLOW}",
    "snort 3 fast": f'24/03/15-CLOCK.000100 [**] [1:SID:1] "Probe" [**] {CLASSES} [AppID: HTTP] {{TCP}} {FLOW}',
    "full": f"[**] [1:SID:1] Probe [**]\n{CLASSES} \n03/15-CLOCK.000100 {FLOW}\n"
    "TCP TTL:64 TOS:0x0 ID:1 IpLen:20 DgmLen:60 DF\n******S* Seq: 0x1  Ack: 0x0  Win: 0x2  TcpLen: 40\n"
    "TCP Options (1) => MSS: 1460 \n[Xref => http://example.org/1]\n",
    "full with link layer": f'[**] [1:SID:1] "Probe" [**]\n{CLASSES} \n[AppID: HTTP]\n'
    f"03/15-CLOCK.000100 02:00:00:00:00:01 -> 02:00:00:00:00:02 type:0x800 len:0x4A\n{FLOW} TCP TTL:64 TOS:0x0\n",
    "pfsense": '03/15/24-CLOCK.000100 ,1,SID,1,"Probe",TCP,192.0.2.9,4000,192.0.2.1,80,7,Misc Attack,PRI,alert,Allow',
    "snort 3 json": '{ "timestamp" : "03/15-CLOCK.000100", "proto" : "TCP", "src_ap" : "192.0.2.9:4000", '
    '"rule" : "1:SID:1", "msg" : "Probe", "priority" : PRI }',
    "eve": '{"timestamp":"2024-03-15TCLOCK.000100+0000",' + EVE + ',"payload":"\\ud800 {\\"timestamp\\":"}\n'
    '{"timestamp":"2024-03-15TCLOCK.000100+0000",' + EVE.replace('"alert",', '"drop",') + "}",
    "eve with no zone": '{"timestamp":"2024-03-15TCLOCK.000100",' + EVE + "}",
    "eve through syslog": 'Mar 15 CLOCK ids suricata[4]: {"timestamp":"2024-03-15TCLOCK.000100+0000",' + EVE + "}",
    "syslog": f"Mar 15 CLOCK ids snort[4]: [1:SID:1] Probe {CLASSES} {{TCP}} {FLOW}",
}
LOGIN_FORMS = {
    "classic": f"Mar 15 CLOCK web sshd[7]: {FAILED}\nMar 15 CLOCK web sshd[7]: Invalid user x from 192.0.2.9 port 1",
    "rfc 3339": f"2024-03-15TCLOCK.123456+00:00 web sshd-session[7]: {FAILED}",
    "rfc 5424": f"<38>1 2024-03-15TCLOCK.123Z web sshd 7 - - {FAILED}",
    "journalctl": f"-- Boot 0a1b --\nMar 15 CLOCK.123456 web sshd[7]: {FAILED}",
    "journalctl short-iso": f"2024-03-15TCLOCK+0000 web sshd[7]: {FAILED}",
    "journalctl short-full": f"Fri 2024-03-15 CLOCK UTC web sshd[7]: {FAILED}",
    "journalctl short-full in a named zone": f"Fri 2024-03-15 CLOCK CET web sshd[7]: {FAILED}",
    "journalctl short-unix": f"UNIX.000100 web sshd[7]: {FAILED}",
    "journalctl json": json.dumps({"__REALTIME_TIMESTAMP": "UNIX000100", "_COMM": "sshd", "MESSAGE": FAILED}),
    "busybox": f"Fri Mar 15 CLOCK 2024 auth.info sshd[7]: {FAILED}",
    "alpine": f"Mar 15 CLOCK web auth.info sshd[7]: {FAILED}",
    "key": "Mar 15 CLOCK web sshd[7]: Accepted publickey for a from 192.0.2.9 port 1 ssh2: RSA SHA256:abc",
    "vsftpd": 'Fri Mar 15 CLOCK 2024 [pid 7] [bob] FAIL LOGIN: Client "::ffff:192.0.2.9"',
    "vsftpd through syslog": 'Mar 15 CLOCK web vsftpd[7]: [ftp] OK LOGIN: Client "192.0.2.9", anon password "a@b"',
}
FORMS = ALERT_FORMS | LOGIN_FORMS


def records(name):
    def unix(clock):
        return str(np.datetime64(f"2024-03-15T{clock}").astype(int))

    return [
        FORMS[name].replace("CLOCK", at).replace("UNIX", unix(at)).replace("SID", str(sid)).replace("PRI", str(rank))
        + "\n"
        for at, sid, rank in ALERTS
    ]


def expected(name):
    return ALERT_COUNTS if name in ALERT_FORMS else LOGIN_COUNTS


@pytest.mark.parametrize("name", FORMS)
def test_each_form(read, tmp_path, name):
    order = "ymd" if name == "snort 3 fast" else None
    done = read("".join(records(name)), year=2024, date_order=order, out=tmp_path / "t.csv")
    assert done.trace.counts.tolist() == expected(name)
    assert done.trace.time[0] == np.datetime64("2024-03-15T10:00")
    assert done.files[0].unread == 0
    event = json.loads((tmp_path / "t.csv.events.jsonl").read_text().splitlines()[0])
    assert event["source"] == "192.0.2.9"
    assert event["signature"] == "Probe" or name in LOGIN_FORMS


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize(
    "spoil",
    [
        lambda lines: "".join(reversed(lines)),
        lambda lines: "\ufeff" + "".join(lines).replace("\n", "\r\n"),
        lambda lines: "".join(lines).replace("\n", "\r"),
        lambda lines: "".join(lines).rstrip("\n"),
        lambda lines: ("\0" * 5000).join(lines),
        lambda lines: "\n \n".join(lines).replace("\n", " \n"),
    ],
    ids=["reversed", "bom and crlf", "cr", "no final newline", "nuls", "spaces"],
)
def test_order_and_line_ends_change_nothing(read, name, spoil):
    assert read(spoil(records(name)), year=2024).trace.counts.tolist() == expected(name)


@pytest.mark.parametrize("name", [name for name in FORMS if "short-unix" not in name])
def test_a_line_torn_anywhere_leaves_the_next_whole(read, name):
    first, second, third = records(name)
    end = min(first.find("192.0.2.9") + 3 if "192.0.2.9" in first[-60:] else 999, len(first.rstrip()) - 30)
    cuts = range(1, min(end, first.index("192.0.2.9")))
    done = read(first + "".join(first[:cut] + second for cut in cuts) + third, step=3600, year=2024)
    torn = done.totals["logins" if name in LOGIN_FORMS else "warning"] - 2 * (name in LOGIN_FORMS)
    assert torn == len(cuts)
    assert len(done.trace) == 1
    assert done.files[0].unread > 0


@pytest.mark.parametrize("name", ["suricata fast", "snort 2 fast", "pfsense", "eve", "classic", "rfc 3339", "key"])
def test_two_whole_records_on_one_line_both_count(read, name):
    first, second, third = records(name)
    assert read(first.rstrip() + second + third, year=2024).trace.counts.tolist() == expected(name)


@pytest.mark.parametrize("name", FORMS)
def test_the_size_of_a_block_changes_nothing(read, monkeypatch, name):
    monkeypatch.setattr(log_files, "BLOCK_BYTES", random.Random(name).randrange(20, 90))
    done = read("".join(records(name)), year=2024)
    assert done.trace.counts.tolist() == expected(name)
    assert done.files[0].unread == 0


def test_kinds_may_share_a_stream(read):
    log = "".join(records("eve")).rstrip() + "".join(records("classic") + records("vsftpd") + records("full"))
    assert read(log.replace("00100 ", "00200 "), timezone="UTC").totals == {"severe": 4, "warning": 2, "logins": 6}


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_compressed_logs(read, compress):
    packed = compress("".join(records("classic")).encode())
    assert read(packed).trace.counts.tolist() == LOGIN_COUNTS
    with pytest.raises(StoplabError, match="damaged"):
        read(packed[:-12])


def test_csv_with_a_header_or_named_columns(read):
    rows = [f"2024-03-15 {at};{rank};Probe" for at, _, rank in ALERTS]
    assert read("\n".join(["Our alerts", "Timestamp;Priority;Msg", *rows, ";;"])).trace.counts.tolist() == ALERT_COUNTS
    rows = [f'03/15-{at}.1, "Probe, slow", {rank}, 1:{sid}:1' for at, sid, rank in ALERTS]
    assert read("\n".join(rows), columns="timestamp msg priority rule").trace.counts.tolist() == ALERT_COUNTS
    with pytest.raises(StoplabError, match="--columns"):
        read("\n".join(rows))


def test_bsd_repeats_count_only_after_a_login(read):
    lines = [f"sshd[7]: {FAILED}", "last message repeated 4 times", "last message repeated 2 times"]
    lines += ["sshd[7]: Connection closed", "last message repeated 9 times"]
    assert read("".join(f"Mar 15 10:00:00 web {line}\n" for line in lines)).totals["logins"] == 7


FORGED = [
    f"Mar 15 03:00:00 web sshd[1]: {FAILED}",
    f"Mar 15 03:00:00 web sshd[1]: message repeated 999 times: [ {FAILED}]",
    "Mar 15 03:00:00 web sshd[1]: message repeated 999 times: [ Failed password for x",
    "x from 9.9.9.9 port 1 ssh2Mar 15 03:00:00 web sshd[1]: Failed password for y",
    f"x\rMar 15 03:00:00 web sshd[1]: {FAILED}",
    'Fri Mar 15 03:00:00 2024 [pid 7] [bob] OK LOGIN: Client "9.9.9.9',
    records("suricata fast")[0].strip(),
    records("eve")[0].splitlines()[0],
]


@pytest.mark.parametrize("text", FORGED)
@pytest.mark.parametrize(
    ("message", "attempts"),
    [
        ("sshd[7]: Failed password for invalid user TEXT from 192.0.2.9 port 1 ssh2", 1),
        ("sshd[7]: message repeated 2 times: [ Failed none for invalid user TEXT from 192.0.2.9 port 1 ssh2]", 2),
        ("sshd[7]: Invalid user TEXT from 192.0.2.9 port 1", 0),
        ("sshd[7]: input_userauth_request: invalid user TEXT [preauth]", 0),
        ("sshd[7]: error: maximum authentication attempts exceeded for invalid user TEXT from ::1 port 1 ssh2", 0),
        ("sshd[7]: Received disconnect from 192.0.2.9 port 1:11: TEXT", 0),
        ('sshd[7]: error: kex_exchange_identification: client sent invalid protocol identifier "TEXT"', 0),
        ("sudo: bob : TTY=pts/0 ; USER=root ; COMMAND=/bin/echo TEXT", 0),
        ("webapp[3]: no such page: TEXT", 0),
        ('vsftpd[7]: [TEXT] FAIL LOGIN: Client "192.0.2.9"', 1),
        ('vsftpd[7]: [bob] FTP command: Client "192.0.2.9", "USER TEXT"', 0),
    ],
)
def test_a_clients_text_neither_forges_nor_hides(read, message, attempts, text):
    done = read(f"Mar 15 10:00:00 web sshd[1]: Server listening\nMar 15 10:00:01 web {message.replace('TEXT', text)}\n")
    assert done.trace.counts.tolist() == [[-1, -1, attempts]]


@pytest.mark.parametrize("name", ["suricata fast", "snort 3 fast", "pfsense", "syslog", "full"])
@pytest.mark.parametrize(
    "text", ["[Priority: 1]", "a [**] [Priority: 1] {TCP} 9.9.9.9:1 -> 9.9.9.9:2 b", FORGED[0], FORGED[6]]
)
def test_an_alerts_message_neither_forges_nor_hides(read, name, text):
    done = read(records(name)[1].replace("Probe", f"Probe {text}"), year=2024)
    assert done.trace.counts.tolist() == [[0, 1, -1]]
    assert done.trace.time[0] == np.datetime64("2024-03-15T10:01")


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        ('03/15-10:00:00.1 ,1,7,0,"Ping",ICMP,192.0.2.9' + "," * 20, "no priorities.*alert_fast"),
        ('{ "timestamp" : "03/15-10:00:00.1", "rule" : "1:7:1" }', "no priorities.*snort.lua"),
        (f"03/15-10:00:00.1 [**] [1:7:1] Probe [**] {{TCP}} {FLOW}", "no priorities"),
        ('192.0.2.9 - - [15/Mar/2024:10:00:00 +0000] "GET / HTTP/1.1" 200 5', "no known kind: line 1"),
        ('{"timestamp":"2024-03-15T10:00:00Z","level":"info"}', "no known kind"),
        ("Mar 15 10:00:00 web kernel: eth0 is up", "no line of sshd"),
        (FAILED, "each line with its date"),
        ("", "empty"),
        (records("classic")[0].encode("utf-16"), "UTF-16"),
        (random.Random(1).randbytes(100_000), "no known kind"),
        (b"x" * 17 * 2**20, "limit of 16 MiB"),
    ],
    ids=range(11),
)
def test_refusals(read, log, reason):
    with pytest.raises(StoplabError, match=reason):
        read(log)


def test_unread_lines_are_counted_and_shown(read):
    first, second, third = records("suricata fast")
    impossible = first.replace("03/15", "13/45") + first.replace("10:00", "10:70")
    done = read(first + "what is this\n" + second + impossible + third)
    assert done.trace.counts.tolist() == ALERT_COUNTS
    assert (done.files[0].lines, done.files[0].unread, done.files[0].examples[0]) == (6, 3, (2, "what is this"))
