"""The read-only REST API over a ledger, and the dashboard."""
