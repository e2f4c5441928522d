"""Rooms, loudspeakers and recorders: their profiles, their responses, and how a sweep measures them."""
