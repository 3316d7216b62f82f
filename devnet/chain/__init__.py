"""The local chain: eth-tester's py-evm chain, kept in SQLite, behind JSON-RPC on loopback."""
