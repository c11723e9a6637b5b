"""Small tools for asyncio programs, which know nothing of Remit."""
