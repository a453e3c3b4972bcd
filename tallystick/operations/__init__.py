"""What a person does to a ledger: review, audit, redact, export, anchor and back up."""
