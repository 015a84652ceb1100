"""The pipeline through Kafka and Spark."""
