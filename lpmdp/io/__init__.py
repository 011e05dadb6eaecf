"""All that lies between a user's file or object and a model, a log, features or weights."""
