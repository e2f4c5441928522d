"""Targets that listen all day: streaming models, and closed devices that only log their wakes.

    listening (a model's scores) or clock (a device's log) -> hearing -> figures

A *wake* is one event. A *window* is the time in which a wake belongs to a clip.
"""
