"""`harness scan`: search a model for a trigger that nobody told us about, and confirm what turns up."""
