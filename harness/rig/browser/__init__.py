"""Phones as microphones: a page that records, and the server that it sends to."""
