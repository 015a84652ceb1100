"""The events behind a trace's counts: a file of JSON lines beside it, for looking up what caused a stop."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

TOP = 5
_MARKS = ("attack", "stop")  # what a lab notes about an episode; no sensor saw it


class Event(msgspec.Struct, gc=False):
    episode: int | str
    step: int
    channel: str
    count: int = 1
    signature: str = ""
    source: str = ""


def events_path(trace_path: str | Path) -> Path:
    return Path(f"{trace_path}.events.jsonl")


def event_line(
    episode: int | str, step: int, channel: str, count: int = 1, signature: str = "", source: str = "", **more: Any
) -> str:
    event = msgspec.structs.asdict(Event(episode, step, channel, count, signature, source))
    return msgspec.json.encode(event | more).decode() + "\n"


def read_events(trace_path: str | Path, kind: Any = Event) -> Iterator[Any]:
    """A trace's events, if it has any. With ``kind=dict`` they have every key. A torn line is passed over."""
    path = events_path(trace_path)
    if not path.is_file():
        return
    decode = msgspec.json.Decoder(kind).decode
    with path.open("rb") as file:
        for line in file:
            try:
                yield decode(line)
            except (ValueError, RecursionError, msgspec.DecodeError):
                continue


def top_causes(causes: Iterable[tuple[str, str, int]]) -> dict[str, list[dict[str, Any]]]:
    """The most frequent signatures and sources among (signature, source, count) triples."""
    signatures: Counter[str] = Counter()
    sources: Counter[str] = Counter()
    for signature, source, count in causes:
        signatures[signature] += count
        sources[source] += count

    def top(key: str, tally: Counter[str]) -> list[dict[str, Any]]:
        ranked = sorted((-count, name) for name, count in tally.items() if name and count)
        return [{key: name, "count": -count} for count, name in ranked[:TOP]]

    return {"signatures": top("signature", signatures), "sources": top("source", sources)}


def explain(trace_path: str | Path, spans: Sequence[tuple[Any, int, int]]) -> list[dict[str, list[dict[str, Any]]]]:
    """The top signatures and sources of each (episode, first step, last step), in one pass over the events."""
    wanted = defaultdict(list)
    for index, (episode, first, last) in enumerate(spans):
        for step in range(first, last + 1):
            wanted[str(episode), step].append(index)
    causes: list[list[tuple[str, str, int]]] = [[] for _ in spans]
    for event in read_events(trace_path) if spans else ():
        if event.channel not in _MARKS:
            for index in wanted.get((str(event.episode), event.step), ()):
                causes[index].append((event.signature, event.source, event.count))
    return [top_causes(each) for each in causes]
