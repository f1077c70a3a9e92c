"""Writing: plan every track and tag, preflight the plan, encode, mux and verify."""
