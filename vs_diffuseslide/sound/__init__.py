"""Making audio samples follow a speed ramp. It needs only NumPy."""
