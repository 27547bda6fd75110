"""The structured SVM's learner, and the compiled decoders of the built-in structures."""
