"""How the probe starts, reports and ends, whatever its task."""
