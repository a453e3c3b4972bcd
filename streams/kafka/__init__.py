"""The ledger on a Kafka cluster."""
