"""AutoMetric: choosing and blending metrics by inner validation."""
