"""What a model serves: timings, tokens, errors and cost, and the means of its outputs' measures."""
