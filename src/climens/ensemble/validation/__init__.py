"""Skill out of sample: on held-out years, and with members in turn as the truth."""
