"""Losses on pixels, on flow and on VGG16 features, and the critic."""
