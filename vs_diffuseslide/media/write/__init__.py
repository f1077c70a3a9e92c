"""Writing: plan every track and tag, try the plan, encode, mux and verify."""
