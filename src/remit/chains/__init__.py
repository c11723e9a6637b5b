"""Talking to chains: settings, RPC, encodings and simulation. Nothing here decides what is allowed."""
