"""`harness calibrate`: from a session's recorders to profiles that the simulator can replay."""
