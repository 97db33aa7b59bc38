"""Workers, the descriptor cache, resource checks and file output."""
