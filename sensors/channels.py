"""Which channel a record counts in. The choice travels with a trace, so that `watch` counts as `ingest` did."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from stoplab.common.priorities import alert_channel
from stoplab.sensors.records import ALERTS, LOGINS, Kind, by_rule
from stoplab.traces.trace import OPTIONAL, REQUIRED

STANDARD = ("severe", "warning", "logins")
MAX_CATEGORIES = 30  # the most frequent; the rest share the channel "other"


def standard_channel(kind: Kind) -> str:
    return "logins" if kind.feed == LOGINS else alert_channel(kind.priority)


def feed_of(channel: str) -> str:
    return LOGINS if channel == "logins" else ALERTS


def is_named(kind: Kind, name: str) -> bool:
    """Whether a user's name, a sid, generator:sid or the signature's text, stands for this kind of record."""
    return name in (kind.rule, kind.rule.removeprefix("1:")) or name.casefold() == kind.signature.casefold()


def _category(kind: Kind) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", kind.category.lower()).strip("_")[:60]
    return "other" if name in ("", "null", "rare", *STANDARD, *REQUIRED, *OPTIONAL) else name


@dataclass(frozen=True)
class Channels:
    """No record counts in two channels."""

    ignored: tuple[str, ...] = ()
    categories: tuple[str, ...] | None = None  # None for severe and warning
    common: tuple[str, ...] | None = None  # if given, an alert of any other rule counts as "rare"

    @classmethod
    def fitted(
        cls, totals: Mapping[Kind, int], ignored: tuple[str, ...], by_category: bool, rare: int | None
    ) -> "Channels":
        """The channels for logs with these totals. A rule is rare if it fired at most `rare` times."""
        alerts = {kind: count for kind, count in totals.items() if kind.feed == ALERTS and cls(ignored).of(kind)}
        rules = by_rule(alerts)
        categories: Counter[str] = Counter()
        for kind, count in sorted(alerts.items(), key=lambda item: item[0].category):
            if rules[kind.rule] > (rare or 0) and _category(kind) != "other":
                categories[_category(kind)] += count
        return cls(
            ignored,
            tuple(sorted(name for name, _ in categories.most_common(MAX_CATEGORIES))) if by_category else None,
            None if rare is None else tuple(sorted(rule for rule, count in rules.items() if count > rare)),
        )

    @property
    def names(self) -> tuple[str, ...]:
        alerts = ("severe", "warning") if self.categories is None else (*self.categories, "other")
        return (*alerts, *(() if self.common is None else ("rare",)), "logins")

    @cached_property
    def _common(self) -> frozenset[str]:
        return frozenset(self.common or ())

    def of(self, kind: Kind) -> str | None:
        if not kind.feed or any(is_named(kind, name) for name in self.ignored):
            return None
        if kind.feed == ALERTS and self.common is not None and kind.rule not in self._common:
            return "rare"
        if kind.feed == ALERTS and self.categories is not None:
            return name if (name := _category(kind)) in self.categories else "other"
        return standard_channel(kind)
