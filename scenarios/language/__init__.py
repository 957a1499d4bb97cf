"""English as callers, agents and recognisers write it."""
