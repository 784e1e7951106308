"""What the probe can be asked to do."""
