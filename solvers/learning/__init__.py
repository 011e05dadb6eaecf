"""Planning and policy evaluation from sampled transitions, one file a method."""
