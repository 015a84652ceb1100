"""What the sensors, the Spark job and the readers agree on. It imports nothing, so that it can travel with the job."""

EVENTS_TOPIC = "stoplab.events.v1"
COUNTS_TOPIC = "stoplab.counts.v1"
SKEW = 60  # seconds by which a step's end may differ from the broker's clock when its event arrives
LEAD = 10  # seconds before its step's end from which an event is published
OUTAGE = 30  # seconds past a step's end for which a reader waits for a broker or a job that is restarting
SLOTS = 3  # for each partition: reading, dropping repeats and summing all run at once
