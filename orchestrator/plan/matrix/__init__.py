"""A matrix's sections, its axes and their values, and the cells that they make."""
