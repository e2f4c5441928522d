"""The stages of `harness run`, each from files to files. `job` puts them in order."""
