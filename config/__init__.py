"""This package holds the settings, the logging setup and the configuration files for deployment."""
