"""How each system finds and loads libraries."""
