"""One client for a ledger, whether it is a folder, a server or a Kafka cluster."""
