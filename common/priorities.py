"""Which alerts are severe. It imports nothing, so that it can travel with the Spark job."""

SEVERE_PRIORITIES = (1, 2)


def alert_channel(priority: int | None) -> str:
    return "severe" if priority in SEVERE_PRIORITIES else "warning"
