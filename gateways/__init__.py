"""Ways into SMS gateways: an SMPP proxy, and a script for Jasmin. They hold no model."""
