"""This package is an SMPP 3.4 proxy that blocks spam and forwards everything else unchanged."""
