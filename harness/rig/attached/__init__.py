"""Loudspeakers and microphones that are plugged into this machine."""
