"""Groups and a distance, learned together from a few hints and many unlabelled rows."""
