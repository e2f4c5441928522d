"""Recorders, and the equipment that turns a take into one continuous recording for each of them."""
