"""From a label sheet and feature files to a trained run."""
