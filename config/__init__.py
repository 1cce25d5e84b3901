"""Settings, logging and the files that deploy the filter."""
