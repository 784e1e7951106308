"""Rules for Apple's GPUs."""
