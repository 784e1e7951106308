"""Windows: PE files, the search for DLLs, and the real loader."""
