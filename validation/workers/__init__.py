"""Work in other processes, which can be stopped at any moment and may die without harm."""
