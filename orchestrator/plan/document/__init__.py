"""From the bytes of a YAML or JSON document to checked values."""
