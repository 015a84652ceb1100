import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from stoplab.cli import options, output
from stoplab.common.files import check_outputs
from stoplab.common.units import duration


def command(
    logs: Annotated[
        list[str], typer.Argument(metavar="LOG...", help="Logs, plain or compressed; - is standard input.")
    ],
    out: Annotated[Path, Option(help="The trace to write: .csv or .parquet.")],
    step: Annotated[str, Option(help="The length of a step.")] = "30s",
    intrusion: Annotated[
        list[str] | None, Option(metavar="START..END", help="A known intrusion, as 2026-03-01T14:30..40m. Repeatable.")
    ] = None,
    gap: Annotated[list[str] | None, Option(metavar="START..END", help="A time to leave missing. Repeatable.")] = None,
    since: Annotated[str | None, Option(metavar="TIME", help="Leave out what is earlier.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Leave out what is later.")] = None,
    max_silence: Annotated[str, Option(help="A log with no line for longer than this has a gap.")] = "1d",
    year: Annotated[
        int | None, Option(min=1970, max=2198, help="The year of the earliest line that names none.")
    ] = None,
    timezone: options.Timezone = None,
    date_order: Annotated[Literal["mdy", "ymd", "dmy"] | None, Option(help="The order in dates like 03/04/25.")] = None,
    columns: options.Columns = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="SID", help="Leave out a signature, by sid, gid:sid or text. Repeatable.")
    ] = None,
    channels: Annotated[Literal["priority", "category"], Option(help="What sorts alerts into channels.")] = "priority",
    rare: Annotated[
        int | None, Option(min=1, metavar="N", help="Count signatures that fired at most N times in a channel 'rare'.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Turn your own Snort, Suricata, sshd and vsftpd logs into a trace."""
    from stoplab.sensors.dates import iso
    from stoplab.sensors.ingest.ingestion import ingest
    from stoplab.stream.recorder import trace_files

    check_outputs(trace_files(out), map(Path, logs), overwrite)
    began = time.perf_counter()
    done = ingest(
        logs,
        duration(step),
        out=out,
        intrusions=intrusion or (),
        gaps=gap or (),
        since=since,
        until=until,
        max_silence=duration(max_silence),
        year=year,
        timezone=timezone,
        date_order=date_order,
        columns=columns,
        ignore=ignore or (),
        by_category=channels == "category",
        rare=rare,
    )
    trace = done.trace
    assert trace.time is not None
    first, last = (iso(each) for each in trace.time[[0, -1]].astype(int))
    totals = dict(zip(trace.channels, trace.counts.sum(axis=0, where=trace.counts > 0).tolist(), strict=True))
    values = {
        "steps": len(trace),
        **done.totals,
        "trace": out,
        "first_step": first,
        "last_step": last,
        "episodes": int(trace.episode[-1]),
        "intrusion_steps": int((trace.intrusion == 1).sum()),
        "missing_steps": int((trace.counts < 0).all(axis=1).sum()),
        "channels": totals,
        "lines": sum(file.lines for file in done.files),
        "unread": sum(file.unread for file in done.files),
        "files": [asdict(file) for file in done.files],
        "noisiest": done.noisiest,
        "notes": done.notes,
        "seconds": time.perf_counter() - began,
    }
    for file in done.files:
        if file.unread:
            output.say(f"{file.path}: {file.unread:,} of {file.lines:,} lines could not be read, such as")
            for number, text in file.examples:
                output.say(f"  line {number}: {text!r}")
    for note in done.notes:
        output.say(note)
    counts = ", ".join(f"{count:,} {name}" for name, count in totals.items())
    summary = f"Wrote {out}: {len(trace):,} steps of {step} from {first} to {last}.\nCounted {counts}."
    output.result(as_json, values, summary + _noisiest(done.noisiest))


def _noisiest(signatures: Sequence[Mapping[str, Any]]) -> str:
    rows = []
    for each in signatures:
        signature = output.printable(each["signature"])[:80] + " (ignored)" * each["ignored"]
        rows.append((f"{each['count']:,}", f"{each['share']:.0%}", output.printable(each["rule"])[:24], signature))
    title = "\n\nThe noisiest signatures, which --ignore SID leaves out:\n"
    return title + output.table(("alerts", "share", "sid", "signature"), rows) if rows else ""
