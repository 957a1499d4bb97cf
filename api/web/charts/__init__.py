"""Charts, drawn on the server as inline SVG."""
