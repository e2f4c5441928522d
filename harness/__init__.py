"""Over-the-air backdoor testing for speech models."""
