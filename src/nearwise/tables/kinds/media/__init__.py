"""What the kinds "text" and "picture" are made of: features, pretrained models and a cache."""
