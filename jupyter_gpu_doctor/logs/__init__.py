"""The catalogue of messages, and its readers. Each check imports this, so it imports nothing."""
