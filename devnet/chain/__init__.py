"""The local chain: py-evm's, kept in SQLite, behind JSON-RPC on loopback."""
