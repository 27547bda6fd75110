"""Tables, model files, and the formats of other programs."""
