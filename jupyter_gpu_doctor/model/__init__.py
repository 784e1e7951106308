"""The data of a check, and what follows from it. Nothing here reads a file or starts a process."""
