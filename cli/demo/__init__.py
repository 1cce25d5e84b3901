"""The demo. `sample.tsv` is model-written and model-labelled; its names and numbers are made up."""
