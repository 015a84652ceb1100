"""What happened behind the counts: alerts and logins, the attacker's progress, and a defender's stops."""

from collections import Counter, defaultdict
from typing import Any

from stoplab.traces.events import Event

MOST_ALERTS = 50  # kinds of alert shown for one step
MOST_SOURCES = 20

Cause = tuple[str, str, str, int]  # channel, signature, source, count


class LabEvent(Event):
    user: str = ""  # of a login
    compromised: tuple[str, ...] = ()  # after an attack


class EventLog:
    """One thread adds events in the order of their steps, while others look them up."""

    def __init__(self) -> None:
        self.complete = False
        self._causes: defaultdict[tuple[str, int], list[Cause]] = defaultdict(list)
        self._marks: defaultdict[tuple[str, str], list[LabEvent]] = defaultdict(list)
        self._known: dict[Cause, Cause] = {}  # millions of events repeat a few causes, and each is held once

    def add(self, event: LabEvent) -> None:
        if event.channel in ("attack", "stop"):
            self._marks[str(event.episode), event.channel].append(event)
        else:
            source = f"{event.source} as {event.user}" if event.user else event.source
            cause = (event.channel, event.signature, source, event.count)
            self._causes[str(event.episode), event.step].append(self._known.setdefault(cause, cause))

    def alerts(self, episode: object, step: int) -> list[dict[str, Any]]:
        """A step's alerts and logins by signature: the severe ones first, then the most frequent."""
        sources: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for channel, signature, source, count in list(self._causes.get((str(episode), step), ())):
            sources[channel, signature][source] += count
        ranked = sorted(sources.items(), key=lambda item: (item[0][0] != "severe", -item[1].total()))
        return [
            {
                "channel": channel,
                "signature": signature,
                "count": tally.total(),
                "sources": [source for source, _ in tally.most_common(MOST_SOURCES) if source],
                "source_count": sum(map(bool, tally)),
            }
            for (channel, signature), tally in ranked[:MOST_ALERTS]
        ]

    def compromised(self, episode: object, step: int) -> tuple[str, ...]:
        """The hosts that the attacker had got into by this step."""
        attacks = [mark for mark in self._marks.get((str(episode), "attack"), ()) if mark.step <= step]
        return attacks[-1].compromised if attacks else ()

    def stop_names(self, episode: object, taken: int) -> list[str]:
        """The names of an episode's first stops. One that was not noted goes by its number."""
        names = [mark.signature for mark in self._marks.get((str(episode), "stop"), ())]
        return [names[index] if index < len(names) else f"stop {index + 1}" for index in range(taken)]
