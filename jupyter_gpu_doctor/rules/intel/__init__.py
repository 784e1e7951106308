"""Rules for Intel's GPUs."""
