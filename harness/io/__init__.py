"""Reading and writing: audio, clip lists, stored files, CSV, YAML and the terminal."""
