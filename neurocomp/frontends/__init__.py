"""Ways into and out of a `Network`."""
