"""Training, from the loop over epochs down to the compiled step."""
