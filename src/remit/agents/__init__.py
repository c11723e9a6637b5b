"""Ready-made agents, written on the public SDK, and the collector of their fees."""
