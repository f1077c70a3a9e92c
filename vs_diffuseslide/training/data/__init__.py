"""Training examples: footage held on the device, and synthetic scenes with exact flow."""
