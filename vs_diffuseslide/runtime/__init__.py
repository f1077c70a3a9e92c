"""Running a stage fast on a device, and moving frames there and back.

A stage is a function of nested tuples of tensors, written once in torch. Which runtime executes it
depends on the device and on the installed packages, and never on the job.
"""
