"""Plans and batches. Each is a bundle: one record, approved once, whose parts are ordinary payments."""
