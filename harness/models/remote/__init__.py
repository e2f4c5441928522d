"""What a model behind a URL needs: requests, a journal of answers, and a guard against failed queries."""
