"""From a matrix file to the calls that it asks for."""
