"""Integrations with SMS gateways: an SMPP proxy and a Jasmin script. Neither holds a model."""
