"""The local chain: eth-tester's, kept in SQLite, behind JSON-RPC on loopback."""
