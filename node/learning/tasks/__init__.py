"""Loading a task's folder, and the built-in tasks."""
