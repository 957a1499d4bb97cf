"""Languages as callers, agents and recognisers write them. Each has one module and one data file."""
