"""Rules for the made-up maker of GPUs."""
