"""Rules for AMD's GPUs."""
