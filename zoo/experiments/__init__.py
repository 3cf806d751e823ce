"""Many runs: comparisons and hyperparameter searches."""
