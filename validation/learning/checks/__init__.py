"""The identities and bounds of the lecture notes on approximate planning, each with both sides."""
