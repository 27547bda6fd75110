"""The structures of StructuredSVM: each checks users' examples and turns them into the learner's form."""
