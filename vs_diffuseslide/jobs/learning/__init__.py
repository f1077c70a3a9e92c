"""The `train` and `adapt` commands: from files to the arrays that training takes, and back."""
