"""One module a verb. Each has a `command` function and imports what is heavy inside it."""
