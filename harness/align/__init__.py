"""Finding takes in a recording, and cutting their clips out of it."""
