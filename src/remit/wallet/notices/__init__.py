"""Tells the owner what needs attention. A notice is stored with its cause, and delivered afterwards."""
