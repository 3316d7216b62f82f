"""One-off steps around a federation: founding it, inviting, admitting, claiming and leaving."""
