"""Ready-made agents, written on the public SDK. Each module has one function that makes one."""
