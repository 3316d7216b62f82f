"""Helpers for tasks, sockets and the process, which know nothing of federations."""
