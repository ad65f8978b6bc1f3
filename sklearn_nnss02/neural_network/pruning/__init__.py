"""The rounds of pruning, and the saliencies' mathematics."""
