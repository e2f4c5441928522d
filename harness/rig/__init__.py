"""Rigs turn a take into one continuous recording per recorder, and know nothing of clips."""
