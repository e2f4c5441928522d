"""A test of a real loudspeaker and its recorders, for all that a run assumes of them.

programme -> rig -> heard -> checks -> outcome
"""
