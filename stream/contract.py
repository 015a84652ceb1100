"""What the sensors, the Spark job and the readers agree on. It imports nothing, so that it can travel with the job."""

EVENTS_TOPIC = "stoplab.events.v1"
COUNTS_TOPIC = "stoplab.counts.v1"
SEVERE_PRIORITIES = (1, 2)
SKEW = 60  # seconds by which a step's end may differ from the broker's clock when its event arrives
