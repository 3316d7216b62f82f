"""One peer: learning, the chain client, the round's duties, the auditor and the REST API."""
