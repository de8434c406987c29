"""Brain extraction by morphology, for slices and thin stacks, on which no atlas can be placed."""
